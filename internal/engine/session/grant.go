package session

import (
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/queue"
)

// This file has what a ticket does once it is granted.

func (t *Ticket) granted() {
	t.token = t.state.Entry().Token
	t.releaseRequested = t.releaseRequested || t.runner.s.m.admitting.Err() != nil
	t.countHeld(+1)
	t.auditToken()
	signal(t.wake)
}

func (t *Ticket) countHeld(delta int) {
	s, m := t.runner.s, t.runner.s.m
	if m.held += delta; m.held == 0 && m.admitting.Err() != nil {
		m.announce()
	}
	if t.kind == driver.Party { // it keeps nobody out, so its entry need not outlast a loss
		return
	}
	if s.held += delta; s.held == 0 && s.lost != nil {
		close(s.vacated)
	}
}

// ID is the ID of t's entry.
func (t *Ticket) ID() string { return t.id }

// Token is the fencing token.
func (t *Ticket) Token() int64 { return t.token }

// StopTime is how long a lost hold should keep its entry, so that its work can stop.
func (t *Ticket) StopTime() time.Duration { return t.runner.s.stopTime() }

// Listen replaces t's listener, and reports whether a release was requested before.
// A loss before the call shows only in Err.
func (t *Ticket) Listen(l Listener) (releaseRequested bool) {
	defer t.lock().unlock()
	t.listener, t.reconnected = l, nil // which would keep the acquiring context, and the holds in it
	return t.releaseRequested
}

// Err returns why t was lost, or nil. It reads the clock.
func (t *Ticket) Err() error {
	_, err := t.Entry()
	return err
}

// Entry returns t's entry, and why t was lost if it was.
func (t *Ticket) Entry() (driver.Entry, error) {
	s := t.lock()
	defer s.unlock()
	_ = s.check()
	return t.state.Entry(), t.err()
}

func (t *Ticket) err() error {
	if err := t.state.Err(); t.state.Phase() == queue.Refused {
		return err
	}
	return t.loss(t.state.Err())
}

// loss names the lock in the reason why its hold ended. It needs no mutex.
func (t *Ticket) loss(reason error) error { return errs.Wrap("holding", t.runner.topic.Name, reason) }

// MayPassOn reports whether t could serve another local caller as a new grant would.
func (t *Ticket) MayPassOn() bool {
	s, r := t.lock(), t.runner
	defer s.unlock()
	return s.check() == nil && t.state.Err() == nil && !t.releaseRequested && r.queue.MayGrant(r.conditions())
}

// Downgrade turns a Writer into a Reader in place. The result is as for Release.
func (t *Ticket) Downgrade() (done <-chan struct{}) {
	defer t.lock().unlock()
	t.runner.step(queue.Downgrade{Ticket: t.state})
	return t.receipt()
}

// Release gives up t's place. done is closed when the store has caught up or the
// session is over, and is nil if there is nothing to wait for.
func (t *Ticket) Release() (done <-chan struct{}) {
	defer t.lock().unlock()
	return t.leave()
}

// Missing returns the loss that Release found, if someone else had removed the entry.
func (t *Ticket) Missing() error {
	defer t.lock().unlock()
	if !t.state.Missing() {
		return nil
	}
	return t.loss(errs.ErrEntryRemoved)
}

func (t *Ticket) tellLost() {
	r, s, listener, err := t.runner, t.runner.s, t.listener, t.err()
	if signal(t.wake); listener == nil {
		r.step(queue.Told{Ticket: t.state})
		return
	}
	s.lossNotices.Add(1)
	s.spawn(func() {
		report := listener.Lost(err)
		s.lossNotices.Done()
		r.report(queue.Told{Ticket: t.state})
		report()
	})
}

func (t *Ticket) requestRelease() {
	if t.releaseRequested = true; t.listener != nil {
		t.runner.s.spawn(t.listener.ReleaseRequested)
	}
}
