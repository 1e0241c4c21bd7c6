package queue

import (
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
)

// A view is the entries of the last listing, less those known to have left since.
type view struct {
	front, back *slot
	byID        map[string]*slot
	through     int64 // the token of the last entry listed
}

// head returns the role of the first entry, or nil.
func (v *view) head() *entry.Role {
	if v.front == nil {
		return nil
	}
	return &v.front.role
}

// ownSpan counts the entries up to the last of this session.
func (v *view) ownSpan() int {
	n := len(v.byID)
	for sl := v.back; sl != nil && sl.ticket == nil; sl = sl.prev {
		n--
	}
	return n
}

// A slot is one entry of the view.
type slot struct {
	entry      driver.Entry
	role       entry.Role
	ticket     *Ticket // nil unless the entry is this session's
	prev, next *slot
}

func (v *view) push(sl *slot) {
	if sl.prev = v.back; v.back == nil {
		v.front = sl
	} else {
		v.back.next = sl
	}
	v.back, v.byID[sl.entry.ID] = sl, sl
}

func (v *view) remove(id string) {
	sl := v.byID[id]
	if sl == nil {
		return
	}
	delete(v.byID, id)
	if sl.prev == nil {
		v.front = sl.next
	} else {
		sl.prev.next = sl.next
	}
	if sl.next == nil {
		v.back = sl.prev
	} else {
		sl.next.prev = sl.prev
	}
}

// known returns the slot's entry with all that this session knows of it.
func (sl *slot) known() driver.Entry {
	e := sl.entry
	if sl.ticket != nil {
		e.Data = sl.ticket.data
	}
	return e
}

// Head returns the first entry of the view, which may have left since, or nil.
func (q *Queue) Head() *driver.Entry {
	if q.view.front == nil {
		return nil
	}
	head := q.view.front.known()
	if q.approaching != nil && !q.trusted { // it has probably left, which a read will show
		head.Data = nil
	}
	return &head
}

// Position counts the entries ahead of t, as far as the view goes. It also returns the
// first of them and, if that is another and known, the last.
func (t *Ticket) Position() (ahead int, blockers []driver.Entry) {
	own := t.q.view.byID[t.entry.ID]
	if ahead = t.ahead().Len(); own == nil && t.phase != Unlisted || ahead == 0 {
		return 0, nil
	}
	if blockers = append(blockers, t.q.view.front.known()); ahead > 1 && own != nil {
		blockers = append(blockers, own.prev.known())
	}
	return ahead, blockers
}

// ahead sums up the entries of the view that are ahead of t. It leaves out those
// that disagree with t, which are about to give way.
func (t *Ticket) ahead() entry.Tally { return new(sweep).upTo(t) }

// A sweep gives [Ticket.ahead] for many tickets in one pass over the view. They must
// come in the view's order, and the view must not change meanwhile.
type sweep struct {
	sum  entry.Tally
	next *slot // the first that is not in sum
	size int   // of the tickets that sum is for; they are of one recipe, so they can differ in nothing else that counts
}

func (s *sweep) upTo(t *Ticket) entry.Tally {
	if s.next == nil || s.size != t.role.Size {
		*s = sweep{next: t.q.view.front, size: t.role.Size}
	}
	for ; s.next != nil && s.next.ticket != t; s.next = s.next.next {
		if role := s.next.role; role.Foreign || t.role.Disagreement(role, t.q.override) == nil {
			s.sum.Add(role)
		}
	}
	return s.sum
}
