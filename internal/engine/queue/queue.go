// Package queue is one session's view of one queue in the store, and its tickets
// there, as a state machine: [Queue.Step] takes an event and returns actions.
// It starts no goroutine, reads no clock and calls no driver, so the same events
// always give the same actions. Nothing in it is safe for concurrent use.
//
// A ticket is granted when the entries ahead admit it. Those only ever leave, so an
// old view errs on the side of waiting, and news of a removal is enough to grant on.
// The ticket's own entry must be known to exist: from a listing that shows it, or
// because its removal would have been reported.
//
// A contended lock goes as follows. Whoever runs the queue only has to answer each
// action with the event that its comment names.
//
//	event       actions
//	Join        Place            wait until a request may be sent
//	MaySend     Enqueue          store the entry, and list the queue
//	Enqueued    Watch, Wake      others are ahead
//	WatchTried  List             removals are reported from now on
//	Listed
//	Removed     Granted          the last entry ahead has left
//	Leave       Delete
//	Deleted     Finished
package queue

import (
	"container/list"
	"fmt"
	"iter"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
)

// An idle queue keeps its watch for linger, so that a lock in steady use does not pay for a new
// one at each turn. It gives up after lingerRemovals, by when the news has cost more than that.
const (
	linger         = 250 * time.Millisecond
	lingerRemovals = 4
)

// Config is what a queue knows of its store.
type Config struct {
	// These say which of the driver's optional interfaces the session has.
	Follower, Promoter, Downgrader bool
	// PageSize is 0 unless the session is a [driver.Pager]. See paging.go.
	PageSize int
	// SafetyCheck is how often waiters list the queue in case an event went missing.
	SafetyCheck time.Duration
}

// Conditions are the session's at the time of an event.
type Conditions struct {
	Now time.Time
	// Grace, if set, is why nothing may be granted yet.
	Grace error
	// Suspended says that renewals are failing, so any removal may have been missed.
	Suspended bool
}

// A Queue is the state machine.
type Queue struct {
	cfg     Config
	monitor monitor
	Conditions
	actions []Action // of the step under way

	role               entry.Role // of the live tickets, which are all of one recipe
	byID               map[string]*Ticket
	tickets            list.List // of *Ticket, oldest first, so that steps do not depend on a map's order
	count              [phases]int
	pendingLossNotices int

	view view
	listings
	sizes
	paging
	batch batch

	scheduled     [Timers]bool
	idleRemovals  int // heard of since it last had a ticket
	lost, dropped bool
}

// New returns a queue without tickets.
func New(cfg Config) *Queue {
	q := &Queue{cfg: cfg, byID: map[string]*Ticket{}}
	if q.monitor = (&queueWatch{q: q}); cfg.Follower {
		q.monitor = &entryFollows{q: q}
	}
	return q
}

// Step applies an event, and appends to actions what is to be done about it.
func (q *Queue) Step(c Conditions, e Event, actions []Action) []Action {
	if q.dropped {
		return actions
	}
	q.Conditions, q.actions = c, actions
	e.applyTo(q)
	q.advance()
	actions, q.actions = q.actions, nil
	return actions
}

func (q *Queue) emit(a Action) { q.actions = append(q.actions, a) }

// advance ends every step. It grants what can be granted and starts the reads that are due.
func (q *Queue) advance() {
	switch {
	case len(q.byID) == 0:
		q.rest()
	case !q.lost:
		blocked := q.grant(false)
		q.doze()
		q.readIfDue()
		if blocked != nil && q.current == nil {
			q.monitor.awaitTurn(blocked)
		}
	}
}

// Accepts returns ErrMismatch if the live tickets are of another recipe than r.
func (q *Queue) Accepts(r entry.Role) error {
	if q.live() > 0 && q.role.Recipe() != r.Recipe() {
		return entry.Mismatch(r.Recipe(), q.role)
	}
	return nil
}

// Holding counts the granted tickets.
func (q *Queue) Holding() int { return q.count[Holding] }

// Waiting counts the tickets that the store has and that are yet to be granted.
func (q *Queue) Waiting() int { return q.count[Waiting] + q.count[Unlisted] }

func (q *Queue) live() int { return len(q.byID) - q.count[Leaving] }

func (q *Queue) all() iter.Seq[*Ticket] {
	return func(yield func(*Ticket) bool) {
		for e := q.tickets.Front(); e != nil && yield(e.Value.(*Ticket)); e = e.Next() {
		}
	}
}

// MayGrant reports whether anyone could be granted under c. Lost holders must be told first.
func (q *Queue) MayGrant(c Conditions) bool {
	return q.pendingLossNotices == 0 && !q.lost && !c.Suspended && c.Grace == nil
}

