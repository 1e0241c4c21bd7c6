package session

import (
	"context"
	"slices"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/queue"
	"github.com/interlock/interlock/internal/lane"
)

// pageSize is [queue.Config.PageSize]. A waiter that is further back wakes when three quarters
// as many are left ahead, which gives it time to watch and list the queue before its turn.
const pageSize = 8

func (r *runner) approach(a queue.Approach) {
	if r.endApproach != nil {
		r.endApproach()
	}
	if a.Ticket == nil {
		return
	}
	ctx, cancel := context.WithCancel(r.s.live)
	r.endApproach = cancel
	r.s.spawn(func() {
		defer cancel()
		blind, err := r.awaitBlockers(ctx, a)
		r.s.m.mu.Lock()
		defer r.s.m.mu.Unlock()
		if ctx.Err() == nil {
			r.step(queue.Approached{Ticket: a.Ticket, Blind: blind, Err: err})
		}
	})
}

// awaitBlockers returns when one of a's blockers has left, or when it cannot learn of that.
func (r *runner) awaitBlockers(ctx context.Context, a queue.Approach) (blind bool, err error) {
	ahead, err := r.ahead(ctx, a)
	blockers := a.Blockers(ahead)
	if err != nil || blockers == nil {
		return true, err
	}

	s, news, left := r.s, make(chan struct{}, 1), false
	subs := make([]*subscription, len(blockers))
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	for i, e := range blockers {
		topic := driver.Topic{Space: driver.Queue, Name: r.topic.Name, Entry: e.ID}
		subs[i] = s.subscribe(topic, func() { signal(news) }, func() { left = true; signal(news) })
		defer subs[i].cancel()
	}
	for !left && ctx.Err() == nil {
		switch {
		case slices.ContainsFunc(subs, func(sub *subscription) bool { return sub.w.pending() }):
		case slices.ContainsFunc(subs, func(sub *subscription) bool { return !sub.w.active }):
			return true, nil
		default: // one may have left before its watch began
			s.unlocked(func() { ahead, err = r.ahead(ctx, a) })
			if err != nil || !containsAll(ahead, blockers) {
				return false, err
			}
		}
		s.unlocked(func() {
			select {
			case <-news:
			case <-ctx.Done():
			}
		})
	}
	return false, nil
}

func (r *runner) ahead(ctx context.Context, a queue.Approach) (entries []driver.Entry, err error) {
	err = r.s.retry(ctx, r.s.lanes, lane.News, func(ctx context.Context, _ driver.Session) (err error) {
		entries, err = r.s.pager.Ahead(ctx, r.topic, a.Own, a.Ahead)
		return err
	})
	return entries, err
}

func containsAll(entries, wanted []driver.Entry) bool {
	return !slices.ContainsFunc(wanted, func(w driver.Entry) bool {
		return !slices.ContainsFunc(entries, func(e driver.Entry) bool { return e.ID == w.ID })
	})
}
