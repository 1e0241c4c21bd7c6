package main

import (
	"slices"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/queue"
)

// A session does for a queue what package session does, over a network that delays,
// reorders and loses requests and answers. Events come late but in order.
type session struct {
	*world
	client int
	queue  *queue.Queue // nil while it has none
	subs   []driver.Space
	lost   bool // the client has given it up
	ended  bool // and so has the store

	watching  map[driver.Space]bool
	follows   map[*call]bool
	unwatches int           // so that an attempt from before one is not answered after it
	approach  *approach     // nil unless one is under way
	deaf      bool          // events are being dropped
	lastEvent time.Duration // when the latest will arrive
}

var epoch = time.Unix(0, 0)

func (s *session) step(e queue.Event) {
	q := s.queue
	if q == nil {
		return
	}
	actions := q.Step(queue.Conditions{Now: epoch.Add(s.now)}, e, nil)
	s.record(s, e, actions)
	for _, a := range actions {
		s.run(q, a)
	}
}

// answer gives e to the queue that asked, unless that has been dropped.
func (s *session) answer(q *queue.Queue, e queue.Event) {
	if q == s.queue {
		s.step(e)
	}
}

// request carries a request to the store and its answer back. If either is lost, the queue gets silence.
func (s *session) request(q *queue.Queue, apply func() queue.Event, silence func()) {
	s.after(s.latency(), func() {
		if s.unlucky(25) {
			s.after(s.latency(), silence)
		} else if e := apply(); s.unlucky(25) {
			s.after(s.latency(), silence)
		} else {
			s.after(s.latency(), func() { s.answer(q, e) })
		}
	})
}

// push sends something behind the events so far.
func (s *session) push(deliver func()) {
	if !s.deaf {
		s.lastEvent = max(s.lastEvent, s.now+s.latency())
		s.after(s.lastEvent-s.now, deliver)
	}
}

func (s *session) run(q *queue.Queue, action queue.Action) {
	ask := func(apply func() queue.Event, silence queue.Event) {
		s.request(q, apply, func() { s.answer(q, silence) })
	}
	switch a := action.(type) {
	case queue.Place:
		s.after(s.upTo(1), func() { s.answer(q, queue.MaySend{Ticket: a.Ticket}) })
	case queue.Enqueue:
		s.place(q, a)
	case queue.Find:
		ask(func() queue.Event {
			own, err := s.read(s.callOf(a.Ticket))
			return queue.Found{Ticket: a.Ticket, Own: own, Err: err}
		}, queue.Found{Ticket: a.Ticket, Err: errNoReply})
	case queue.Rewrite:
		ask(func() queue.Event { return s.rewrite(s.callOf(a.Ticket), a) }, queue.Rewritten{Request: a, Err: errNoReply})
	case queue.Promote:
		ask(func() queue.Event {
			own, err := s.promote(s.callOf(a.Ticket), a.Override)
			return queue.Promoted{Ticket: a.Ticket, Own: own, Err: err}
		}, queue.Promoted{Ticket: a.Ticket, Err: errNoReply})
	case queue.Delete:
		ask(func() queue.Event { return queue.Deleted{Ticket: a.Ticket, Err: s.remove(s.callOf(a.Ticket))} },
			queue.Deleted{Ticket: a.Ticket, Err: errNoReply})
	case queue.List:
		s.request(q, func() queue.Event { return queue.Listed{Listing: s.listing(a.Range)} }, func() { s.run(q, a) })
	case queue.ReadSize:
		s.request(q, func() queue.Event { return queue.SizeRead{Override: s.override} }, func() { s.run(q, a) })
	case queue.Approach:
		s.beginApproach(q, a)
	case queue.Unwatch:
		s.unwatches++
		s.subs = slices.DeleteFunc(s.subs, func(space driver.Space) bool { return space == driver.Queue })
		delete(s.watching, driver.Queue)
	case queue.Follow:
		s.after(s.latency(), func() { s.follow(q, a) })
	case queue.Watch:
		s.subs = append(s.subs, a.Space)
		s.watch(q, a.Space)
	case queue.Schedule:
		s.after(a.After, func() { s.answer(q, a.Timeout) })
	case queue.Drop:
		s.queue, s.subs, s.watching, s.follows = nil, nil, nil, nil

	case queue.Wake:
		if c := s.callOf(a.Ticket); a.Err() != nil {
			s.checkRefusal(c)
			s.after(s.upTo(1), c.leave)
		}
	case queue.Granted:
		s.callOf(a.Ticket).granted()
	case queue.Lost:
		s.after(s.upTo(10), func() {
			s.callOf(a.Ticket).holding = false
			s.answer(q, queue.Told(a))
		})
	case queue.Finished:
		if c := s.callOf(a.Ticket); a.PossibleOrphan {
			s.after(stormy, func() { _ = s.remove(c) })
		}
	}
}

