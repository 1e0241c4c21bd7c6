package main

import (
	"slices"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/queue"
)

// An approach is a [queue.Approach] that is under way.
type approach struct {
	q        *queue.Queue
	answer   queue.Approached
	looked   bool
	blockers []driver.Entry
}

func (s *session) beginApproach(q *queue.Queue, a queue.Approach) {
	if s.approach = nil; a.Ticket == nil {
		return
	}
	p := &approach{q: q, answer: queue.Approached{Ticket: a.Ticket}}
	s.approach = p
	s.after(s.latency(), func() {
		if at := slices.Index(s.entries, s.callOf(a.Ticket)); at < 0 {
			p.answer.Err = driver.ErrGone
		} else {
			p.blockers = a.Blockers(s.listing(driver.Range{}).Entries[max(at-a.Ahead, 0):at])
		}
		p.looked, p.answer.Blind = true, p.blockers == nil
		s.checkApproach()
	})
}

// checkApproach answers the approach under way, if it has nobody left to wait for.
func (s *session) checkApproach() {
	gone := func(e driver.Entry) bool { return !slices.Contains(s.entries, s.callByID(e.ID)) }
	if p := s.approach; p != nil && p.looked && (p.answer.Blind || slices.ContainsFunc(p.blockers, gone)) {
		s.push(func() {
			if p == s.approach {
				s.approach = nil
				s.answer(p.q, p.answer)
			}
		})
	}
}
