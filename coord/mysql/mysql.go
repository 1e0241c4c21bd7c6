// Package mysql keeps locks in MySQL 8.0.4 or MariaDB 10.6, or later.
//
// Importing it lets [coord.Open] take URLs such as
//
//	mysql://user:password@host:3306/database?tls=true
//
// Tables and procedures are created on first use. A held lock is a row, and pins
// no connection. The server cannot notify, so a client that holds or waits for
// anything polls, with one query for all of it.
//
// A failover to an asynchronous replica can lose a granted lock. See
// docs/stores/mysql.md for the parameters, rights and limits.
package mysql

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/sqlstore"
)

// Config holds what a URL cannot carry.
type Config struct {
	// DB comes from github.com/go-sql-driver/mysql and names a database. It is
	// never closed. The client keeps one of its connections for heartbeats, so it
	// must allow at least two. When the server stops answering, the client
	// discards the idle ones.
	DB *sql.DB
}

// Open returns a client that uses an existing pool.
func Open(ctx context.Context, cfg Config, opts ...coord.Option) (*coord.Client, error) {
	if cfg.DB == nil {
		return nil, fmt.Errorf("%w: mysql.Config has no DB", driver.ErrInvalid)
	}
	db := &database{borrowed: cfg.DB, poolSize: sqlstore.PoolSize}
	switch limit := cfg.DB.Stats().MaxOpenConnections; {
	case limit == 1:
		return nil, fmt.Errorf("%w: mysql.Config.DB must allow two connections, since heartbeats keep one", driver.ErrInvalid)
	case limit > 1:
		db.poolSize = min(db.poolSize, limit-1)
	}
	c, err := engine.Open(ctx, sqlstore.New(db), opts...)
	return (*coord.Client)(c), err
}
