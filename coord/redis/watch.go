package redis

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock/interlock/internal/driver"
)

func (s *session) Watch(ctx context.Context, t driver.Topic) error {
	l, err := s.link(ctx)
	if err != nil {
		return err
	}
	l.watched.put(t, true)
	return l.listener.subscribe(ctx, s.store.layout.channel(t))
}

func (s *session) Unwatch(t driver.Topic) {
	s.mu.Lock()
	l := s.attempt.link
	s.mu.Unlock()
	if l != nil {
		l.watched.put(t, false)
		l.listener.change(s.store.layout.channel(t), false)
	}
}

// deliver turns the script's messages into events.
func (s *session) deliver(l *link, m *goredis.Message) {
	kind, rest, _ := strings.Cut(m.Payload, " ")
	t, ok := s.store.layout.topic(m.Channel)
	switch {
	case !ok && kind == "expired":
		s.events.Expired()
	case !ok:
	case kind == "expiry":
		s.store.witness.Pushed(s.events, micros(rest))
	case kind == "removed" && l.migrating.Load():
		s.events.Doubt(t, "")
	case kind == "removed":
		s.events.Removed(t, strings.Fields(rest)...)
	case kind == "doubt" && l.migrating.Load():
		s.events.Doubt(t, rest)
	case kind == "doubt":
		s.events.Rewritten(t, rest)
	case kind == "changed":
		s.events.Changed(t)
	}
}

// An entrySet holds topics of single entries, and ignores others. The zero value is ready.
type entrySet struct {
	mu     sync.Mutex
	topics map[driver.Topic]struct{}
}

func (set *entrySet) put(t driver.Topic, present bool) {
	if t.Entry == "" {
		return
	}
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.topics == nil {
		set.topics = map[driver.Topic]struct{}{}
	}
	if present {
		set.topics[t] = struct{}{}
	} else {
		delete(set.topics, t)
	}
}

func (set *entrySet) all() []driver.Topic {
	set.mu.Lock()
	defer set.mu.Unlock()
	return slices.Collect(maps.Keys(set.topics))
}