func (s *session) place(q *queue.Queue, a queue.Enqueue) {
	apply := func() queue.Event {
		answer := queue.Enqueued{Ticket: a.Ticket}
		if answer.Own, answer.Err = s.enqueue(s.callOf(a.Ticket), a.Claim.Data); answer.Err == nil && a.Claim.WantList {
			answer.Listing = new(s.listing(a.Claim.Range))
		}
		return answer
	}
	silence := func() { s.answer(q, queue.Enqueued{Ticket: a.Ticket, Err: errNoReply}) }
	if s.unlucky(30) { // it arrives after the client has stopped waiting for the answer
		s.after(s.upTo(5), silence)
		s.after(s.upTo(30), func() { apply() })
		return
	}
	s.request(q, apply, silence)
}

func (s *session) follow(q *queue.Queue, a queue.Follow) {
	if q != s.queue {
		return
	}
	c, answer := s.callByID(a.Entry.ID), queue.Followed{Request: a}
	answer.Now, answer.Err = s.read(c)
	switch movedOn := s.cfg.Promoter && c.role.Kind == driver.Permit && !a.Entry.Promoted; {
	case movedOn && (answer.Err != nil || c.stored.Promoted):
		answer.Err = driver.ErrConflict
	case answer.Err == nil && s.follows == nil:
		s.follows = map[*call]bool{c: true}
	case answer.Err == nil:
		s.follows[c] = true
	}
	s.push(func() { s.after(s.latency(), func() { s.answer(q, answer) }) })
}

func (s *session) watch(q *queue.Queue, space driver.Space) {
	unwatches := s.unwatches
	wanted := func() bool { return q == s.queue && (space != driver.Queue || unwatches == s.unwatches) }
	s.after(s.latency(), func() {
		active := !s.unlucky(10)
		if !wanted() {
			return
		}
		if s.watching == nil {
			s.watching = map[driver.Space]bool{}
		}
		s.watching[space] = s.watching[space] || active
		s.push(func() {
			if wanted() {
				if s.step(queue.WatchTried{Space: space, Active: active}); !active {
					s.watch(q, space)
				}
			}
		})
	})
}

// disconnect drops events for a while, and then every watch and follow.
func (s *session) disconnect() {
	if s.deaf {
		return
	}
	s.note("client %d stops hearing events", s.client)
	s.deaf = true
	s.after(s.upTo(50), func() {
		s.deaf, s.watching, s.follows = false, nil, nil
		s.push(func() {
			for _, space := range s.subs {
				s.watch(s.queue, space)
			}
			s.step(queue.Reset{})
			s.checkApproach()
		})
	})
}

// expire ends the session: for the client first, and for the store once its holders know.
func (s *session) expire() {
	s.lost = true
	s.clients[s.client] = &session{world: s.world, client: s.client}
	s.step(queue.SessionLost{Err: errs.ErrLost})
	s.after(10*time.Millisecond+s.upTo(30), func() {
		s.note("the store ends a session of client %d", s.client)
		s.ended = true
		for _, c := range slices.Backward(slices.Clone(s.entries)) { // one step, so no waiter of it can come to the head
			if c.session == s {
				_ = s.remove(c)
			}
		}
	})
}
