package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/interlock/interlock/internal/batch"
	"github.com/interlock/interlock/internal/driver"
)

type session struct {
	store  *store
	cfg    driver.SessionConfig
	id     string
	poller *poller // nil if the server pushes changes

	// These are nil unless the database merges writes.
	claims    *batch.Sender[*claim]
	releases  *batch.Sender[*release]
	unflushed atomic.Bool // a release has not waited for the disk

	// Every claim carries epoch, which rises when a claim or a swap has an unknown outcome.
	// The server refuses claims from before the epoch that was last fenced.
	epoch, fenced atomic.Int64

	// Only Renew uses these.
	beat        *task
	droppedIdle time.Time

	mu   sync.Mutex
	line *line
}

var _ interface {
	driver.Reaper
	driver.Pool
	driver.Inventory
} = (*session)(nil)

func (s *session) TTL() time.Duration { return s.cfg.TTL }

// merged is how many requests a session that merges writes takes on for each connection.
// Those that it cannot merge wait for so many others, within their time limit.
const merged = 8

// mergeLimits let one transaction work while another waits for the disk.
var mergeLimits = batch.Limits{InFlight: 2, Writes: 32, Bytes: driver.MaxData}

func (s *session) Connections() int {
	n := s.currentLine().link.Connections()
	if s.claims != nil {
		return merged * n
	}
	return n
}

func (s *session) currentLine() *line {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.line
}

// do makes a call, and returns its outcome.
func (s *session) do(ctx context.Context, c Call) (int64, error) {
	outcome, err := s.doVia(ctx, s.currentLine().do, c)
	if errors.Is(err, ErrNoSchema) {
		// Either the database was wiped, and Renew is about to say so, or a part
		// was dropped, which waiting does not mend.
		if version, _ := s.currentLine().do(ctx, Call{Routine: Version}); version.Outcome == SchemaVersion {
			outcome, err = s.doVia(ctx, s.currentLine().do, c) // the schema may be just back
			if !errors.Is(err, ErrNoSchema) {
				return outcome, err
			}
			return 0, incomplete(err)
		}
	}
	return outcome, err
}

// A route is a way to make a call.
type route func(context.Context, Call) (Answer, error)

// doVia reports a step of the server's clock before the caller can act on the answer.
func (s *session) doVia(ctx context.Context, send route, c Call) (int64, error) {
	sent := time.Now()
	answer, err := send(ctx, c)
	if err != nil {
		return 0, err
	}
	if answer.Time != 0 {
		s.store.witness.Read(s.cfg.Events, sent, answer.Time)
	}
	if answer.Outcome >= 0 {
		return answer.Outcome, nil
	}
	if refusal, ok := refusals[answer.Outcome]; ok {
		return 0, refusal
	}
	return 0, fmt.Errorf("a stored routine gave the unknown outcome %d", answer.Outcome)
}

func (s *session) Renew(ctx context.Context) (time.Time, error) {
	l := s.currentLine()
	signs := l.sockets.signs.Load()
	if !s.beat.underWay() {
		s.beat = l.start(func() error { return s.beatVia(l.life, l.doFirst, false) })
	}
	b := s.beat
	select {
	case <-b.done:
	case <-ctx.Done():
		hopeless := l.sockets.signs.Load() == signs || time.Since(b.sent) > s.cfg.TTL/3
		if hopeless && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			s.replace(l)
		}
		return time.Time{}, ctx.Err()
	}

	switch {
	case errors.Is(b.err, ErrNoSchema):
		return time.Time{}, fmt.Errorf("%w: %w", driver.ErrExpired, b.err)
	case errors.Is(b.err, ErrReadOnly):
		s.replace(l) // after a failover the same address may lead to the new primary
	}
	return b.sent, b.err
}

// replace gives up every connection of old.
func (s *session) replace(old *line) {
	fresh, err := s.newLine()
	if err != nil {
		return // the configuration made a link before, so this cannot last
	}
	s.mu.Lock()
	s.line, s.beat = fresh, nil
	if s.poller == nil { // a poller misses nothing
		s.cfg.Events.Reset()
	}
	s.mu.Unlock()
	old.close()
	if time.Since(s.droppedIdle) > s.cfg.TTL/3 { // the user's pool has other work too
		s.droppedIdle = time.Now()
		fresh.link.DropIdle()
	}
}

func (s *session) End(ctx context.Context) error {
	_, err := s.do(ctx, Call{Routine: End, Args: []any{s.id}})
	if errors.Is(err, ErrNoSchema) && !driver.IsPermanent(err) {
		return nil
	}
	return err
}

func (s *session) Close() {
	s.line.stop()
	if s.poller != nil {
		s.poller.close()
	}
	s.line.close()
}

func (s *session) Reap(ctx context.Context) (time.Duration, error) {
	micros, err := s.do(ctx, Call{Routine: Reap, Args: []any{s.cfg.TTL.Microseconds()}})
	return time.Duration(micros) * time.Microsecond, err
}

func (s *session) watcher() Watcher {
	if notifier, ok := s.currentLine().link.(Notifier); ok && s.poller == nil {
		return notifier.Watcher()
	}
	return s.poller
}

func (s *session) Watch(ctx context.Context, t driver.Topic) error {
	return s.watcher().Watch(ctx, t)
}

func (s *session) Unwatch(t driver.Topic) { s.watcher().Unwatch(t) }
