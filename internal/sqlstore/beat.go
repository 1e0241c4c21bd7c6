package sqlstore

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/interlock/interlock/internal/driver"
)

// causes describes the lapses that the routines record.
var causes = map[string]string{
	"failover": "the database has failed over",
	"clock":    driver.ClockStepped,
}

// A witness remembers what a client has seen of its server, across sessions.
type witness struct {
	driver.ServerClock
	secret atomic.Pointer[string]

	reporting sync.Mutex
	// lapsedAt is the time of the last lapse that was reported. The server refuses
	// claims that name another, so no entry is made before the engine knows.
	lapsedAt atomic.Int64
}

func (w *witness) signingSecret() string {
	if secret := w.secret.Load(); secret != nil {
		return *secret
	}
	return ""
}

// beatVia opens or renews the session, and exchanges news of lapses with the server.
func (s *session) beatVia(ctx context.Context, send route, open bool) error {
	w := &s.store.witness
	var at, grace, now int64
	var cause, secret string
	_, steps := w.Latest()
	ttl := (s.cfg.TTL + time.Microsecond - 1).Microseconds() // the row must not expire early
	_, err := s.doVia(ctx, func(ctx context.Context, c Call) (Answer, error) {
		answer, err := send(ctx, c)
		now = answer.Time
		return answer, err
	}, Call{
		Routine: Beat, Args: []any{s.id, ttl, open, steps > 0, !s.cfg.Accept.TwoHolders},
		Row: func(row Row) error { return row.Scan(&at, &cause, &grace, &secret) },
	})
	if err != nil && !errors.Is(err, driver.ErrExpired) {
		return err
	}
	w.Recorded(steps)
	w.secret.Store(&secret)
	w.reporting.Lock()
	defer w.reporting.Unlock()
	if at != w.lapsedAt.Load() {
		s.cfg.Events.Lapsed(driver.Lapse{
			Cause: causes[cause], Age: time.Duration(max(now-at, 0)) * time.Microsecond, TTL: time.Duration(grace) * time.Microsecond,
		})
		w.lapsedAt.Store(at)
	}
	return err
}
