package engine_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/interlock/interlock/barrier"
	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/engine/hold"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/faketime"
	"github.com/interlock/interlock/mutex"
)

// These tests script what a real store does too rarely to be caught at it.

var errNoReply = errors.New("no reply")

// A script is a memory store that fails as its fields say.
type script struct {
	driver.Store
	quietExpiry  bool          // Events.Expired is never called
	refuseWatch  bool          // Watch fails for good
	expireAtOnce bool          // Enqueue says that the session has expired
	holdEnqueue  bool          // a first Enqueue stays in the network, until late is called
	failRemove   bool          // the first Remove begins an outage without end
	sameToken    bool          // every entry gets the token 7
	renewalTime  time.Duration // how long Renew takes
	connectTime  time.Duration // likewise
	listTime     time.Duration // likewise

	late     func()
	down     atomic.Bool
	sessions atomic.Int64
	latest   atomic.Pointer[scripted]
}

type scripted struct {
	driver.Session
	script *script
}

type quiet struct{ driver.Events }

func (quiet) Expired() {}

func (s *script) Connect(ctx context.Context, cfg driver.SessionConfig) (driver.Session, error) {
	if s.down.Load() {
		return nil, errNoReply
	}
	if s.quietExpiry {
		cfg.Events = quiet{cfg.Events}
	}
	s.sessions.Add(1)
	session, err := s.Store.Connect(ctx, cfg)
	time.Sleep(s.connectTime)
	s.latest.Store(&scripted{session, s})
	return s.latest.Load(), err
}

func (s *scripted) Renew(ctx context.Context) (time.Time, error) {
	if s.script.down.Load() {
		return time.Time{}, errNoReply
	}
	since, err := s.Session.Renew(ctx)
	select {
	case <-time.After(s.script.renewalTime):
		return since, err
	case <-ctx.Done():
		return since, ctx.Err()
	}
}

func (s *scripted) Watch(ctx context.Context, t driver.Topic) error {
	if s.script.refuseWatch {
		return driver.Permanent(errors.New("no right to subscribe"))
	}
	return s.Session.Watch(ctx, t)
}

func (s *scripted) Enqueue(ctx context.Context, t driver.Topic, c driver.Claim) (driver.Entry, []driver.Entry, error) {
	switch {
	case s.script.expireAtOnce:
		return driver.Entry{}, nil, driver.ErrExpired
	case s.script.holdEnqueue && s.script.late == nil:
		s.script.late = func() { _, _, _ = s.Session.Enqueue(ctx, t, c) }
		return driver.Entry{}, nil, errNoReply
	}
	own, listing, err := s.Session.Enqueue(ctx, t, c)
	if s.script.sameToken {
		own.Token = 7
	}
	return own, listing, err
}

func (s *scripted) List(ctx context.Context, t driver.Topic, k driver.Kind) ([]driver.Entry, error) {
	if s.script.down.Load() {
		return nil, errNoReply
	}
	time.Sleep(s.script.listTime)
	return s.Session.List(ctx, t, k)
}

func (s *scripted) Remove(ctx context.Context, t driver.Topic, e driver.Entry) error {
	if s.script.failRemove {
		s.script.down.Store(true)
		return errNoReply
	}
	return s.Session.Remove(ctx, t, e)
}

// play runs test on fake time, with a client on s and a healthy rival.
func play(t *testing.T, s *script, test func(t *testing.T, c, rival *coord.Client), opts ...coord.Option) {
	faketime.Test(t, func(t *testing.T) {
		url := "mem://" + driver.Label{}.NewID()
		var err error
		s.Store, err = driver.Open(url)
		expect.OK(t, err)
		c, err := engine.Open(t.Context(), s, opts...)
		expect.OK(t, err)
		defer c.Sessions().Close()
		rival, err := coord.Open(t.Context(), url)
		expect.OK(t, err)
		defer rival.Close()
		test(t, (*coord.Client)(c), rival)
	})
}

func lock(t *testing.T, c *coord.Client) *coord.Hold {
	t.Helper()
	h, err := coord.MaxWait(mutex.New(c, "x"), time.Minute).Lock(t.Context())
	expect.OK(t, err)
	return h
}

func wantLost(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, coord.ErrLost) || !strings.Contains(err.Error(), `"/x"`) {
		t.Errorf("got %v, want ErrLost that names the lock", err)
	}
}

func TestReleaseReportsAnUnannouncedExpiry(t *testing.T) {
	s := &script{quietExpiry: true}
	play(t, s, func(t *testing.T, c, rival *coord.Client) {
		h := lock(t, c)
		expect.OK(t, s.latest.Load().End(t.Context()))
		lock(t, rival)
		wantLost(t, h.Release())
	})
}

func TestHoldThatCannotBeWatchedEnds(t *testing.T) {
	play(t, &script{refuseWatch: true}, func(t *testing.T, c, rival *coord.Client) {
		h := lock(t, c)
		time.Sleep(time.Second)
		wantLost(t, h.Release())

		lock(t, rival)
		for range 2 {
			if _, err := coord.MaxWait(mutex.New(c, "x"), time.Minute).Lock(t.Context()); !driver.IsPermanent(err) {
				t.Errorf("a waiter got %v, want the refusal", err)
			}
		}
	})
}

func TestShortLivedSessionsAreReplacedWithBackoff(t *testing.T) {
	s := &script{expireAtOnce: true}
	play(t, s, func(t *testing.T, c, _ *coord.Client) {
		_, err := coord.MaxWait(mutex.New(c, "x"), time.Second).Lock(t.Context())
		if n := s.sessions.Load(); !errors.Is(err, context.DeadlineExceeded) || n > 20 {
			t.Errorf("%d sessions in a second; Lock: %v", n, err)
		}
	})
}

