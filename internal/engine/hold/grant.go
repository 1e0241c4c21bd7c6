package hold

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/interlock/interlock/internal/driver"
)

// A Grant is a granted entry, as far as holds need to know it.
type Grant interface {
	ID() string
	Token() int64
	// Entry returns the stored entry, and why the grant was lost if it was. It reads the clock.
	Entry() (driver.Entry, error)
	// StopTime is how long a lost hold keeps the entry, so that its work can stop.
	StopTime() time.Duration
	// Listen sends later news to l, and reports whether a release was requested before.
	Listen(l Listener) (releaseRequested bool)
	// Downgrade and Release return a channel that is closed when the store has caught
	// up, or nil. They do not wait, and never call the Listener.
	Downgrade() <-chan struct{}
	Release() <-chan struct{}
	// Missing returns the loss that Release found, if someone else had removed the entry.
	Missing() error
}

// A Listener hears what becomes of a Grant.
type Listener interface {
	// Lost ends the holds and runs no user code. report does the rest.
	Lost(error) (report func())
	ReleaseRequested()
	Reconnected()
}

// A family is the holds on one grant: the first, and those that re-entered it.
type family struct {
	grant Grant

	// mu makes a re-entry atomic with a downgrade or a release. It is taken before
	// Hold.mu, and before any lock of the grant.
	mu               sync.Mutex
	holds            []*Hold // in no order
	writers          int     // holds of the write side, and re-entries that are about to be
	writing          bool    // the entry is still a Writer
	releaseRequested bool
}

// A share is a hold's part in a grant. The shares of a family form a tree, by
// re-entry. A share lasts until its hold and all below it are done, so holds
// may be released in any order. The family's mutex guards it.
type share struct {
	parent *share
	index  int // of its hold in the family, or -1 once that is removed
	users  int // its hold, and the shares directly below
	// inner is taken by the one direct re-entry that an exclusive hold allows at a time.
	inner     chan struct{}
	tookInner bool                     // of the parent
	waiters   map[*turnWaiter]struct{} // for inner
}

// Hold returns the first hold on g.
func (a *Attempt) Hold(ctx context.Context, g Grant) *Hold {
	f := &family{grant: g, writing: a.Lock.Kind == driver.Writer}
	f.countWriter(a.Lock, +1)
	if g.Listen(f) {
		f.ReleaseRequested()
	}
	return a.join(ctx, f, &share{})
}

// join adds a hold to f. It is lost at once if the grant is.
func (a *Attempt) join(ctx context.Context, f *family, sh *share) *Hold {
	h := &Hold{lock: a.Lock, family: f, share: sh, enclosing: a.Enclosing, span: a.Wait.StartHold(ctx, f.grant.Token())}
	h.begin(ctx)
	h.ctx = h.carriedBy(h.ctx)

	f.mu.Lock()
	h.asked = f.releaseRequested
	sh.index, f.holds = len(f.holds), append(f.holds, h)
	sh.users++
	f.mu.Unlock()
	h.check() // a loss that Lost reported before h was listed
	h.dependOnEnclosing()
	return h
}

// pin keeps outer's share for a re-entry as l, and reports false if outer has ended.
func (f *family) pin(outer *Hold, l Lock) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if outer.ended() != nil {
		return false
	}
	outer.share.users++
	f.countWriter(l, +1)
	return true
}

func (f *family) countWriter(l Lock, delta int) {
	if l.Kind == driver.Writer {
		f.writers += delta
	}
}

// remove takes h out of f, once. The last hold releases the grant, and the last
// writer downgrades it.
func (f *family) remove(h *Hold) receipt {
	f.mu.Lock()
	defer f.mu.Unlock()
	i, last := h.share.index, len(f.holds)-1
	if i < 0 {
		return receipt{}
	}
	f.holds[i] = f.holds[last]
	f.holds[i].share.index = i
	f.holds, h.share.index = slices.Delete(f.holds, last, last+1), -1
	f.countWriter(h.lock, -1)
	for sh := h.share; ; sh = sh.parent {
		if sh.users--; sh.users > 0 {
			break
		}
		if sh.parent == nil {
			return receipt{f, f.grant.Release()}
		}
		if sh.tookInner {
			<-sh.parent.inner
		}
	}
	if f.writing && f.writers == 0 {
		f.writing = false
		return receipt{f, f.grant.Downgrade()}
	}
	return receipt{}
}

func (f *family) members() []*Hold {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.holds)
}

func (f *family) Lost(err error) (report func()) {
	var lost []*Hold
	for _, h := range f.members() {
		lost = h.markLost(err, lost)
	}
	return func() { reportLost(lost) }
}

func (f *family) ReleaseRequested() {
	f.mu.Lock()
	f.releaseRequested = true
	f.mu.Unlock()
	for _, h := range f.members() {
		h.requestRelease()
	}
}

func (f *family) Reconnected() {
	for _, h := range f.members() {
		h.span.Reconnected()
	}
}

// A receipt lets a caller wait for a grant's writes. The zero receipt has none.
type receipt struct {
	family *family
	done   <-chan struct{}
}

// await waits up to patience for all the receipts, and returns the families
// whose entries turned out to have been removed by someone else.
func await(patience time.Duration, receipts []receipt) (missing []*family) {
	var timeout <-chan time.Time
	for _, r := range receipts {
		if r.done == nil {
			continue
		}
		if timeout == nil {
			timeout = time.After(patience)
		}
		select {
		case <-r.done:
		case <-timeout:
			return missing
		}
		if r.family.grant.Missing() != nil {
			missing = append(missing, r.family)
		}
	}
	return missing
}
