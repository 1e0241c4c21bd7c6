// Package session keeps a client's session on its store alive, replaces it when it is
// lost, and carries out what the state machines of package queue ask for. It owns the
// clock, the goroutines, the retries and the watches.
//
// One mutex, Manager.mu, guards sessions, queues, tickets and watches. It is never
// held across a call to a driver, a logger or a [Listener]. Unexported methods need
// it held unless they say otherwise or take a context; exported ones take it.
package session

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/telemetry"
)

// minConnectTime lets a client with a tiny TTL reach a store that will raise it.
const minConnectTime = time.Second

var errConnecting = errors.New("the first connection is still being made")

// Config holds a manager's settings. Only Credentials may be nil.
type Config struct {
	TTL                     time.Duration
	BackoffBase, BackoffMax time.Duration
	Accept                  driver.Accept
	Credentials             driver.Credentials
	Logger                  *slog.Logger
	Telemetry               *telemetry.Telemetry
}

// A Manager has one session at a time on one store.
type Manager struct {
	store       driver.Store
	cfg         Config
	ctx         context.Context // ends when Close begins
	cancel      context.CancelCauseFunc
	admitting   context.Context // ends when Shutdown or Close begins
	refuse      context.CancelCauseFunc
	tasks       sync.WaitGroup
	done        chan struct{} // closed when Close has finished
	lastFailure atomic.Pointer[failure]
	loggedIn    atomic.Bool // the store has accepted a login

	mu       sync.Mutex
	closed   bool
	current  *Session      // the newest session, which may be lost; nil before the first
	fault    error         // why the store cannot be reached; nil if it can
	progress chan struct{} // closed and replaced when a retry is worthwhile, or Shutdown may be done
	held     int           // granted tickets
	tokens   tokenCache
	graces   map[string]gracePeriod // by name, or "" for all
}

// NewManager returns a manager that owns store. Call Open or Start next.
func NewManager(store driver.Store, cfg Config) *Manager {
	m := &Manager{store: store, cfg: cfg, done: make(chan struct{}), progress: make(chan struct{}), graces: map[string]gracePeriod{}}
	m.ctx, m.cancel = context.WithCancelCause(context.Background())
	m.admitting, m.refuse = context.WithCancelCause(m.ctx)
	return m
}

// Open returns once there is a session. If it fails, the manager is closed.
func (m *Manager) Open(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, m.connectTime(), errs.ErrNoAnswer)
	defer cancel()
	s, err := m.connect(ctx)
	if err != nil {
		m.Close()
		return err
	}
	m.tasks.Go(func() { m.keepSession(s) })
	return nil
}

// Start is Open without the wait: the manager connects in the background.
func (m *Manager) Start() { m.tasks.Go(func() { m.keepSession(nil) }) }

func (m *Manager) connectTime() time.Duration { return max(m.cfg.TTL/3, minConnectTime) }

// TTL returns the session lifetime that the store granted, or until it has
// granted one, the lifetime asked for.
func (m *Manager) TTL() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.current == nil {
		return m.cfg.TTL
	}
	return m.current.ttl
}

// Fault returns why the store cannot be reached, or nil.
func (m *Manager) Fault() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.fault
}

// Connected returns the current session, or nil if the store cannot be reached.
func (m *Manager) Connected() *Session {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.fault != nil {
		return nil
	}
	return m.current
}

// Expire treats the session as expired by the store, and returns once its holders know.
func (m *Manager) Expire() {
	m.mu.Lock()
	s := m.current
	if s == nil {
		m.mu.Unlock()
		return
	}
	s.lose(driver.ErrExpired)
	m.mu.Unlock()
	s.lossNotices.Wait()
}

// Go runs fn on a goroutine that Close waits for, unless the manager is closed.
// fn must return once the manager's calls fail with ErrClosed.
func (m *Manager) Go(fn func()) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return errs.ErrClientClosed
	}
	m.tasks.Go(fn)
	return nil
}

// keepSession renews s until it is lost, then replaces it, until the manager closes.
// It runs without the mutex.
func (m *Manager) keepSession(s *Session) {
	const hasty = 3 // sessions in a row that are replaced at once, however short they were
	retry, failures := m.NewRetry(), 0
	for {
		if start := time.Now(); s != nil {
			s.keepAlive()
			m.tasks.Go(s.retire)
			if time.Since(start) > s.ttl/10 {
				retry, failures = m.NewRetry(), 0
			}
		}
		if failures++; failures > hasty || s == nil && failures > 1 {
			retry.Pause(m.ctx)
		}
		var err error
		switch s, err = m.connect(m.ctx); {
		case err == nil:
		case m.ctx.Err() != nil:
			return
		default: // callers are told of a permanent fault, but someone may still mend it
			m.cfg.Logger.Error("interlock: the store refuses a new session", "error", err)
		}
	}
}

// connect tries to start a session until it has one, ctx ends or the fault is permanent.
func (m *Manager) connect(ctx context.Context) (*Session, error) {
	var fault error
	for retry := m.NewRetry().atMost(m.cfg.TTL / 30); ctx.Err() == nil; retry.Pause(ctx) {
		s, err := m.startSession(ctx)
		if err == nil {
			return s, nil
		}
		if fault == nil || ctx.Err() == nil { // a cut-off attempt says less than the one before
			fault = err
		}
		m.mu.Lock()
		m.fault = fault
		if driver.IsPermanent(err) {
			m.announce()
			m.mu.Unlock()
			return nil, err
		}
		m.mu.Unlock()
	}
	return nil, errs.EndedBy(ctx, fault)
}

// announce wakes everyone who waits to retry.
func (m *Manager) announce() {
	close(m.progress)
	m.progress = make(chan struct{})
}

// Session waits for a live session, until ctx ends or the caller's admission does.
func (m *Manager) Session(ctx context.Context, admit Admission) (*Session, error) {
	admission := m.Admitting(admit)
	for {
		m.mu.Lock()
		s, fault, progress := m.current, m.fault, m.progress
		live := s != nil && s.check() == nil
		m.mu.Unlock()
		if s == nil && fault == nil {
			fault = errConnecting
		}
		switch {
		case admission.Err() != nil:
			return nil, context.Cause(admission)
		case ctx.Err() != nil:
			return nil, errs.EndedBy(ctx, fault)
		case live:
			return s, nil
		case driver.IsPermanent(fault):
			return nil, fault
		}
		select {
		case <-progress:
		case <-ctx.Done():
		case <-admission.Done():
		}
	}
}
