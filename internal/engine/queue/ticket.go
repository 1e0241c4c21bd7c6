package queue

import (
	"bytes"
	"container/list"
	"slices"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
)

// watchAfter is how long a hold lasts before its entry is watched. Shorter
// holds learn of a removal from Release, and cost no further request.
const watchAfter = 100 * time.Millisecond

// publishHeldAfter is how long a hold lasts before its entry says since when.
const publishHeldAfter = 1500 * time.Millisecond

// A Phase is a step in a ticket's life. Phases only move forward.
type Phase int

// The phases.
const (
	Placing  Phase = iota // the store has not confirmed the entry
	Unlisted              // it has, but the view does not show it yet
	Waiting
	Refused // it will never be granted
	Holding // it was granted, and may have been lost since
	Leaving // its owner is done with it
	phases
)

// A Ticket is one entry of this session, from the request for it until its
// removal is confirmed.
type Ticket struct {
	q       *Queue
	element *list.Element // in q.tickets
	role    entry.Role
	meta    entry.Meta
	data    []byte       // that the entry should have
	entry   driver.Entry // as last known to be stored
	try     bool         // it is refused instead of waiting

	phase       Phase
	err         error // why it was refused or lost
	placedAfter int   // the listings begun before it was placed
	leftAfter   int   // and before it left
	toldToWait  bool  // its owner knows that it has to wait
	needsWatch  bool
	grantedAt   time.Time
	longHeld    bool // watchAfter has passed since
	broken      bool // it was asked to stop, and answers requests until its holders have
	room        room
	// approachedUnder is the override by which its Approach chose whom to wait for.
	approachedUnder int
	writes
}

// NewTicket returns a ticket for [Join]. A try is refused with ErrLocked where
// another would wait for someone. A Party is granted as soon as it is stored.
func NewTicket(d entry.Draft, try bool) *Ticket {
	return &Ticket{role: d.Role, meta: d.Meta, data: d.Data, entry: driver.Entry{ID: d.ID}, try: try}
}

// Entry returns the entry as last known to be stored.
func (t *Ticket) Entry() driver.Entry { return t.entry }

// Phase returns how far t has got.
func (t *Ticket) Phase() Phase { return t.phase }

// Err returns why t was refused or lost, or nil.
func (t *Ticket) Err() error { return t.err }

// Heard reports whether the store has answered a listing for t, or for a waiter ahead of it.
func (t *Ticket) Heard() bool { return t.phase >= Waiting || t.q.count[Waiting] > 0 || t.q.someBeyond }

func (e Join) applyTo(q *Queue) {
	t := e.Ticket
	t.q, t.element = q, q.tickets.PushBack(t)
	q.role, q.byID[t.entry.ID] = t.role, t
	q.count[Placing]++
	q.idleRemovals = 0
	q.send(t)
}

func (t *Ticket) setPhase(p Phase) {
	t.q.count[t.phase]--
	t.q.count[p]++
	t.phase = p
}

// urgent reports whether t is listed at once, however long the queue, because
// the listing may refuse it.
func (t *Ticket) urgent() bool { return t.try || t.role.Size > 0 }

// placed takes note of the entry that the store made. listed says that a listing came with it.
func (t *Ticket) placed(e driver.Entry, listed bool) {
	q := t.q
	if t.stored, t.entry, t.placedAfter = true, e, q.begun; e.Data == nil {
		t.entry.Data = t.data
	}
	switch {
	case t.phase != Placing:
	case t.role.Kind == driver.Party:
		t.grant()
	default:
		if t.setPhase(Unlisted); listed {
			return
		}
		sl := q.view.byID[e.ID] // a listing may have shown the entry before this answer came
		if sl != nil && q.mayExtend() && !t.try {
			t.seen(sl.entry, q.view.head())
			if q.grant(false); t.phase == Waiting {
				t.blocked(new(sweep))
			}
			return
		}
		overtook := q.approaching != nil && e.Token < q.approaching.entry.Token
		q.wanted, q.newcomers = q.wanted || t.try || sl != nil || overtook, q.newcomers || t.urgent()
		if e.Token == 0 || q.count[Waiting] > 0 {
			q.watch(t)
		}
	}
}

// seen takes note of t's entry in a listing. head is the first entry ahead of it, or nil.
func (t *Ticket) seen(e driver.Entry, head *entry.Role) {
	if t.phase == Placing {
		return
	}
	if t.read(e); e.Promoted { // the answer to that may have been lost
		t.entry.Ref, t.entry.Promoted = e.Ref, true
	}
	if t.phase == Waiting { // it has passed this check, so a head of another recipe or size will be refused instead
		head = nil
	}
	if t.phase == Unlisted || t.phase == Waiting {
		if err := t.role.MayQueue(head, t.q.override); err != nil {
			t.fail(err)
		} else {
			t.setPhase(Waiting)
		}
	}
	if t.needsWatch && t.q.cfg.Follower {
		t.q.monitor.cover(t)
	}
}

