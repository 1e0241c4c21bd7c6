package queue

import (
	"bytes"
	"errors"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/errs"
)

// writes is how far the store is from a ticket. The ticket's owner has no part in
// it, so one that gives up cannot leave a write in doubt or an entry behind.
type writes struct {
	writing    bool // a write is under way
	unanswered bool // the last one had no definite answer
	listing    bool // the Enqueue under way brings a listing

	stored       bool // the store confirmed the entry
	maybeStored  bool // the Enqueue went unanswered, and may yet arrive
	dirty        bool // the entry needs the ticket's data
	unread       bool // someone has rewritten the entry
	promoting    bool
	admittedBy   int  // the override under which it is being promoted
	maybeDeleted bool // by this session, so finding the entry gone is no surprise
	missing      bool // someone else had removed the entry
	finished     bool
}

// Writing reports whether a [Settled] or a [Finished] is to come.
func (t *Ticket) Writing() bool { return t.writing }

// Missing reports whether t, on leaving, found that someone else had removed its entry.
func (t *Ticket) Missing() bool { return t.missing }

// publish stores t.meta in the entry.
func (t *Ticket) publish() {
	t.data = t.meta.Replace(t.data)
	t.rewrite()
}

func (t *Ticket) rewrite() {
	t.dirty = true
	t.write()
}

func (t *Ticket) promote() {
	t.promoting, t.admittedBy = true, t.q.override
	t.write()
}

// write starts the write that is due, unless one is under way.
func (t *Ticket) write() {
	if t.writing || t.finished {
		return
	}
	if next := t.nextWrite(); next != nil {
		t.writing = true
		t.q.emit(next)
	} else if t.phase == Leaving {
		t.finish()
	}
}

func (t *Ticket) nextWrite() Action {
	switch {
	case t.phase == Leaving && (t.stored || t.maybeStored):
		return Delete{t, t.entry, !t.grantedAt.IsZero(), t.unanswered}
	case t.phase == Leaving:
	case t.phase == Placing && t.maybeStored:
		// The Enqueue is never repeated: an ID that could be made twice could come
		// back after its removal, which others would take for final.
		return Find{t, t.unanswered}
	case t.phase == Placing:
		return Place{t, t.try}
	case t.phase == Waiting && t.promoting:
		old := t.entry
		old.Data = t.data
		return Promote{t, old, t.admittedBy, t.unanswered}
	case t.unread && (t.err == nil || t.broken):
		t.unread = false
		return Find{t, t.unanswered}
	case t.dirty && (t.err == nil || t.broken):
		downgrade := t.q.cfg.Downgrader && t.meta.Downgraded && t.entry.Kind != driver.Reader
		if t.dirty = false; downgrade || !bytes.Equal(t.entry.Data, t.data) {
			return Rewrite{t, t.entry, t.data, downgrade, t.unanswered}
		}
	}
	return nil
}

// wrote ends the write under way, and starts the next.
func (t *Ticket) wrote(answered bool) {
	t.writing, t.unanswered = false, !answered
	if t.write(); !t.writing && !t.finished {
		t.q.emit(Settled{t})
	}
}

func (t *Ticket) finish() {
	q := t.q
	t.finished = true
	q.count[Leaving]--
	q.tickets.Remove(t.element)
	delete(q.byID, t.entry.ID)
	q.forget(t.entry.ID)
	q.emit(Finished{t, t.maybeStored})
}

// A listing is begun only now. Begun before the wait to send, it would have kept
// the queue's holders and waiters from their news for that long.
func (e MaySend) applyTo(q *Queue) {
	if e.phase != Placing {
		e.wrote(true)
		return
	}
	claim := driver.Claim{ID: e.entry.ID, Data: e.data}
	if e.listing = e.role.Kind != driver.Party && q.current == nil && (e.urgent() || q.listingPays(q.count[Unlisted]+1)); e.listing {
		claim.WantList, claim.Range = true, q.beginListing()
	}
	q.emit(Enqueue{e.Ticket, claim})
}

func (e Enqueued) applyTo(q *Queue) {
	switch {
	case e.Err == nil:
		e.placed(e.Own, e.listing)
	case errors.Is(e.Err, driver.ErrGone):
		e.fail(errs.ErrEntryRemoved)
	case driver.IsDefinite(e.Err):
		e.fail(e.Err)
	default:
		e.maybeStored = true
	}
	if e.listing && e.Listing != nil {
		q.adopt(*e.Listing)
	} else if e.listing {
		q.current, q.wanted = nil, true
	}
	e.wrote(driver.IsDefinite(e.Err))
}

func (e Found) applyTo(q *Queue) {
	switch {
	case e.stored && e.Err == nil:
		e.read(e.Own)
	case e.stored && errors.Is(e.Err, driver.ErrGone):
		q.removed(e.entry.ID)
	case e.stored && driver.IsDefinite(e.Err):
		q.wanted = true
	case e.stored:
		e.unread = true
	case e.Err == nil:
		e.maybeStored = false
		e.placed(e.Own, false)
	case errors.Is(e.Err, driver.ErrGone):
		e.fail(errs.ErrNotPlaced)
	case driver.IsDefinite(e.Err):
		e.fail(e.Err)
	}
	e.wrote(driver.IsDefinite(e.Err))
}

func (e Rewritten) applyTo(q *Queue) {
	t := e.Request.Ticket
	switch {
	case e.Err == nil && e.Conflict: // so no request is overwritten unheard
		t.dirty = true
		t.read(e.Now)
	case e.Err == nil:
		// A listing may have shown a later request meanwhile, which is still to be answered.
		if bytes.Equal(t.entry.Data, e.Request.Old.Data) {
			t.entry.Data = e.Request.Data
		}
		if e.Request.Downgrade {
			t.entry.Ref, t.entry.Kind = e.Now.Ref, driver.Reader
			q.doubt(t.entry.ID)
		}
	case errors.Is(e.Err, driver.ErrGone):
		q.removed(t.entry.ID)
	case !driver.IsDefinite(e.Err):
		t.dirty = true
	}
	t.wrote(driver.IsDefinite(e.Err))
}

func (e Promoted) applyTo(q *Queue) {
	t := e.Ticket
	switch t.promoting = !driver.IsDefinite(e.Err); {
	case e.Err == nil:
		// News of the entry in its new place is asked for once the hold has lasted.
		t.entry, t.needsWatch = e.Own, false
		q.monitor.forget(t.entry.ID)
		if sl := q.view.byID[t.entry.ID]; sl != nil {
			sl.entry = e.Own
		}
		if t.phase == Waiting {
			t.grant()
		}
	case errors.Is(e.Err, driver.ErrConflict):
		q.distrust()
	case errors.Is(e.Err, driver.ErrGone):
		q.removed(t.entry.ID)
	case !t.promoting:
		t.fail(e.Err)
	}
	t.wrote(!t.promoting)
}

// IsDeleted reports whether an answer to [Delete] means that the entry is gone. Any
// other, even a permanent refusal, is worth another attempt, as nothing else frees the lock.
func IsDeleted(err error) bool {
	return err == nil || errors.Is(err, driver.ErrGone) || errors.Is(err, driver.ErrExpired)
}

func (e Deleted) applyTo(*Queue) {
	if !IsDeleted(e.Err) {
		e.maybeDeleted = true
		e.wrote(false)
		return
	}
	e.writing, e.missing = false, e.Err != nil && !e.maybeDeleted
	e.finish()
}

func (e Disowned) applyTo(*Queue) { e.maybeDeleted = true }
