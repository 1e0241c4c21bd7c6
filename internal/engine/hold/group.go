package hold

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/interlock/interlock/internal/engine/telemetry"
)

// A Group gathers holds into one, which lasts while enough of them do.
type Group struct {
	hold   *Hold
	number int64 // in order of making
	tasks  sync.WaitGroup
	sealed atomic.Bool

	mu      sync.Mutex
	members []*Hold
	need    int           // live members; 0 means all, and -1 none yet
	sought  []Key         // those that it is after, whether it has them or not
	news    chan struct{} // if anyone waits, closed when members or sought change
}

var groupsMade atomic.Int64

// NewGroup returns an empty group that is lost with any member, or with a hold
// that ctx carries. Its owner ends it with Seal and Release, or with Abandon.
func NewGroup(ctx context.Context) (*Group, error) {
	enclosing, err := Enclosing(ctx)
	if err != nil {
		return nil, err
	}
	g := &Group{hold: &Hold{enclosing: enclosing}, number: groupsMade.Add(1)}
	h := g.hold
	h.group = g
	h.begin(ctx)
	h.dependOnEnclosing()
	return g, nil
}

// Hold is the group's hold. Until Seal, it serves only to scope its members' acquires.
func (g *Group) Hold() *Hold { return g.hold }

// Tolerate lets the group outlive any loss of members, until Require.
func (g *Group) Tolerate() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.need = -1
}

// Require reports whether n members are live, and if so makes the group depend on that.
func (g *Group) Require(n int) bool {
	g.hold.check()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.live() < n {
		return false
	}
	g.need = n
	return true
}

// Add makes m a member. If the group has ended, it releases m instead.
func (g *Group) Add(m *Hold) {
	g.hold.check() // if members were too few before m came, the group is lost, and m must not revive it
	g.mu.Lock()
	over := g.hold.ended() != nil
	if !over {
		g.members = append(g.members, m)
		g.announce()
	}
	g.mu.Unlock()
	if over {
		_ = m.ReleaseWithin(TidyTime) // it guarded nothing
		return
	}
	m.mu.Lock()
	m.owner = g
	err, asked := m.err, m.asked
	m.mu.Unlock()
	if asked {
		g.hold.requestRelease()
	}
	if err != nil && g.short() {
		g.hold.lose(err)
	}
}

// Within reports whether h is the group's own hold or one around it, which cannot be a member.
func (g *Group) Within(h *Hold) bool { return h == g.hold || slices.Contains(g.hold.outers(), h) }

// Drop releases a member that was lost, or that the group does not yet require.
func (g *Group) Drop(m *Hold) {
	g.mu.Lock()
	g.members = slices.DeleteFunc(slices.Clone(g.members), func(h *Hold) bool { return h == m })
	g.mu.Unlock()
	_ = m.ReleaseWithin(0)
}

// Seek runs keep, which keeps a lock among the members with g as its [Attempt.Seeker],
// on a goroutine that the group's release waits for. keep must return soon after the
// group's hold ends. Until it does, an acquire of that lock under the group waits to
// re-enter the member, since an entry of its own would queue behind keep's.
func (g *Group) Seek(key Key, keep func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sought = append(g.sought, key)
	g.tasks.Go(func() {
		keep()
		g.mu.Lock()
		defer g.mu.Unlock()
		g.sought = slices.DeleteFunc(g.sought, func(other Key) bool { return other == key })
		g.announce()
	})
}

func (g *Group) announce() {
	if g.news != nil {
		close(g.news)
		g.news = nil
	}
}

// newsOf returns a channel that is closed when g may have gained a lock or given up
// on it, or nil if g does not seek it.
func (g *Group) newsOf(key Key) <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !slices.Contains(g.sought, key) {
		return nil
	}
	if g.news == nil {
		g.news = make(chan struct{})
	}
	return g.news
}

// Members returns the members. The slice is not to be changed.
func (g *Group) Members() []*Hold {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.members
}

// Seal returns the group's hold, ready for the user.
func (g *Group) Seal(ctx context.Context, wait *telemetry.Span) *Hold {
	h := g.hold
	g.sealed.Store(true)
	span := wait.StartHold(ctx, 0)
	h.mu.Lock()
	err := h.err
	if err == nil {
		h.span = span
	}
	h.ctx = h.carriedBy(h.ctx)
	h.mu.Unlock()
	if err != nil { // it ended before it had a span to report that in
		span.End(err)
	}
	return h
}

// Sealed reports whether the user has the group's hold.
func (g *Group) Sealed() bool { return g.sealed.Load() }

// Abandon releases the members of a group that was not sealed.
func (g *Group) Abandon() { _ = g.hold.ReleaseWithin(TidyTime) }

func (g *Group) live() (n int) {
	for _, m := range g.members {
		if m.ended() == nil {
			n++
		}
	}
	return n
}

// short reports whether too few members are live, given that one was lost.
func (g *Group) short() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.need == 0 || g.live() < g.need
}

// shortOf reports whether the group could not have done without n of its members.
func (g *Group) shortOf(n int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.need == 0 || len(g.members)-n < g.need
}

func (g *Group) release(receipts []receipt) []receipt {
	for _, m := range slices.Backward(g.Members()) {
		receipts, _ = m.release(receipts) // the group's own state says what counts
	}
	g.tasks.Wait()
	return receipts
}