// blocked is called after a listing that did not grant t.
func (t *Ticket) blocked(ahead *sweep) {
	switch q := t.q; {
	case t.try && q.Grace != nil:
		t.fail(q.Grace)
	case t.try && !ahead.upTo(t).Admits(t.role, q.override):
		t.fail(errs.ErrLocked)
	default:
		q.watch(t)
		t.tellToWait()
	}
}

func (t *Ticket) tellToWait() {
	if !t.toldToWait {
		t.toldToWait = true
		t.q.emit(Wake{t})
	}
}

// read takes note of the stored state of t's entry, and answers what others have asked there.
func (t *Ticket) read(e driver.Entry) {
	if t.entry.Token == 0 {
		t.entry.Token = e.Token
	}
	if e.Data == nil {
		return
	}
	if t.entry.Data = e.Data; bytes.Equal(e.Data, t.data) {
		return
	}
	if t.role.Kind == driver.Permit && !t.meta.Surplus && entry.IsSurplus(e.Data) {
		t.meta.Surplus = true
		t.data = t.meta.Encode()
	}
	if t.role.Recipe().Answers() && t.phase <= Waiting {
		if answer := entry.PayloadOf(e); len(answer) > 0 {
			t.fail(entry.AnswerError{Payload: answer})
		}
	}
	asked, _ := entry.CutRequest(e.Data)
	if entry.IsRevoked(e.Data) {
		asked = entry.AskToRelease
	}
	if asked != entry.NoRequest {
		Asked{t, asked}.applyTo(t.q)
		t.rewrite()
	}
}

func (e Asked) applyTo(q *Queue) {
	switch e.Request {
	case entry.AskToRelease:
		q.emit(ReleaseRequested{e.Ticket})
	case entry.AskToStop:
		e.broken = true
		e.fail(errs.ErrBroken)
	}
}

func (t *Ticket) grant() {
	t.setPhase(Holding)
	t.grantedAt = t.q.Now
	t.q.served()
	t.q.emit(Granted{t})
	t.q.emit(Schedule{Timeout{HoldTimer, t}, watchAfter})
}

// lasted is called after watchAfter, and again after publishHeldAfter.
func (t *Ticket) lasted() {
	switch q := t.q; {
	case t.phase != Holding:
	case t.longHeld:
		t.meta.Held = t.grantedAt.UnixMicro()
		t.publish()
	default:
		t.longHeld = true
		q.watch(t)
		if t.role.Recipe() == entry.Leader {
			q.emit(ServeMailbox{t})
		} else if t.role.Kind != driver.Party {
			q.emit(Schedule{Timeout{HoldTimer, t}, publishHeldAfter - watchAfter})
		}
	}
}

// fail refuses a waiting ticket, or has the holders of a granted one told.
func (t *Ticket) fail(err error) {
	switch {
	case t.err != nil || t.phase == Leaving:
	case t.phase == Holding:
		t.err = err
		t.q.pendingLossNotices++
		t.q.emit(Lost{t})
	default:
		t.err = err
		t.setPhase(Refused)
		t.q.emit(Wake{t})
	}
}

func (Told) applyTo(q *Queue) {
	q.pendingLossNotices--
	q.wanted = q.wanted || q.count[Waiting] > 0 // a listing that came meanwhile could grant none of the waiters
}

func (e Refuse) applyTo(*Queue) {
	if e.phase <= Waiting {
		e.fail(e.Err)
	}
}

func (e Declare) applyTo(*Queue) {
	if e.phase <= Waiting && !slices.Equal(e.Holds, e.meta.Wait(e.entry.ID).Holds) {
		e.meta = e.meta.Holding(e.Holds)
		e.publish()
	}
}

// The view forgets the ticket at once, so that later ones of this session need not wait for the store.
func (e Leave) applyTo(q *Queue) {
	if e.phase != Leaving {
		e.setPhase(Leaving)
		e.leftAfter = q.begun
		q.forget(e.entry.ID)
		e.write()
	}
}

func (e Downgrade) applyTo(q *Queue) {
	if e.phase != Holding || e.err != nil {
		return
	}
	e.role.Kind = driver.Reader
	e.meta.Downgraded, e.meta.Token = true, e.entry.Token
	if sl := q.view.byID[e.entry.ID]; sl != nil {
		sl.role = e.role
	}
	e.publish()
}
