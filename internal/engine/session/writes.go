package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/queue"
	"github.com/interlock/interlock/internal/lane"
)

// mostWritePause bounds the backoff of writes that others may be waiting for.
const mostWritePause = 400 * time.Millisecond

// write starts one attempt, and reports its answer unless that is nil. It works on the
// session's context, never a caller's. The methods that it calls run without the mutex.
func (t *Ticket) write(again bool, attempt func(*Ticket) queue.Event) {
	s := t.runner.s
	if again && t.retry == nil {
		t.retry = s.m.NewRetry().atMost(mostWritePause)
	} else if !again {
		t.retry = nil
	}
	s.spawn(func() {
		if again {
			t.retry.Pause(s.ctx)
		}
		if answer := attempt(t); answer != nil {
			t.runner.report(answer)
		}
	})
}

func (t *Ticket) place(a queue.Place) queue.Event {
	r, s, class := t.runner, t.runner.s, lane.Other
	if a.Brief {
		class = lane.Brief
	}
	answer := queue.Enqueued{Ticket: a.Ticket}
	var claim *driver.Claim
	answer.Err = s.call(s.ctx, s.lanes, class, func(ctx context.Context, store driver.Session) (err error) {
		if claim = t.askToSend(); claim == nil {
			return nil
		}
		var l queue.Listing
		if answer.Own, l.Entries, err = store.Enqueue(ctx, r.topic, *claim); err != nil || !claim.WantList {
			return err
		}
		if t.kind == driver.Permit {
			if l.Override, err = ReadSize(ctx, store, r.topic.Name); err != nil {
				return nil //nolint:nilerr // the entry is stored, and the queue will list again
			}
		}
		answer.Listing = &l
		return nil
	})
	if claim == nil { // the ticket has left, or the session is over
		return nil
	}
	return answer
}

// askToSend tells the queue that t has its turn on the connection. It returns the claim
// of the [queue.Enqueue] with which the queue answers, or nil if t has left meanwhile.
func (t *Ticket) askToSend() *driver.Claim {
	defer t.lock().unlock()
	t.claim = nil
	t.runner.step(queue.MaySend{Ticket: t.state})
	return t.claim
}

func (t *Ticket) find(own driver.Entry) queue.Event {
	s, answer := t.runner.s, queue.Found{Ticket: t.state}
	answer.Err = s.call(s.ctx, s.lanes, lane.News, func(ctx context.Context, store driver.Session) (err error) {
		answer.Own, err = store.Read(ctx, t.runner.topic, own)
		return err
	})
	return answer
}

func (t *Ticket) rewrite(a queue.Rewrite) queue.Event {
	s, topic, answer := t.runner.s, t.runner.topic, queue.Rewritten{Request: a}
	answer.Err = s.call(s.ctx, s.lanes, lane.News, func(ctx context.Context, store driver.Session) (err error) {
		if a.Downgrade {
			answer.Now, err = s.downgrader.Downgrade(ctx, topic, a.Old, a.Data)
		} else {
			err = store.Rewrite(ctx, topic, a.Old, a.Data)
		}
		if answer.Conflict = errors.Is(err, driver.ErrConflict); answer.Conflict {
			answer.Now, err = store.Read(ctx, topic, a.Old)
		}
		return err
	})
	return answer
}

func (t *Ticket) promote(a queue.Promote) queue.Event {
	s, topic, answer := t.runner.s, t.runner.topic, queue.Promoted{Ticket: a.Ticket}
	answer.Err = s.call(s.ctx, s.lanes, lane.News, func(ctx context.Context, store driver.Session) error {
		override, err := ReadSize(ctx, store, topic.Name)
		switch {
		case err != nil:
			return err
		case override != a.Override:
			return driver.ErrConflict
		}
		answer.Own, err = s.promoter.Promote(ctx, topic, a.Old)
		return err
	})
	return answer
}

func (t *Ticket) remove(a queue.Delete) queue.Event {
	class := lane.Withdraw
	if a.Held {
		class = lane.Release
	}
	return queue.Deleted{Ticket: a.Ticket, Err: t.runner.s.remove(class, t.runner.topic, a.Old, &t.failingSince)}
}

// remove makes one attempt to remove an entry of this session. A session that is renewed
// while that keeps failing would block the lock for good, so it is given up half a TTL
// after failingSince.
func (s *Session) remove(class lane.Class, topic driver.Topic, e driver.Entry, failingSince *time.Time) error {
	err := s.call(s.ctx, s.lanes, class, func(ctx context.Context, store driver.Session) error { return store.Remove(ctx, topic, e) })
	if queue.IsDeleted(err) {
		return err
	}
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	if failingSince.IsZero() || s.suspended {
		*failingSince = time.Now()
	} else if time.Since(*failingSince) > s.ttl/2 {
		s.lose(fmt.Errorf("the session was given up to free %q, whose entry could not be removed: %s", topic.Name, err.Error()))
	}
	return err
}
