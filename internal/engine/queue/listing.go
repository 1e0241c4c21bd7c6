package queue

import (
	"slices"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
)

// listEvery spaces out the listings of a long queue: one is due when this
// session has one unlisted ticket for every so many that wait. Unlisted tickets
// are behind those, so they lose no time, and the cost per ticket stays flat.
const listEvery = 32

// A Listing is one reading of a queue.
type Listing struct {
	Entries  []driver.Entry
	Override int // a semaphore's stored size, or 0
}

// listings is the state of a queue's reads. One is under way at most, so they apply in order.
type listings struct {
	begun     int
	current   *reading // nil unless one is under way
	wanted    bool     // another is needed, from the front
	newcomers bool     // one is needed for tickets that it may refuse; it may extend the view
	trusted   bool     // every removal since the last one is reported
	// confirming is the number of the first listing begun after the latest lapse, until that
	// or a later one has shown the holders' entries. Otherwise it is 0.
	confirming int
}

// A reading is a listing, or a read of a semaphore's size, that is under way.
type reading struct {
	part     driver.Range
	watched  bool     // every removal after it is reported
	sized    bool     // it reads a semaphore's size
	departed []string // IDs removed since it began
}

// distrust takes note that events were missed.
func (q *Queue) distrust() {
	if q.trusted, q.wanted = false, true; q.current != nil {
		q.current.watched = false
	}
}

func (Relist) applyTo(q *Queue) { q.wanted = true }

func (Lapsed) applyTo(q *Queue) {
	if q.count[Holding] > 0 {
		q.confirming = q.begun + 1
	}
	q.doubt("")
}

// Unconfirmed reports whether the queue has holds that a lapse may have taken.
func (q *Queue) Unconfirmed() bool { return q.confirming != 0 && q.count[Holding] > 0 }

// listingPays reports whether a listing is worth its cost for so many unlisted tickets.
func (q *Queue) listingPays(unlisted int) bool {
	return unlisted > 0 && unlisted*listEvery >= q.count[Waiting] && !q.unlistedCanWait()
}

func (q *Queue) beginListing() driver.Range {
	q.begun++
	q.current = &reading{part: q.nextRange(), watched: q.monitor.state() == watchActive, sized: q.role.Kind == driver.Permit}
	q.wanted, q.newcomers, q.sizeWanted = false, false, false
	return q.current.part
}

func (q *Queue) readIfDue() {
	// A watch that is being set up brings a listing of its own.
	due := q.listingPays(q.count[Unlisted]) || (q.wanted || q.newcomers) && q.monitor.state() != watchPending
	switch {
	case q.current != nil || q.live() == q.count[Placing]:
	case due:
		q.emit(List{q.role.Kind, q.beginListing()})
	case q.sizeWanted:
		q.readSize()
	}
}

func (e Listed) applyTo(q *Queue) {
	if e.Err == nil {
		q.adopt(e.Listing)
		return
	}
	q.current, q.wanted, q.newcomers = nil, false, false
	q.failAll(e.Err)
}

// adopt replaces the view with the listing that was under way, or extends it.
func (q *Queue) adopt(l Listing) {
	r, extends := q.current, q.current.part.After > 0
	q.current = nil
	unsized := q.role.Kind == driver.Permit && !r.sized // it was begun for tickets of another recipe, which have left
	if unsized || extends && (!r.watched || l.Override != q.override) {
		q.wanted = true
		return
	}
	if q.trusted, q.override, q.sizeRead = r.watched, l.Override, q.begun; !extends {
		q.view = view{byID: make(map[string]*slot, len(l.Entries))}
	}
	listed := q.addToView(l.Entries)
	beyond := q.failMissing(r.part.Limit > 0 && len(l.Entries) >= r.part.Limit)
	if q.begun >= q.confirming && !slices.ContainsFunc(beyond, func(t *Ticket) bool { return t.phase == Holding }) {
		q.confirming = 0
	}

	// A listing from the front can grant even when the events since then are in doubt. An
	// extension cannot leave out the removals since it began, as the view has had them.
	q.grant(!extends || len(r.departed) == 0)
	for _, id := range r.departed {
		q.forget(id)
	}
	if len(r.departed) > 0 {
		q.grant(false)
	}
	var ahead sweep
	for _, t := range listed {
		if t.phase == Waiting && !t.promoting && (!extends || !t.try) { // a try gets a listing from the front
			t.blocked(&ahead)
		}
	}
	q.placeBeyond(beyond, extends)
}

// addToView appends entries to the view, and returns this session's tickets among them.
func (q *Queue) addToView(entries []driver.Entry) (listed []*Ticket) {
	for _, e := range entries {
		q.view.through = e.Token
		sl := &slot{entry: e, ticket: q.byID[e.ID]}
		switch t := sl.ticket; {
		case t == nil:
			sl.role = entry.RoleOf(e)
		case t.phase == Leaving && t.role.Kind == driver.Permit && t.leftAfter == q.begun:
			// It made room after the size may have been read, so it counts until departed is applied.
			sl.role, sl.ticket = t.role, nil
		case t.phase == Leaving:
			continue
		default:
			t.seen(e, q.view.head())
			sl.role, sl.entry.Promoted = t.role, e.Promoted || t.entry.Promoted
			listed = append(listed, t)
		}
		q.view.push(sl)
	}
	return listed
}

// failMissing fails the tickets that the listing should have shown and did not. If that
// was cut short, it returns those that may lie beyond its end.
func (q *Queue) failMissing(cutShort bool) (beyond []*Ticket) {
	for t := range q.all() {
		switch {
		case t.phase == Placing || t.phase == Leaving || t.err != nil || q.view.byID[t.entry.ID] != nil:
		case cutShort && t.entry.Token > q.view.through:
			beyond = append(beyond, t)
		case t.placedAfter < q.begun:
			t.fail(errs.ErrEntryRemoved)
		}
	}
	return beyond
}
