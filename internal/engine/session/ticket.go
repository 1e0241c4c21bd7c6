package session

import (
	"context"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/queue"
)

// A Claim asks for a place in a queue.
type Claim struct {
	Name string
	entry.Draft
	// Try has the ticket refused where it would wait for someone.
	Try   bool
	Admit Admission
	// Reconnected is called, while the ticket has no Listener, when the store is back.
	Reconnected func()
}

// A Listener hears what becomes of a granted ticket. Its methods are called on
// goroutines of the session.
type Listener interface {
	// Lost must end the holds and return at once, as the queue's next grant waits for it.
	// What may take longer belongs in report.
	Lost(error) (report func())
	ReleaseRequested()
	Reconnected()
}

// A Ticket is its owner's handle on an entry. The owner must call Release or Withdraw.
type Ticket struct {
	runner      *runner
	id          string
	kind        driver.Kind
	admit       Admission
	reconnected func()
	wake        chan struct{} // signals a change that Await must look at
	token       int64         // set at the grant

	// Guarded by the mutex.
	state            *queue.Ticket
	earlierToken     int64 // of the queue, known before the entry was asked for
	listener         Listener
	releaseRequested bool
	timer            *time.Timer
	stopServing      context.CancelFunc // ends serveMailbox
	settled          chan struct{}      // if anyone waits, closed when the writes have ended

	// These belong to the write that is under way.
	claim        *driver.Claim
	retry        *Retry
	failingSince time.Time // of its removal
}

// Enqueue starts placing an entry.
func (s *Session) Enqueue(c Claim) (*Ticket, error) {
	t := &Ticket{
		id: c.ID, kind: c.Role.Kind, admit: c.Admit, reconnected: c.Reconnected,
		wake: make(chan struct{}, 1), state: queue.NewTicket(c.Draft, c.Try),
	}
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	if err := s.check(); err != nil {
		return nil, err
	}
	if err := context.Cause(s.m.Admitting(c.Admit)); err != nil {
		return nil, err
	}
	t.runner = s.runner(c.Name)
	if err := t.runner.queue.Accepts(c.Role); err != nil {
		return nil, err
	}
	s.tickets[t.id], t.earlierToken = t, s.m.tokens.last(c.Name)
	t.runner.step(queue.Join{Ticket: t.state})
	return t, nil
}

func (s *Session) ticket(state *queue.Ticket) *Ticket { return s.tickets[state.Entry().ID] }

// lock takes the mutex, and returns the session.
func (t *Ticket) lock() *Session {
	t.runner.s.m.mu.Lock()
	return t.runner.s
}

func (s *Session) unlock() { s.m.mu.Unlock() }

// Await returns nil once t is granted, or else why it is not. It calls blocked
// once if t has to wait for others.
func (t *Ticket) Await(ctx context.Context, blocked func()) error {
	for {
		select {
		case <-t.wake:
		case <-ctx.Done():
		}
		if err := errs.Ended(ctx); err != nil {
			return err
		}
		s := t.lock()
		_ = s.check() // fails t if the session ran out during a pause
		phase, err := t.state.Phase(), t.err()
		s.unlock()
		if err != nil || phase == queue.Holding {
			return err
		}
		if blocked != nil {
			defer s.reaper.during()()
			blocked()
			blocked = nil
		}
	}
}

// Left reports whether t's owner is done with it.
func (t *Ticket) Left() bool {
	defer t.lock().unlock()
	return t.state.Phase() == queue.Leaving
}

// Position is [queue.Ticket.Position].
func (t *Ticket) Position() (ahead int, blockers []driver.Entry) {
	defer t.lock().unlock()
	return t.state.Position()
}

// Declare stores in a waiting ticket's entry what its owner holds now.
func (t *Ticket) Declare(holds []entry.HoldRef) {
	t.runner.report(queue.Declare{Ticket: t.state, Holds: holds})
}

// Refuse makes Await return err, unless t is granted.
func (t *Ticket) Refuse(err error) { t.runner.report(queue.Refuse{Ticket: t.state, Err: err}) }

// A Withdrawal is what was known when a wait was given up.
type Withdrawal struct {
	Heard        bool          // the store had answered
	Blocker      *driver.Entry // the head of the queue, if that kept the ticket waiting
	Fault, Grace error         // why the store cannot be reached, and why nothing is granted
	Done         <-chan struct{}
}

// Withdraw is Release for a ticket whose Await failed.
func (t *Ticket) Withdraw() Withdrawal {
	s, r := t.lock(), t.runner
	defer s.unlock()
	w := Withdrawal{Heard: t.state.Heard(), Fault: s.m.fault, Grace: s.m.graceOf(r.topic.Name)}
	if head := r.queue.Head(); head != nil && head.ID != t.id && t.state.Phase() != queue.Holding {
		w.Blocker = head
	}
	w.Done = t.leave()
	return w
}

// Head returns the first entry in the current session's view of a queue, or nil.
func (m *Manager) Head(name string) (*Session, *driver.Entry) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.current; s != nil && s.runners[name] != nil {
		return s, s.runners[name].queue.Head()
	}
	return nil, nil
}

func (t *Ticket) leave() <-chan struct{} {
	if stop(t.timer); t.stopServing != nil {
		t.stopServing()
	}
	if t.state.Phase() == queue.Holding {
		t.countHeld(-1)
	}
	t.runner.step(queue.Leave{Ticket: t.state})
	return t.receipt()
}

// receipt returns a channel that is closed when t's writes have ended, or nil if they have.
func (t *Ticket) receipt() <-chan struct{} {
	if t.settled == nil && t.state.Writing() && !t.runner.s.retired {
		t.settled = make(chan struct{})
	}
	return t.settled
}

func (t *Ticket) settle() {
	if t.settled != nil {
		close(t.settled)
		t.settled = nil
	}
}

func (t *Ticket) finished(possibleOrphan bool) {
	s := t.runner.s
	t.settle()
	if delete(s.tickets, t.id); possibleOrphan {
		s.orphans.fear(t.runner.topic, t.id)
	}
}
