package session

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/queue"
	"github.com/interlock/interlock/internal/engine/telemetry"
	"github.com/interlock/interlock/internal/lane"
	"github.com/interlock/interlock/internal/workers"
)

// maxCalls bounds a session's requests in flight, so that a burst cannot hold
// up the heartbeat, which is not counted.
const maxCalls = 256

var errOverdue = errors.New("the store did not confirm the session in time")

// A Session is one lifetime of a client on its store. Loss is final: the manager
// starts another, and waiters queue again there.
type Session struct {
	m     *Manager
	store driver.Session
	ttl   time.Duration
	began time.Time // when it was asked for
	// These are nil unless store has the capability.
	follower   driver.Follower
	pager      driver.Pager
	promoter   driver.Promoter
	downgrader driver.Downgrader

	live        context.Context // ends at the loss
	endLive     context.CancelFunc
	ctx         context.Context // ends later, when lost entries need no more tidying
	endCtx      context.CancelFunc
	lanes       *lane.Limiter
	watching    *lane.Limiter       // for watches, which must leave room for the reads that replace them if they hang
	calls       *semaphore.Weighted // one for each request in flight
	tasks       *workers.Pool
	lossNotices sync.WaitGroup // goroutines that tell lost holders
	reaper      reaper

	// Guarded by m.mu.
	deadline    time.Time
	timer       *time.Timer // fires at the deadline
	lost        error
	retired     bool
	resets      int
	suspended   bool // the last renewal failed, so the views may be out of date in any way
	graceTimer  *time.Timer
	runners     map[string]*runner   // by name
	unconfirmed map[*runner]struct{} // with holds that a lapse may have taken
	tickets     map[string]*Ticket   // by ID
	watches     map[driver.Topic]*watch
	held        int           // granted tickets that keep others out
	vacated     chan struct{} // closed when lost and held is 0
	audited     time.Time
	orphans     orphans
}

// stopTime is how long before the store may expire a session its holds are ended,
// and how long a lost hold keeps its entry. The promise is TTL/6; the rest
// allows for a late timer and for clocks that run at different rates.
func (s *Session) stopTime() time.Duration { return s.ttl / 5 }

// safetyCheck is how often an idle wait reads the store in case an event went missing.
func (s *Session) safetyCheck() time.Duration { return max(s.ttl, 5*time.Second) }

// Context ends when the session is lost.
func (s *Session) Context() context.Context { return s.live }

