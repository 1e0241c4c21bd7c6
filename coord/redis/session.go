package redis

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/interlock/interlock/internal/batch"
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
	accept driver.Accept
	login  driver.Credentials

	// These are apart, so that no release waits behind acquires.
	claims   *batch.Sender[*claim]
	removals *batch.Sender[*removal]

	mu      sync.Mutex
	attempt *attempt // the link in use, or the next try at one
}

var (
	_ interface {
		driver.Pager
		driver.Reaper
		driver.Inventory
	} = (*session)(nil)

	errSilent = errors.New("redis: the server has stopped answering")

	errLentFailover = driver.MayGrantTwice("redis: a lent failover client asks only one Sentinel, which may be cut off with an old primary",
		"name the Sentinels in Config.URL, as in redis://s1:26379,s2:26379,s3:26379?master=NAME")
)

func (st *store) Connect(ctx context.Context, cfg driver.SessionConfig) (driver.Session, error) {
	if st.topology == failoverDialer && !cfg.Accept.TwoHolders {
		return nil, errLentFailover
	}
	s := &session{
		scope: newScope(context.Background()), store: st, ttl: cfg.TTL, events: cfg.Events, accept: cfg.Accept, login: cfg.Credentials,
		id: driver.NewSessionID(cfg.TTL),
	}
	s.finder.session = s
	s.claims, s.removals = batch.NewSender(writeLimits, s.sendClaims), batch.NewSender(writeLimits, s.sendRemovals)
	started := time.Now()
	l, err := s.connect(ctx, s.ttl)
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

func (s *session) TTL() time.Duration { return s.ttl }

func (s *session) Close() { s.close() }

func (s *session) Renew(ctx context.Context) (time.Time, error) {
	l, err := s.link(ctx)
	if err != nil {
		return time.Time{}, err
	}
	sent, replies := time.Now(), l.replies.Load()
	_, err = s.runOn(ctx, l, "renew", s.ttl.Microseconds())
	unanswered := errors.Is(err, context.DeadlineExceeded) && l.replies.Load() == replies
	if unanswered || l.listener.probe() > s.ttl/4 {
		l.cancel(errSilent)
	}
	if err == nil && s.store.topology == sentinel && !s.accept.TwoHolders {
		return s.finder.vouchedSince(l.addr, sent)
	}
	return sent, err
}

// End takes several steps for a large session, which is over with the first.
// Should it stop short, other clients remove the rest.
func (s *session) End(ctx context.Context) error {
	for {
		if more, err := s.run(ctx, "finish"); err != nil || len(more) == 0 {
			return err
		}
	}
}

// Reap also looks for the entries that are watched singly. A client of the first
// release may have expired them, and does not announce that on their channels.
func (s *session) Reap(ctx context.Context) (time.Duration, error) {
	l, err := s.link(ctx)
	if err != nil {
		return 0, err
	}
	for watched := l.watched.all(); ; {
		asked := watched[:min(len(watched), perPage)]
		watched = watched[len(asked):]
		var args []any
		for _, t := range asked {
			args = append(args, escape(t.Name), t.Entry)
		}
		reply, err := s.runOn(ctx, l, "reap", args...)
		if err != nil || len(reply) == 0 {
			return 0, cmp.Or(err, errMalformed)
		}
		for i, t := range asked {
			if slices.Contains(reply[1:], strconv.Itoa(i)) {
				s.events.Changed(t)
			}
		}
		switch next := reply[0]; {
		case next == "0" || len(watched) > 0:
		case next == "":
			return s.ttl, nil
		default:
			return time.Duration(micros(next)) * time.Microsecond, nil
		}
	}
}