func TestLateEnqueueDoesNotReviveABrokenHold(t *testing.T) {
	s := &script{holdEnqueue: true}
	play(t, s, func(t *testing.T, c, rival *coord.Client) {
		h := lock(t, c)
		expect.OK(t, rival.Break(t.Context(), "x"))
		lock(t, rival)
		s.late()
		time.Sleep(time.Second)
		wantLost(t, h.Err())
	})
}

func TestUnansweredEnqueueIsNotRepeatedUnderItsID(t *testing.T) {
	s := &script{holdEnqueue: true}
	play(t, s, func(t *testing.T, c, _ *coord.Client) {
		lock(t, c)
		synctest.Wait() // for the removal of the first ID
		s.late()
		if entries, err := c.Inspect(t.Context(), "x"); len(entries) != 2 {
			t.Errorf("got %+v, %v; want the late entry beside the holder's", entries, err)
		}
	})
}

func TestLateEnqueueLeavesNoOrphan(t *testing.T) {
	s := &script{holdEnqueue: true}
	play(t, s, func(t *testing.T, c, rival *coord.Client) {
		expect.OK(t, lock(t, c).Release())
		time.Sleep(20 * time.Second)
		s.late()
		lock(t, rival)
	})
}

func TestSlowRenewalsKeepTheSession(t *testing.T) {
	play(t, &script{renewalTime: 3 * time.Second}, func(t *testing.T, c, _ *coord.Client) {
		h := lock(t, c)
		time.Sleep(time.Hour)
		expect.OK(t, h.Err())
	})
}

func TestASlowStartIsRenewedAtOnce(t *testing.T) {
	play(t, &script{connectTime: 750 * time.Millisecond}, func(t *testing.T, c, _ *coord.Client) {
		h := lock(t, c)
		time.Sleep(time.Minute)
		expect.OK(t, h.Err())
	}, coord.WithSessionTTL(time.Second))
}

func TestLeaveOutlastsNoSession(t *testing.T) {
	play(t, &script{failRemove: true}, func(t *testing.T, c, _ *coord.Client) {
		m, err := barrier.NewDouble(c, "d", 1).Enter(t.Context())
		expect.OK(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		expect.OK(t, m.Leave(ctx))
		expect.OK(t, ctx.Err())
	})
}

func TestLeaveKeepsADeadlineUnderTheMembersContext(t *testing.T) {
	play(t, &script{}, func(t *testing.T, c, rival *coord.Client) {
		go func() {
			if m, err := barrier.NewDouble(rival, "d", 2).Enter(t.Context()); err == nil {
				_ = m.Leave(t.Context())
			}
		}()
		m, err := barrier.NewDouble(c, "d", 2).Enter(t.Context())
		expect.OK(t, err)
		synctest.Wait()
		defer memory.Cut(rival)()
		ctx, cancel := context.WithTimeout(m.Context(), time.Second)
		defer cancel()
		start := time.Now()
		expect.OK(t, m.Leave(ctx))
		if took := time.Since(start); took > time.Second+hold.TidyTime {
			t.Errorf("Leave took %v", took)
		}
	})
}

func TestLossOfAnEnclosingHoldBreaksTheRound(t *testing.T) {
	play(t, &script{}, func(t *testing.T, c, rival *coord.Client) {
		m, err := barrier.NewDouble(rival, "d", 1).Enter(lock(t, c).Context())
		expect.OK(t, err)
		(*engine.Client)(c).Sessions().Expire()
		<-m.Context().Done()
		if err := m.Leave(t.Context()); !errors.Is(err, barrier.ErrBroken) {
			t.Errorf("Leave: %v, want ErrBroken", err)
		}
	})
}

func TestLossIsSeenAtOnceFromInnerHolds(t *testing.T) {
	play(t, &script{}, func(t *testing.T, c, rival *coord.Client) {
		for range 200 {
			outer := lock(t, c)
			inner, err := mutex.New(rival, "y").Lock(outer.Context())
			expect.OK(t, err)
			go (*engine.Client)(c).Sessions().Expire()
			<-outer.Context().Done()
			wantLost(t, inner.Release())
			wantLost(t, outer.Release())
			time.Sleep(2 * time.Second)
		}
	})
}

func TestTokensThatGoBackAreLogged(t *testing.T) {
	for _, goBack := range []bool{false, true} {
		var log strings.Builder
		play(t, &script{sameToken: goBack}, func(t *testing.T, c, _ *coord.Client) {
			expect.OK(t, lock(t, c).Release())
			expect.OK(t, lock(t, c).Release())
		}, coord.WithLogger(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelError}))))
		if strings.Contains(log.String(), "tokens went back") != goBack {
			t.Errorf("with tokens going back %v, the errors are %q", goBack, log.String())
		}
	}
}

// An asker is a store that logs in, and never gets further.
type asker struct{ driver.Store }

func (asker) Connect(ctx context.Context, cfg driver.SessionConfig) (driver.Session, error) {
	_, _, err := cfg.Credentials(ctx, "host:1")
	return nil, err
}

func TestAPanicOfCredentialsIsAnOutage(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		store, err := driver.Open("mem://")
		expect.OK(t, err)
		_, err = engine.Open(t.Context(), asker{store}, coord.WithCredentials(func(context.Context, string) (string, string, error) { panic("no vault") }))
		if !errors.Is(err, coord.ErrUnavailable) || !strings.Contains(err.Error(), "no vault") {
			t.Errorf("got %v", err)
		}
	})
}
