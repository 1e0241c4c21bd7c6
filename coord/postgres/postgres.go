// Package postgres keeps locks in PostgreSQL 12 or later.
//
// Importing it lets [coord.Open] take URLs such as
//
//	postgres://user:password@host:5432/database?sslmode=verify-full
//
// The scheme may also be postgresql. Tables and procedures are created on first
// use. A held lock is a row, and pins no connection. Waiters are woken by
// LISTEN and NOTIFY, or poll behind a pooler such as PgBouncer.
//
// A failover to an asynchronous standby can lose a granted lock. See
// docs/stores/postgres.md for the parameters, rights and limits.
package postgres

import (
	"context"
	"fmt"
	"net"
	"strconv"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/sqlstore"
)

// Config holds what a URL cannot carry.
type Config struct {
	// Pool runs the client's queries, and is never closed. The client opens one
	// more connection with the pool's settings and hooks, so that a busy pool
	// cannot delay heartbeats. When the server stops answering, the pool is Reset.
	Pool *pgxpool.Pool

	// Poll makes waiters poll instead of listening. They do so anyway if the
	// client finds a pooler between itself and the server.
	Poll bool
}

// Open returns a client that uses an existing pool.
func Open(ctx context.Context, cfg Config, opts ...coord.Option) (*coord.Client, error) {
	if cfg.Pool == nil {
		return nil, fmt.Errorf("%w: postgres.Config has no Pool", driver.ErrInvalid)
	}
	config := cfg.Pool.Config()
	db := &database{configs: []*pgxpool.Config{config}, borrowed: cfg.Pool}
	if cfg.Poll {
		db.wakeup = byPolling
	}
	host := net.JoinHostPort(config.ConnConfig.Host, strconv.Itoa(int(config.ConnConfig.Port)))
	db.location = locate([]string{host}, config)
	c, err := engine.Open(ctx, sqlstore.New(db), opts...)
	return (*coord.Client)(c), err
}