// grant grants waiting tickets in order, and returns the place of the first that
// must wait for others, if it got that far. A grant needs proof that the ticket's own entry
// exists. That is so if the view is fresh from a listing. A view worked out from events will
// do if no removal since its listing can have been missed (trusted), and the monitor covers the entry.
func (q *Queue) grant(fresh bool) (blocked *slot) {
	if !q.MayGrant(q.Conditions) {
		return nil
	}
	var ahead entry.Tally
	for sl := q.view.front; sl != nil && q.count[Waiting] > 0; sl = sl.next {
		if t := sl.ticket; t != nil && t.phase == Waiting {
			switch {
			case t.promoting:
				return nil
			case !ahead.Admits(t.role, q.override), q.awaitsPromotion(sl.prev):
				return sl
			case q.cfg.Promoter && t.role.Kind == driver.Permit:
				if fresh || q.trusted { // the store checks the entry, and the session the size
					t.promote()
				}
				return nil
			case t.entry.Token == 0, !fresh && (!q.trusted || !q.monitor.covers(t)):
				return nil // its entry could have been removed unseen
			case fresh || t.role.Kind != driver.Permit || t.sizeConfirmed():
				t.grant()
			}
		}
		if ahead.Add(sl.role); ahead.Closed() && !q.cfg.Follower { // only a follower needs to know who is blocked
			break
		}
	}
	return nil
}

// awaitsPromotion reports whether sl is a permit that is yet to be promoted. Nobody
// behind it may be, as it could be counting the holders now.
func (q *Queue) awaitsPromotion(sl *slot) bool {
	return q.cfg.Promoter && sl != nil && sl.role.Kind == driver.Permit && !sl.entry.Promoted
}

func (e Removed) applyTo(q *Queue) {
	if len(q.byID) == 0 {
		q.idleRemovals += len(e.IDs)
	}
	for _, id := range e.IDs {
		q.removed(id)
	}
}

// removed takes note that an entry is gone for good.
func (q *Queue) removed(id string) {
	if t := q.byID[id]; t != nil {
		t.fail(errs.ErrEntryRemoved)
	} else if sl := q.view.byID[id]; sl != nil && q.count[Waiting] > 0 {
		q.monitor.departing(sl)
	}
	q.forget(id)
}

// forget drops an entry from the view, and from the listing under way.
func (q *Queue) forget(id string) {
	q.view.remove(id)
	q.monitor.forget(id)
	if q.current != nil {
		q.current.departed = append(q.current.departed, id)
	}
}

func (e Doubt) applyTo(q *Queue) { q.doubt(e.ID) }

func (e Edited) applyTo(q *Queue) {
	if t := q.byID[e.ID]; t != nil { // someone may have left a request
		t.unread = true
		t.write()
	} else if label, _ := driver.ParseID(e.ID); label.Kind == driver.Writer { // it may be a reader now
		q.wanted = true
	}
}

func (Reset) applyTo(q *Queue) {
	q.monitor.reset()
	q.doubt("")
}

// doubt stops grants until a new listing. id is as in [driver.Events].
func (q *Queue) doubt(id string) {
	q.distrust()
	q.monitor.doubt(id)
}

func (e SessionLost) applyTo(q *Queue) {
	q.lost = true
	for t := range q.all() {
		t.fail(e.Err)
	}
}

func (q *Queue) failWaiters(err error) {
	for t := range q.all() {
		if t.phase != Holding {
			t.fail(err)
		}
	}
}

// failAll ends holds too: one that could not learn of its removal must not go on.
func (q *Queue) failAll(err error) {
	q.failWaiters(err)
	for t := range q.all() {
		t.fail(unwatchable(err))
	}
}

func unwatchable(err error) error {
	return fmt.Errorf("%w: its entry cannot be watched: %w", errs.ErrLost, err)
}

// schedule starts one of the queue's own timers, unless it is running.
func (q *Queue) schedule(timer Timer, after time.Duration) {
	if !q.scheduled[timer] {
		q.scheduled[timer] = true
		q.emit(Schedule{Timeout{Timer: timer}, after})
	}
}

func (e Timeout) applyTo(q *Queue) {
	switch q.scheduled[e.Timer] = false; {
	case q.lost:
	case e.Timer == HoldTimer:
		e.Ticket.lasted()
	case e.Timer == BatchTimer:
		q.sendBatch()
	case e.Timer == SafetyTimer && q.Waiting() > 0:
		q.schedule(SafetyTimer, q.cfg.SafetyCheck)
		q.wanted = true
	case e.Timer == LingerTimer && len(q.byID) == 0:
		q.drop()
	}
}

// rest drops a queue without tickets, after a while if it watches anything.
func (q *Queue) rest() {
	switch q.approach(nil); {
	case q.dropped:
	case q.lost, q.idleRemovals > lingerRemovals, !q.monitor.inUse() && q.sizeWatch == unwatched:
		q.drop()
	default:
		q.schedule(LingerTimer, linger)
	}
}

func (q *Queue) drop() {
	q.dropped = true
	q.emit(Drop{Unfollow: q.cfg.Follower && q.monitor.inUse()})
}
