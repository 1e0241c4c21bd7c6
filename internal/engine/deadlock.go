package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/hold"
	"github.com/interlock/interlock/internal/engine/session"
)

const (
	// A waiter that holds something looks for a cycle after firstSearch, and then
	// every nextSearch. It gives way if it finds the same cycle confirmAfter
	// later. By then all others have published what they still hold, which they
	// do every publishEvery.
	firstSearch  = time.Second
	nextSearch   = 3 * time.Second
	confirmAfter = time.Second
	publishEvery = 500 * time.Millisecond

	// An entry lists the innermost firstRefs holds at first, so that a brief wait costs the
	// same however much is held. After publishEvery it lists them all, up to maxRefBytes.
	firstRefs   = 4
	maxRefBytes = 32 << 10
)

// holdRefs lists up to limit of the holds that the caller's wait keeps from being
// released, if that wait could close a cycle.
func (a *attempt) holdRefs(limit int) (refs []entry.HoldRef) {
	if len(a.Enclosing) == 0 || a.Mode == hold.Try || a.IgnoreDeadlocks || !detectable(a.Lock.Recipe) || a.vote != nil && a.vote.group.Sealed() {
		return nil
	}
	size, listed := 0, map[string]bool{}
	for h := range a.Enclosing.Stuck() {
		ref := entry.HoldRef{Name: h.Key().Name, ID: h.ID()}
		if !detectable(h.Key().Recipe) || listed[ref.ID] {
			continue
		}
		if size += len(ref.Name) + len(ref.ID); size > maxRefBytes || len(refs) == limit {
			break
		}
		refs, listed[ref.ID] = append(refs, ref), true
	}
	return refs
}

// detectable reports whether a wait in r is a wait for every conflicting entry
// ahead. A permit can do with any of them, and a candidate has no room to list holds.
func detectable(r entry.Recipe) bool {
	return slices.Contains([]entry.Recipe{entry.Mutex, entry.RWMutex, entry.Once, entry.Flight, entry.Cron}, r)
}

// detectDeadlock refuses t if it closes a cycle, until the result is called.
func (a *attempt) detectDeadlock(s *session.Session, t *session.Ticket, meta entry.Meta) (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	timer := time.AfterFunc(publishEvery, func() {
		s.Go(func() { a.searchUntilRefused(ctx, t, meta) })
	})
	return func() { timer.Stop(); cancel() }
}

func (a *attempt) searchUntilRefused(ctx context.Context, t *session.Ticket, meta entry.Meta) {
	d := detector{locks: []*Lock{a.lock}, bare: map[string]bool{}}
	if a.vote != nil {
		d.locks = a.vote.locks
	}
	var suspected []*waiter
	for due := time.Now().Add(firstSearch - publishEvery); ctx.Err() == nil; session.Sleep(ctx, publishEvery) {
		holds := a.holdRefs(math.MaxInt)
		t.Declare(holds)
		if time.Now().Before(due) {
			continue
		}

		cycle := d.search(ctx, newWaiter(a.lock.Name, t.ID(), meta.Holding(holds)))
		if cycle != nil && slices.EqualFunc(cycle, suspected, (*waiter).same) {
			// Entries never come back, so all these were there at once.
			t.Refuse(describeCycle(cycle[0]))
			return
		}
		if suspected, due = cycle, time.Now().Add(nextSearch); cycle != nil {
			due = time.Now().Add(confirmAfter)
		}
	}
}

// A waiter is a waiting entry whose owner holds something.
type waiter struct {
	name, id, identity string
	wait               entry.Vote
	// blocker is the waiter that holds up this one, with its hold on name.
	blocker *waiter
	hold    entry.HoldRef
}

func newWaiter(name, id string, m entry.Meta) *waiter {
	return &waiter{name: name, id: id, identity: m.Identity, wait: m.Wait(id)}
}

func (w *waiter) same(other *waiter) bool { return w.id == other.id && w.hold == other.hold }

// before orders waits alike in every process, whatever their clocks say. Those for a
// majority come last, since only they can read all of its stores.
func (w *waiter) before(other *waiter) bool {
	if voting := w.wait.ID != w.id; voting != (other.wait.ID != other.id) {
		return !voting
	}
	return cmp.Or(cmp.Compare(w.wait.Since, other.wait.Since), strings.Compare(w.wait.ID, other.wait.ID)) < 0
}

