package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock/interlock/internal/driver"
)

// A session is a deadline in the store, and one link after another.
type session struct {
	*scope
	store  *store
	finder finder
	id     string
	ttl    time.Duration
	events driver.Events
	logger *slog.Logger

	mu      sync.Mutex
	attempt *attempt           // the link in use, or the next try at one
	claimed map[claim]struct{} // own entries that may exist
}

// A claim is an entry's escaped name and its ID.
type claim struct{ name, id string }

var (
	_ driver.Reaper = (*session)(nil)

	errSilent = errors.New("redis: the server has stopped answering")
)

func (st *store) Connect(ctx context.Context, cfg driver.SessionConfig) (driver.Session, error) {
	s := &session{
		scope: newScope(context.Background()), store: st, id: rand.Text(),
		ttl: cfg.TTL, events: cfg.Events, logger: cfg.Logger, claimed: map[claim]struct{}{},
	}
	s.finder = finder{store: st, scope: s.scope, informants: map[string]*goredis.Client{}}
	started := time.Now()
	l, err := s.connect(ctx, s.create)
	if err != nil {
		s.close()
		return nil, err
	}
	st.proven.Store(true)
	s.attempt = &attempt{done: make(chan struct{}), link: l}
	close(s.attempt.done)
	took := time.Since(started)
	s.running.Go(func() { s.keepLinked(l, took) })
	return s, nil
}

func (s *session) create(ctx context.Context, l *link) error {
	if _, err := s.runOn(ctx, l, nil, "attach", s.ttl.Microseconds()); err != nil {
		return err
	}
	s.checkEviction(ctx, l)
	return nil
}

// checkEviction lets the volatile policies pass, because no key has an expiry.
func (s *session) checkEviction(ctx context.Context, l *link) {
	reply, err := l.do(ctx, "info", "memory")
	if err != nil {
		s.logger.WarnContext(ctx, "interlock: cannot read Redis's eviction policy; make sure that maxmemory-policy is noeviction", "error", err)
		return
	}
	info, _ := reply.Text()
	if policy := infoField(info, "maxmemory_policy"); policy != "noeviction" && !strings.HasPrefix(policy, "volatile-") {
		s.logger.WarnContext(ctx, "interlock: Redis's eviction policy can drop locks; set maxmemory-policy to noeviction", "policy", policy)
	}
}

func (s *session) TTL() time.Duration { return s.ttl }

func (s *session) Close() { s.close() }

func (s *session) Renew(ctx context.Context) (time.Time, error) {
	l, err := s.link(ctx)
	if err != nil {
		return time.Time{}, err
	}
	sent, replies := time.Now(), l.replies.Load()
	_, err = s.runOn(ctx, l, nil, "renew", s.ttl.Microseconds())
	unanswered := errors.Is(err, context.DeadlineExceeded) && l.replies.Load() == replies
	if unanswered || l.listener.probe() > s.ttl/4 {
		l.cancel(errSilent)
	}
	return sent, err
}

func (s *session) End(ctx context.Context) error {
	_, err := s.run(ctx, "finish")
	return err
}

func (s *session) Reap(ctx context.Context) (time.Duration, error) {
	reply, err := s.run(ctx, "reap")
	if err != nil || len(reply) == 0 {
		return s.ttl, err
	}
	micros, err := strconv.ParseInt(reply[0], 10, 64)
	return time.Duration(micros+1) * time.Microsecond, err
}

func (s *session) Watch(ctx context.Context, t driver.Topic) error {
	l, err := s.link(ctx)
	if err != nil {
		return err
	}
	return l.listener.subscribe(ctx, s.store.layout.channel(t))
}

func (s *session) Unwatch(t driver.Topic) {
	s.mu.Lock()
	l := s.attempt.link
	s.mu.Unlock()
	if l != nil {
		l.listener.change(s.store.layout.channel(t), false)
	}
}

// deliver turns the script's messages into events.
func (s *session) deliver(m *goredis.Message) {
	kind, rest, _ := strings.Cut(m.Payload, " ")
	t, ok := s.store.layout.topic(m.Channel)
	switch {
	case !ok && kind == "expired":
		s.events.Expired()
	case !ok:
	case kind == "removed":
		ids := strings.Fields(rest)
		s.disclaim(escape(t.Name), ids...)
		s.events.Removed(t, ids...)
	case kind == "doubt":
		s.events.Doubt(t, rest)
	case kind == "changed":
		s.events.Changed(t)
	}
}

func (s *session) disclaim(name string, ids ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range ids {
		delete(s.claimed, claim{name, id})
	}
}