// startSession makes one attempt at a session and installs it as the current one.
func (m *Manager) startSession(ctx context.Context) (*Session, error) {
	s := &Session{
		m: m, watching: lane.New(maxCalls), calls: semaphore.NewWeighted(math.MaxInt64),
		reaper: reaper{kick: make(chan struct{}, 1)}, vacated: make(chan struct{}), audited: time.Now(),
		runners: map[string]*runner{}, unconfirmed: map[*runner]struct{}{}, tickets: map[string]*Ticket{}, watches: map[driver.Topic]*watch{},
	}
	s.ctx, s.endCtx = context.WithCancel(context.Background())
	s.live, s.endLive = context.WithCancel(s.ctx)
	s.tasks = workers.New(s.ctx)

	ctx, cancel := context.WithTimeout(ctx, m.connectTime())
	defer cancel()
	sent := time.Now()
	store, err := m.store.Connect(ctx, driver.SessionConfig{
		TTL: m.cfg.TTL, Events: events{s}, Logger: m.cfg.Logger, Accept: m.cfg.Accept, Credentials: m.cfg.Credentials, Entries: s.entries,
	})
	if err != nil {
		s.endCtx()
		return nil, m.classify(err)
	}
	m.loggedIn.Store(true)
	s.lanes = lane.New(maxCalls)
	if pool, ok := driver.As[driver.Pool](store); ok {
		s.lanes = lane.New(min(pool.Connections(), maxCalls))
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	s.store, s.ttl, s.began = store, store.TTL(), sent
	s.follower, _ = driver.As[driver.Follower](store)
	if s.follower == nil {
		s.pager, _ = driver.As[driver.Pager](store)
	}
	s.promoter, _ = driver.As[driver.Promoter](store)
	s.downgrader, _ = driver.As[driver.Downgrader](store)
	s.deadline = sent.Add(s.ttl - s.stopTime())
	s.timer = s.after(time.Until(s.deadline), func() { _ = s.check() })
	m.current, m.fault = s, nil
	s.awaitGraceEnd()
	m.announce()
	if m.closed {
		s.lose(errs.ErrClientClosed)
	}
	return s, nil
}

// entries is Entries in [driver.SessionConfig].
func (s *Session) entries() map[driver.Topic][]string {
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	ids := make(map[driver.Topic][]string, len(s.runners))
	for id, t := range s.tickets {
		ids[t.runner.topic] = append(ids[t.runner.topic], id)
	}
	return ids
}

// check returns why the session is lost, or nil. It reads the clock, because a
// timer fires late after a pause.
func (s *Session) check() error {
	if s.lost == nil && time.Until(s.deadline) <= 0 {
		s.lose(errOverdue)
	}
	return s.lost
}

// lose ends the session's holds and waits.
func (s *Session) lose(reason error) {
	if s.lost != nil {
		return
	}
	s.lost = errs.Also(errs.ErrLost, reason)
	if s.m.current == s && s.m.fault == nil {
		s.m.fault = reason
	}
	s.broadcast(queue.SessionLost{Err: s.lost})
	if s.held == 0 {
		close(s.vacated)
	}
	s.endLive()
}

// keepAlive sends heartbeats until the session is lost. It runs without the mutex.
func (s *Session) keepAlive() {
	if r, ok := driver.As[driver.Reaper](s.store); ok {
		s.tasks.Go(func() { s.reap(r) })
	}
	gauge := s.m.cfg.Telemetry.Session()
	defer gauge.Set(telemetry.Over)
	gauge.Set(telemetry.Connected)
	log := s.m.cfg.Logger
	log.Info("interlock: session started", "ttl", s.ttl)

	roundTrip := time.Since(s.began) // a slow start has used up some of the first lifetime
	for Sleep(s.live, s.ttl/10-roundTrip) {
		// A short timeout leaves time to try another server. A slow link, or a
		// second try, earns a longer one.
		timeout := min(max(s.ttl/8, 4*roundTrip), s.ttl/3)
		for retry := s.m.NewRetry().atMost(s.ttl / 30); s.live.Err() == nil; retry.Pause(s.live) {
			sent := time.Now()
			err := s.renew(s.live, timeout)
			timeout = max(timeout, s.ttl/4)
			if err == nil {
				if roundTrip = time.Since(sent); gauge.Set(telemetry.Connected) {
					log.Info("interlock: reconnected")
				}
				break
			}
			if s.live.Err() == nil && gauge.Set(telemetry.Suspended) {
				log.Warn("interlock: cannot renew the session", "error", err)
			}
		}
	}
	if errors.Is(s.lost, errs.ErrClosed) {
		log.Info("interlock: session closed")
	} else {
		log.Warn("interlock: session lost", "error", s.lost)
	}
}

func (s *Session) renew(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	since, err := s.store.Renew(ctx)
	err = s.m.classify(err)

	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	switch {
	case s.check() != nil: // a late answer revives nothing
		return s.lost
	case errors.Is(err, driver.ErrExpired):
		s.lose(err)
	case err != nil:
		s.m.fault, s.suspended = fmt.Errorf("renewing the session: %w", err), true
	default:
		if deadline := since.Add(s.ttl - s.stopTime()); deadline.After(s.deadline) && s.holdsConfirmed() {
			s.deadline = deadline
			s.timer.Reset(time.Until(deadline))
		}
		if s.m.fault != nil {
			s.m.fault = nil
			s.reconnected()
		}
		if s.suspended {
			s.suspended = false
			s.relistWaiting()
			s.removeUnclaimed()
		}
		s.sweepPossibleOrphans()
		s.auditHolds()
	}
	return err
}
