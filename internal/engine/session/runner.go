package session

import (
	"context"
	"fmt"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/queue"
)

// A runner feeds one queue its events and carries out its actions.
type runner struct {
	s       *Session
	topic   driver.Topic
	queue   *queue.Queue
	pending []queue.Action
	running bool // step is working through pending
	subs    map[driver.Space]*subscription
	timers  [queue.Timers]*time.Timer

	endApproach context.CancelFunc // nil before the first
}

func (s *Session) runner(name string) *runner {
	r := s.runners[name]
	if r == nil {
		cfg := queue.Config{Follower: s.follower != nil, Promoter: s.promoter != nil, Downgrader: s.downgrader != nil, SafetyCheck: s.safetyCheck()}
		if s.pager != nil {
			cfg.PageSize = pageSize
		}
		r = &runner{s: s, topic: driver.Topic{Space: driver.Queue, Name: name}, queue: queue.New(cfg)}
		r.pending, s.runners[name] = make([]queue.Action, 0, 4), r
	}
	return r
}

func (s *Session) broadcast(e queue.Event) {
	for _, r := range s.runners {
		r.step(e)
	}
}

func (r *runner) conditions() queue.Conditions {
	return queue.Conditions{Now: time.Now(), Grace: r.s.m.graceOf(r.topic.Name), Suspended: r.s.suspended}
}

// step applies an event, and starts the actions in the order in which they were asked for.
func (r *runner) step(e queue.Event) {
	if r.pending = r.queue.Step(r.conditions(), e, r.pending); r.running {
		return
	}
	r.running = true
	for i := 0; i < len(r.pending); i++ { //nolint:intrange // an action may add more
		r.run(r.pending[i])
	}
	clear(r.pending)
	r.pending, r.running = r.pending[:0], false
}

// report is step for a caller without the mutex.
func (r *runner) report(e queue.Event) {
	r.s.m.mu.Lock()
	defer r.s.m.mu.Unlock()
	r.step(e)
}

func (r *runner) run(action queue.Action) {
	s := r.s
	switch a := action.(type) {
	case queue.Place:
		s.ticket(a.Ticket).write(false, func(t *Ticket) queue.Event { return t.place(a) })
	case queue.Enqueue:
		s.ticket(a.Ticket).claim = &a.Claim // for askToSend, whose caller sends it
	case queue.Find:
		own := a.Entry()
		s.ticket(a.Ticket).write(a.Again, func(t *Ticket) queue.Event { return t.find(own) })
	case queue.Rewrite:
		s.ticket(a.Ticket).write(a.Again, func(t *Ticket) queue.Event { return t.rewrite(a) })
	case queue.Promote:
		s.ticket(a.Ticket).write(a.Again, func(t *Ticket) queue.Event { return t.promote(a) })
	case queue.Delete:
		s.ticket(a.Ticket).write(a.Again, func(t *Ticket) queue.Event { return t.remove(a) })

	case queue.List:
		s.spawn(func() { r.report(r.list(a)) })
	case queue.ReadSize:
		s.spawn(func() { r.report(r.readSize()) })
	case queue.Approach:
		r.approach(a)
	case queue.Unwatch:
		r.subs[driver.Queue].cancel()
		delete(r.subs, driver.Queue)
	case queue.Follow:
		s.spawn(func() { r.follow(a) })
	case queue.Watch:
		r.watch(a.Space)
	case queue.ServeMailbox:
		s.ticket(a.Ticket).serveMailbox()
	case queue.Schedule:
		r.schedule(a)
	case queue.Drop:
		r.drop(a.Unfollow)

	case queue.Wake:
		signal(s.ticket(a.Ticket).wake)
	case queue.Granted:
		s.ticket(a.Ticket).granted()
	case queue.Lost:
		s.ticket(a.Ticket).tellLost()
	case queue.ReleaseRequested:
		if t := s.ticket(a.Ticket); t != nil { // a mailbox may be read after its leader has gone
			t.requestRelease()
		}
	case queue.Settled:
		s.ticket(a.Ticket).settle()
	case queue.Finished:
		s.ticket(a.Ticket).finished(a.PossibleOrphan)
	default:
		panic(fmt.Sprintf("interlock: unknown action %T", a))
	}
}

func (r *runner) schedule(a queue.Schedule) {
	timer := &r.timers[a.Timer]
	if a.Ticket != nil {
		timer = &r.s.ticket(a.Ticket).timer
	}
	stop(*timer)
	*timer = r.s.after(a.After, func() { r.step(a.Timeout) })
}

func (r *runner) stopTimers() {
	for _, timer := range r.timers {
		stop(timer)
	}
}

func (r *runner) drop(unfollow bool) {
	s := r.s
	r.stopTimers()
	for _, sub := range r.subs {
		sub.cancel()
	}
	if delete(s.runners, r.topic.Name); !unfollow {
		return
	}
	s.spawn(func() {
		s.follower.Unfollow(r.topic)
		s.m.mu.Lock()
		defer s.m.mu.Unlock()
		if next := s.runners[r.topic.Name]; next != nil {
			next.step(queue.Unfollowed{})
		}
	})
}
