package session

import (
	"context"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/errs"
)

// Occupy waits until a granted ticket holds a lease too, if the store is a [driver.Lessor].
// It fails as Await does. The ticket must have no Listener yet.
func (t *Ticket) Occupy(ctx context.Context, lease string) error {
	s := t.runner.s
	lessor, ok := driver.As[driver.Lessor](s.store)
	if !ok {
		return nil
	}
	admission := s.m.Admitting(t.admit)
	waiting, cancel := s.bind(ctx)
	defer cancel()
	defer context.AfterFunc(admission, cancel)()
	t.Listen(onLoss(cancel))
	defer t.Listen(nil)

	e, err := t.Entry()
	if err == nil && s.calls.TryAcquire(1) { // it takes no lane, as it may wait for days
		err = lessor.Occupy(waiting, t.runner.topic, e, lease)
		s.calls.Release(1)
	}
	switch lost := t.Err(); {
	case ctx.Err() != nil:
		return errs.Ended(ctx)
	case admission.Err() != nil:
		return context.Cause(admission)
	case lost != nil:
		return lost
	}
	return err
}

// onLoss is a Listener that hears of nothing else.
type onLoss func()

func (f onLoss) Lost(error) (report func()) {
	f()
	return func() {}
}

func (onLoss) ReleaseRequested() {}
func (onLoss) Reconnected()      {}
