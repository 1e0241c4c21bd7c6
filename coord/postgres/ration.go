package postgres

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

var errCrowded = errors.New("half of the server's connections are in use")

// countSpare says how many connections are left before the server is half full. A pooler,
// which makes up the process ID that it announces, shares connections by itself.
const countSpare = `SELECT CASE WHEN pg_backend_pid() <> $1::bigint THEN 1
	ELSE current_setting('max_connections')::bigint / 2 - (SELECT count(*) FROM pg_stat_get_backend_idset()) END`

// A ration lets a pool have connections only while the server is at most half full.
// Without them calls take turns on the reserved connection, so a client needs just one.
type ration struct {
	pool    *pgxpool.Pool
	spare   atomic.Int64 // as last counted, by a heartbeat or a new connection
	dialing chan struct{}
}

func newRation(config *pgxpool.Config) (r *ration, err error) {
	r = &ration{dialing: make(chan struct{}, 1)}
	r.spare.Store(1)
	rationed := config.Copy()
	rationed.BeforeConnect = func(ctx context.Context, conn *pgx.ConnConfig) error {
		if r.spare.Load() <= 0 {
			return errCrowded
		}
		return config.BeforeConnect(ctx, conn)
	}
	rationed.AfterConnect = r.admit
	r.pool, err = pgxpool.NewWithConfig(context.Background(), rationed)
	return r, err
}

// admit counts again, since many clients may have seen the same room.
func (r *ration) admit(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, conn.Config().ConnectTimeout)
	defer cancel()
	var spare int64
	if err := conn.QueryRow(ctx, countSpare, pgx.QueryExecModeExec, int64(conn.PgConn().PID())).Scan(&spare); err != nil {
		return err
	}
	if r.spare.Store(spare); spare < 0 {
		return errCrowded
	}
	return nil
}

// acquire opens one connection at a time.
func (r *ration) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	if r.pool.Stat().IdleConns() == 0 {
		select {
		case r.dialing <- struct{}{}:
			defer func() { <-r.dialing }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	conn, err := r.pool.Acquire(ctx)
	if hasCode(err, tooManyConnections) { // perhaps for this user or database
		r.spare.Store(0)
	}
	return conn, err
}

// counted takes a heartbeat's count, and gives the connections back if the server has filled up.
func (r *ration) counted(spare int64) {
	if r.spare.Store(spare); spare < 0 {
		r.pool.Reset()
	}
}
