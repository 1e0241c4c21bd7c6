package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/sqlstore"
)

// A link uses a pool of pgx, its own or the user's, and a connection beside it.
type link struct {
	db       *database
	accept   driver.Accept
	pool     *pgxpool.Pool
	ration   *ration // nil unless the pool is the link's own and of the default size
	reserved *reserved
	listener *listener
}

func (d *database) NewLink(cfg sqlstore.LinkConfig) (sqlstore.Link, error) {
	switch {
	case d.reread == nil && cfg.Credentials != nil:
		return nil, sqlstore.ErrLentLogin
	case d.config == nil:
		return &sqlLink{db: d, accept: cfg.Accept}, nil
	}
	config := d.config.Copy()
	if d.reread != nil {
		config.BeforeConnect = d.beforeConnect(cfg)
	}
	conn := config.ConnConfig
	conn.DialFunc = cfg.Sockets.Track(conn.DialFunc)
	if conn.ConnectTimeout == 0 {
		// A silent host must leave time for the others, and give back its place in the pool.
		conn.ConnectTimeout = cfg.TTL / 3
		if len(hostsOf(conn)) > 1 {
			conn.ConnectTimeout = cfg.TTL / 10
		}
	}
	l := &link{db: d, accept: cfg.Accept, pool: d.borrowed}
	var err error
	if d.rationed {
		l.ration, err = newRation(config)
		l.pool = l.ration.pool
	} else if l.pool == nil {
		l.pool, err = pgxpool.NewWithConfig(context.Background(), config)
	}
	if err != nil {
		return nil, err
	}
	l.listener = newListener(cfg, d.qualifier)
	l.reserved = startReserved(config, l.listener.hear, l.listener.connected, func() {
		l.resetOwnPool()
		l.listener.deafened()
	})
	l.listener.conn = l.reserved
	return l, nil
}

// resetOwnPool is for when one connection broke, since the rest rarely survive.
func (l *link) resetOwnPool() {
	if l.db.borrowed == nil {
		l.pool.Reset()
	}
}

func (l *link) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	if l.ration != nil {
		return l.ration.acquire(ctx)
	}
	if l.db.borrowed == nil {
		return l.pool.Acquire(ctx)
	}
	return sqlstore.Borrow(ctx, func() bool {
		stat := l.pool.Stat()
		return stat.AcquiredConns() >= stat.MaxConns()
	}, l.pool.Acquire)
}

func (l *link) Connections() int {
	if l.db.borrowed != nil { // all of them may come to wait for the reserved one, ahead of a heartbeat
		return min(int(l.pool.Stat().MaxConns()), sqlstore.PoolSize)
	}
	return int(l.pool.Stat().MaxConns())
}

func (l *link) Do(ctx context.Context, c sqlstore.Call) (sqlstore.Answer, error) {
	conn, err := l.acquire(ctx)
	if err != nil {
		return sqlstore.Answer{}, sqlstore.NoConnection(classify(err))
	}
	defer conn.Release()
	answer, err := l.db.execute(ctx, conn.Conn(), c)
	if err == nil && l.db.borrowed != nil {
		// The pool may have cancelled a commit's wait for the standby, which then succeeds.
		err = ctx.Err()
	}
	if hasCode(err, readOnly) { // the next connection may reach the primary
		_ = conn.Conn().Close(ctx)
	}
	if ctx.Err() == nil && conn.Conn().IsClosed() {
		l.resetOwnPool()
	}
	return answer, classify(err)
}

func (l *link) DoReserved(ctx context.Context, c sqlstore.Call) (sqlstore.Answer, error) {
	var answer sqlstore.Answer
	err := l.reserved.do(ctx, func(ctx context.Context, conn *pgx.Conn) (err error) {
		if l.ration == nil || c.Routine != sqlstore.Beat {
			answer, err = l.db.execute(ctx, conn, c)
			return err
		}
		var spare int64
		if answer, err = l.db.execute(ctx, conn, c, rider{countSpare, []any{int64(conn.PgConn().PID())}, []any{&spare}}); err == nil {
			l.ration.counted(spare)
		}
		return err
	})
	if err != nil {
		return sqlstore.Answer{}, err
	}
	return answer, nil
}

func (l *link) Locate(ctx context.Context) error { return l.db.locate(ctx, l.reserved.do, l.accept) }

func (l *link) Install(ctx context.Context) error { return l.db.install(ctx, l.reserved.do) }

// CanNotify looks for a pooler, which would lose notifications silently. It
// gives itself away by making up the process ID that it announces.
func (l *link) CanNotify(ctx context.Context) (bool, error) {
	if l.db.wakeup != byListeningIfDirect {
		return l.db.wakeup == byListening, nil
	}
	var direct bool
	err := l.reserved.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, "SELECT pg_backend_pid()::bigint = $1", pgx.QueryExecModeExec, int64(conn.PgConn().PID())).Scan(&direct)
	})
	return err == nil && direct, err
}

func (l *link) Watcher() sqlstore.Watcher { return l.listener }

func (l *link) DropIdle() {
	if l.db.borrowed != nil {
		l.pool.Reset()
	}
}

func (l *link) Close() {
	l.reserved.close()
	if l.db.borrowed == nil {
		l.pool.Close()
	}
}
