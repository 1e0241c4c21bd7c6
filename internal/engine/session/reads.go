package session

import (
	"context"
	"fmt"
	"strconv"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/queue"
	"github.com/interlock/interlock/internal/lane"
)

// list runs without the mutex.
func (r *runner) list(a queue.List) (answer queue.Listed) {
	s := r.s
	list := s.store.List
	if s.follower != nil {
		list = s.follower.Relist
	} else if a.Range != (driver.Range{}) {
		list = func(ctx context.Context, t driver.Topic, _ driver.Kind) ([]driver.Entry, error) {
			return s.pager.Page(ctx, t, a.Range)
		}
	}
	answer.Err = s.retry(s.live, s.lanes, lane.News, func(ctx context.Context, store driver.Session) (err error) {
		if answer.Entries, err = list(ctx, r.topic, a.Kind); err == nil && a.Kind == driver.Permit {
			answer.Override, err = ReadSize(ctx, store, r.topic.Name)
		}
		return err
	})
	return answer
}

// readSize runs without the mutex.
func (r *runner) readSize() (answer queue.SizeRead) {
	answer.Err = r.s.retry(r.s.live, r.s.lanes, lane.News, func(ctx context.Context, store driver.Session) (err error) {
		answer.Override, err = ReadSize(ctx, store, r.topic.Name)
		return err
	})
	return answer
}

// ReadSize returns a semaphore's stored size, or 0.
func ReadSize(ctx context.Context, store driver.Session, name string) (int, error) {
	record, err := store.Get(ctx, driver.Topic{Space: driver.Sizes, Name: name})
	if err != nil || len(record.Data) == 0 {
		return 0, err
	}
	size, err := strconv.Atoi(string(record.Data))
	if err != nil || size < 1 {
		return 0, fmt.Errorf("%w: the stored size %.20q is not a positive number", errs.ErrMismatch, record.Data)
	}
	return size, nil
}

// follow runs without the mutex.
func (r *runner) follow(a queue.Follow) {
	s, answer := r.s, queue.Followed{Request: a}
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	answer.Err = s.arm(r.topic, func(ctx context.Context) (err error) {
		answer.Now, err = s.follower.Follow(ctx, r.topic, a.Entry)
		return err
	}, func() bool {
		r.step(queue.Relist{})
		return r.queue.Awaits(a)
	})
	r.step(answer)
}

func (r *runner) watch(space driver.Space) {
	var sub *subscription
	var changed func()
	if space == driver.Sizes {
		changed = func() { r.step(queue.Relist{}) }
	}
	tried := func() {
		answer := queue.WatchTried{Space: space, Active: sub.w.active, Err: sub.w.err}
		if answer.Err != nil {
			delete(r.subs, space)
			sub.cancel()
		}
		r.step(answer)
	}
	if sub = r.s.subscribe(driver.Topic{Space: space, Name: r.topic.Name}, tried, changed); r.subs == nil {
		r.subs = map[driver.Space]*subscription{}
	}
	if r.subs[space] = sub; !sub.w.pending() { // an observer was watching already
		tried()
	}
}

// serveMailbox reports and answers the requests to a leader until it leaves.
func (t *Ticket) serveMailbox() {
	s, mailbox := t.runner.s, entry.MailboxOf(t.runner.topic.Name)
	var ctx context.Context
	ctx, t.stopServing = context.WithCancel(s.live)
	s.spawn(func() {
		w := s.m.Watch(mailbox)
		defer w.Stop()
		for w.Next(ctx) == nil { // a leader that cannot listen is removed, as one that does not answer
			_ = s.retry(ctx, s.lanes, lane.News, func(ctx context.Context, store driver.Session) error {
				letter, err := store.Get(ctx, mailbox)
				request := entry.RequestIn(letter, t.id)
				if err != nil || request == entry.NoRequest {
					return err
				}
				t.runner.report(queue.Asked{Ticket: t.state, Request: request})
				return store.Swap(ctx, mailbox, driver.Swap{Old: letter.Stamp})
			})
		}
	})
}
