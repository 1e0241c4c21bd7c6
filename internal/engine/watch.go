package engine

import (
	"context"
	"time"

	"github.com/interlock/interlock/internal/driver"
)

// safetyCheck is how often an idle wait reads the store in case an event went missing.
func (s *session) safetyCheck() time.Duration { return max(s.ttl, 5*time.Second) }

// A watch shares the driver's watch of one topic among its subscribers. c.mu guards it.
type watch struct {
	s       *session
	topic   driver.Topic
	subs    map[*subscription]struct{}
	active  bool  // the driver reports changes
	err     error // why it never will
	syncing bool
}

// A subscription's callbacks run under c.mu.
type subscription struct {
	w         *watch
	onSettled func() // the watch became active or failed; reads from before may be outdated
	onChange  func() // may be nil
}

// subscribe starts watching topic. c.mu is held.
func (s *session) subscribe(topic driver.Topic, onSettled, onChange func()) *subscription {
	w := s.watches[topic]
	if w == nil {
		w = &watch{s: s, topic: topic, subs: map[*subscription]struct{}{}}
		s.watches[topic] = w
	}
	sub := &subscription{w, onSettled, onChange}
	w.subs[sub], w.err = struct{}{}, nil
	w.sync()
	return sub
}

func (sub *subscription) cancel() {
	if sub != nil {
		delete(sub.w.subs, sub)
		sub.w.sync()
	}
}

func (w *watch) changed() {
	if w == nil {
		return
	}
	for sub := range w.subs {
		if sub.onChange != nil {
			sub.onChange()
		}
	}
}

func (w *watch) settled() bool { return len(w.subs) > 0 && (w.active || w.err != nil) }

// sync brings the driver in line with the subscribers, one call at a time.
func (w *watch) sync() {
	if w.syncing || w.settled() || w.s.lost != nil {
		return
	}
	w.syncing = true
	w.s.spawn(func() {
		s := w.s
		s.c.mu.Lock()
		defer s.c.mu.Unlock()
		for !w.settled() && s.lost == nil {
			if len(w.subs) > 0 {
				w.start()
				continue
			}
			w.active = false
			s.unlocked(func() { s.store.Unwatch(w.topic) })
			if len(w.subs) == 0 {
				delete(s.watches, w.topic)
				break
			}
		}
		w.syncing = false
	})
}

func (w *watch) start() {
	s, resets := w.s, w.s.resets
	var err error
	s.unlocked(func() {
		err = s.retry(s.live, func(ctx context.Context) error { return s.store.Watch(ctx, w.topic) })
	})
	if s.lost != nil || resets != s.resets {
		return
	}
	w.active, w.err = err == nil, err
	for sub := range w.subs {
		sub.onSettled()
	}
}

// unlocked runs fn with c.mu, which is held, released.
func (s *session) unlocked(fn func()) {
	s.c.mu.Unlock()
	defer s.c.mu.Lock()
	fn()
}

// A Watcher tells one goroutine when to read some topics again, on whichever
// session is current.
type Watcher struct {
	c      *Client
	topics []driver.Topic
	wake   chan struct{}
	s      *session
	subs   []*subscription
}

func (t Target) watcher(spaces ...driver.Space) *Watcher {
	w := &Watcher{c: t.Client, wake: make(chan struct{}, 1)}
	for _, space := range spaces {
		w.topics = append(w.topics, t.topic(space))
	}
	return w
}

// Next returns nil when the topics should be read: at first as soon as they are
// watched, and then whenever they may have changed since Next last returned.
func (w *Watcher) Next(ctx context.Context) error {
	for start := time.Now(); ; {
		s, err := w.c.session(ctx)
		if err != nil {
			return err
		}
		if s != w.s {
			w.moveTo(s)
		}
		done := s.reaper.during()
		select {
		case <-w.wake:
		case <-time.After(s.safetyCheck()):
		case <-s.live.Done():
		case <-ctx.Done():
		}
		done()
		active, err := w.state()
		switch {
		case err != nil:
			return err
		case ctx.Err() != nil && !active:
			return w.c.unanswered(ctx, start)
		case ctx.Err() == nil && active && s.live.Err() == nil:
			return nil
		}
	}
}

func (w *Watcher) moveTo(s *session) {
	w.Stop()
	w.c.mu.Lock()
	defer w.c.mu.Unlock()
	wake := func() { signal(w.wake) }
	for _, topic := range w.topics {
		w.subs = append(w.subs, s.subscribe(topic, wake, wake))
	}
	w.s = s
	wake()
}

func (w *Watcher) state() (active bool, err error) {
	w.c.mu.Lock()
	defer w.c.mu.Unlock()
	for _, sub := range w.subs {
		if !sub.w.active {
			return false, sub.w.err
		}
	}
	return true, nil
}

// Stop ends the watch.
func (w *Watcher) Stop() {
	w.c.mu.Lock()
	defer w.c.mu.Unlock()
	for _, sub := range w.subs {
		sub.cancel()
	}
	w.s, w.subs = nil, nil
}
