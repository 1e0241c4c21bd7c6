package queue

import (
	"errors"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
)

// On a [driver.Pager] a session pays for its own tickets, and not for the length of the queue:
//
//   - A trusted view is extended by the entries that came since, instead of being listed again.
//   - A listing ends after PageSize entries for each ticket. The view is then the front of
//     the queue, which is all that a grant needs.
//   - If every waiting ticket is beyond the view, the session stops watching the queue until
//     the first of them has come near. Only progress rests on that news, never a grant.

// paging is what a queue knows of its tickets beyond the view.
type paging struct {
	someBeyond  bool    // the last listing ended before a ticket
	wantWhole   bool    // the next must not
	approaching *Ticket // whose Approach is under way, or nil
}

// nextRange returns the part of the queue that a listing must cover now.
func (q *Queue) nextRange() (r driver.Range) {
	if q.cfg.PageSize == 0 {
		return r
	}
	limited, extends := !q.wantWhole, q.mayExtend()
	for t := range q.all() {
		limited = limited && (t.phase > Unlisted && t.role.Kind != driver.Party || q.fewBlock(t.role))
		extends = extends && (!t.try || t.phase > Waiting) // the view may show a holder that has left
	}
	if q.wantWhole = false; extends {
		r.After = q.view.through
	}
	if limited {
		if r.Limit = q.cfg.PageSize*q.live() + 2*q.role.Limit(q.override); !extends {
			r.Limit += q.view.ownSpan() + q.count[Leaving]
		}
	}
	return r
}

// mayExtend reports whether the view will do for the front of the queue. It must have a
// ticket that was accepted, so that its head, which may have left, refuses nobody wrongly.
func (q *Queue) mayExtend() bool {
	return q.cfg.PageSize > 0 && q.trusted && !q.wanted && q.count[Waiting]+q.count[Holding] > 0
}

// fewBlock reports whether any few entries ahead of r keep it waiting.
func (q *Queue) fewBlock(r entry.Role) bool {
	return r.Kind != driver.Reader && r.Kind != driver.Party && r.Limit(q.override) <= q.cfg.PageSize
}

// unlistedCanWait reports whether the unlisted tickets are known to be far back, with
// news to come before their turn.
func (q *Queue) unlistedCanWait() bool {
	return q.someBeyond && (q.count[Waiting] > 0 || q.approaching != nil)
}

// placeBeyond does for the tickets beyond a listing what the listing would have done.
func (q *Queue) placeBeyond(beyond []*Ticket, extended bool) {
	var first *Ticket
	var ahead entry.Tally
	for sl := q.view.front; sl != nil && len(beyond) > 0; sl = sl.next {
		ahead.Add(sl.role)
	}
	for _, t := range beyond {
		switch err := t.role.MayQueue(q.view.head(), q.override); {
		case t.phase != Unlisted, !q.fewBlock(t.role), ahead.Admits(t.role, q.override), t.try && (extended || t.ahead().Admits(t.role, q.override)):
			q.wanted, q.wantWhole = true, true
		case err != nil:
			t.fail(err)
		case t.try && q.Grace != nil:
			t.fail(q.Grace)
		case t.try:
			t.fail(errs.ErrLocked)
		default:
			if t.tellToWait(); first == nil || t.entry.Token < first.entry.Token {
				first = t
			}
		}
	}
	if q.someBeyond = first != nil; q.count[Waiting] > 0 || q.wantWhole {
		first = nil
	}
	q.approach(first)
}

// approach replaces the Approach under way by one for t, or by none.
func (q *Queue) approach(t *Ticket) {
	if t == q.approaching {
		return
	}
	if q.approaching = t; t == nil {
		q.emit(Approach{})
		return
	}
	if q.schedule(SafetyTimer, q.cfg.SafetyCheck); t.role.Kind == driver.Permit {
		q.watchSize()
	}
	t.approachedUnder = q.override
	q.emit(Approach{t, t.entry, q.cfg.PageSize*3/4 + t.role.Limit(q.override), t.role, q.override})
}

// doze stops hearing of the queue while no ticket is near its front.
func (q *Queue) doze() {
	switch t := q.approaching; {
	case t == nil:
	case t.phase != Unlisted || t.role.Kind == driver.Permit && q.override != t.approachedUnder:
		q.approach(nil)
	case q.count[Holding] == 0 && q.current == nil && q.monitor.state() == watchActive:
		q.monitor.(*queueWatch).watch, q.trusted = unwatched, false
		q.emit(Unwatch{})
	}
}

// Blockers returns the oldest of the entries just ahead of a's ticket that suffice to
// keep it waiting, or nil. Its turn cannot come before one of them has left.
func (a Approach) Blockers(ahead []driver.Entry) []driver.Entry {
	var sum entry.Tally
	for i, e := range ahead {
		if sum.Add(entry.RoleOf(e)); !sum.Admits(a.role, a.override) {
			return ahead[:i+1]
		}
	}
	return nil
}

func (e Approached) applyTo(q *Queue) {
	if e.Ticket != q.approaching {
		return
	}
	if q.approaching = nil; errors.Is(e.Err, driver.ErrGone) {
		q.removed(e.entry.ID)
	} else if e.Err != nil || e.Blind {
		q.wantWhole = true
	}
}
