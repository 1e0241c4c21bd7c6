package redis

import (
	"context"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

// A listener is a link's pub/sub connection. Changes of subscription go out in
// rounds, each closed by a ping whose answer confirms the round.
type listener struct {
	link *link
	wake chan struct{}

	mu   sync.Mutex
	next *round   // not yet sent, or nil
	sent []*round // oldest first
}

type round struct {
	changes   map[string]bool // by channel: whether to be subscribed
	started   time.Time
	confirmed chan struct{}
}

func newListener(l *link, client *goredis.Client, deliver func(*goredis.Message)) *listener {
	ln := &listener{link: l, wake: make(chan struct{}, 1)}
	pubsub := client.Subscribe(l.ctx)
	l.clients = append(l.clients, pubsub)
	l.running.Go(func() {
		// The first write connects, and is the only one to learn why that failed.
		if ln.write(pubsub) {
			l.running.Go(func() { l.drop(ln.read(pubsub, deliver)) })
			for ln.write(pubsub) {
			}
		}
	})
	return ln
}

// subscribe returns once the server will pass on the channel's messages.
func (ln *listener) subscribe(ctx context.Context, channel string) error {
	select {
	case <-ln.change(channel, true):
		return nil
	case <-ln.link.ctx.Done():
		return context.Cause(ln.link.ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (ln *listener) change(channel string, subscribed bool) (confirmed <-chan struct{}) {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	r := ln.nextRound()
	r.changes[channel] = subscribed
	return r.confirmed
}

// probe returns for how long the server has owed an answer. If it owes none,
// probe sends a ping for a later call to judge.
func (ln *listener) probe() time.Duration {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	if len(ln.sent) > 0 {
		return time.Since(ln.sent[0].started)
	}
	return time.Since(ln.nextRound().started)
}

func (ln *listener) nextRound() *round {
	if ln.next == nil {
		ln.next = &round{changes: map[string]bool{}, started: time.Now(), confirmed: make(chan struct{})}
		ln.wake <- struct{}{} // has room: the last round was taken after its signal
	}
	return ln.next
}

// write sends the next round, and reports whether the link lasts.
func (ln *listener) write(pubsub *goredis.PubSub) bool {
	select {
	case <-ln.link.ctx.Done():
		return false
	case <-ln.wake:
	}
	ln.mu.Lock()
	r := ln.next
	ln.next, ln.sent = nil, append(ln.sent, r)
	ln.mu.Unlock()
	err := r.send(ln.link.ctx, pubsub)
	if err != nil {
		ln.link.drop(err)
	}
	return err == nil
}

func (r *round) send(ctx context.Context, pubsub *goredis.PubSub) error {
	var join, leave []string
	for channel, subscribed := range r.changes {
		if subscribed {
			join = append(join, channel)
		} else {
			leave = append(leave, channel)
		}
	}
	if len(join) > 0 {
		if err := pubsub.Subscribe(ctx, join...); err != nil {
			return err
		}
	}
	if len(leave) > 0 {
		if err := pubsub.Unsubscribe(ctx, leave...); err != nil {
			return err
		}
	}
	return pubsub.Ping(ctx)
}

func (ln *listener) read(pubsub *goredis.PubSub, deliver func(*goredis.Message)) error {
	for {
		received, err := pubsub.Receive(ln.link.ctx)
		if err != nil {
			return err
		}
		switch m := received.(type) {
		case *goredis.Message:
			deliver(m)
		case *goredis.Pong:
			ln.confirmOldest()
		}
	}
}

func (ln *listener) confirmOldest() {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	if len(ln.sent) > 0 {
		close(ln.sent[0].confirmed)
		ln.sent = ln.sent[1:]
	}
}