type detector struct {
	locks []*Lock         // on the stores to search
	bare  map[string]bool // entries that hold nothing, and so never will
}

// search returns the entries of a cycle in which me came last, starting with one of
// me's, or nil. Every cycle has one such wait, so exactly one gives way. It goes backwards,
// from each hold to those who wait for it, as entries name only what their owners hold.
// A wait is stuck once more of its entries are than it can spare.
func (d detector) search(ctx context.Context, me *waiter) []*waiter {
	met, stuck := map[string]bool{}, map[string][]*waiter{} // by the wait's ID
	for pending := []*waiter{me}; len(pending) > 0; pending = pending[1:] {
		for _, held := range pending[0].wait.Holds {
			if met[held.ID] {
				continue
			}
			met[held.ID] = true
			for _, w := range d.waitersFor(ctx, held) {
				if len(stuck[w.wait.ID]) > w.wait.Spare || slices.ContainsFunc(stuck[w.wait.ID], func(o *waiter) bool { return o.id == w.id }) {
					continue
				}
				w.blocker, w.hold = pending[0], held
				switch stuck[w.wait.ID] = append(stuck[w.wait.ID], w); {
				case len(stuck[w.wait.ID]) <= w.wait.Spare:
				case w.wait.ID == me.wait.ID:
					return causes(me, stuck)
				case w.before(me):
					pending = append(pending, w)
				}
			}
		}
	}
	return nil
}

// causes returns the stuck entries of me's wait, of the waits that hold those up, and so on.
func causes(me *waiter, stuck map[string][]*waiter) (all []*waiter) {
	take := func(w *waiter) {
		all = append(all, stuck[w.wait.ID]...)
		delete(stuck, w.wait.ID)
	}
	take(me)
	for i := 0; i < len(all); i++ { //nolint:intrange // take adds more
		take(all[i].blocker)
	}
	return all
}

// waitersFor returns those who hold something and cannot be granted while held
// lasts. It returns none if held's store does not answer.
func (d detector) waitersFor(ctx context.Context, held entry.HoldRef) (waiters []*waiter) {
	if name, err := driver.CleanName(held.Name); err != nil || name != held.Name {
		return nil
	}
	label, _ := driver.ParseID(held.ID)
	topic := driver.Topic{Space: driver.Queue, Name: held.Name}
	for _, l := range d.locks {
		s := l.Client.sessions.Connected()
		if s == nil {
			continue
		}
		entries, _ := glance(ctx, s, topic, label.Kind)
		if at := slices.IndexFunc(entries, func(e driver.Entry) bool { return e.ID == held.ID }); at >= 0 {
			return d.waitersBehind(ctx, s, topic, entries[at:])
		}
	}
	return nil
}

// waitersBehind is waitersFor the first of entries.
func (d detector) waitersBehind(ctx context.Context, s *session.Session, topic driver.Topic, entries []driver.Entry) (waiters []*waiter) {
	var stuck entry.Tally // the hold, and the waiters behind it
	stuck.Add(entry.RoleOf(entries[0]))
	for _, e := range entries[1:] {
		r := entry.RoleOf(e)
		if stuck.Admits(r, 0) {
			continue
		}
		if stuck.Add(r); r.Foreign || d.bare[e.ID] {
			continue
		}
		switch m, err := owner(ctx, s, topic, e); {
		case len(m.Wait(e.ID).Holds) > 0:
			waiters = append(waiters, newWaiter(topic.Name, e.ID, m))
		case err == nil:
			d.bare[e.ID] = true
		case !errors.Is(err, driver.ErrGone):
			return nil
		}
	}
	return waiters
}

// describeCycle follows the blockers from one of the searcher's entries back to the searcher.
func describeCycle(first *waiter) error {
	var cycle []*waiter
	for w := first; w.blocker != nil; w = w.blocker {
		cycle = append(cycle, w)
	}
	links := make([]string, len(cycle))
	for i, w := range cycle {
		held := cycle[(i+len(cycle)-1)%len(cycle)].name
		links[i] = fmt.Sprintf("%q holds %q and waits for %q", w.identity, held, w.name)
	}
	return fmt.Errorf("%w: %s", errs.ErrCycle, strings.Join(links, "; "))
}
