package mysql

import (
	"context"
	"database/sql"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/sqlstore"
)

type link struct {
	database *database
	accept   driver.Accept
	db       sqlstore.DB
	pooled   *caller

	conn     *sql.Conn // the reserved connection, or nil
	reserved *caller
}

func (d *database) NewLink(cfg sqlstore.LinkConfig) (_ sqlstore.Link, err error) {
	l := &link{database: d, accept: cfg.Accept, db: d.borrowed}
	if d.config != nil {
		l.db, err = d.openPool(cfg)
	} else if cfg.Credentials != nil {
		err = sqlstore.ErrLentLogin
	}
	if err != nil {
		return nil, err
	}
	l.pooled = newCaller(l.db, d.home)
	return l, nil
}

func (l *link) Connections() int { return l.database.poolSize }

func (l *link) Do(ctx context.Context, c sqlstore.Call) (sqlstore.Answer, error) {
	if l.database.config == nil {
		return l.doBorrowed(ctx, c)
	}
	answer, err := l.pooled.call(ctx, c)
	if hasState(err, "") && spoils(err) { // the client discards a broken one itself
		l.DropIdle() // a call that has taken the connection meanwhile rolls it back
	}
	return answer, classify(err)
}

// doBorrowed keeps hold of the connection until it knows that the call ended
// well, so that no other user of the pool gets it with a transaction open.
func (l *link) doBorrowed(ctx context.Context, c sqlstore.Call) (sqlstore.Answer, error) {
	conn, err := l.db.Borrow(ctx)
	if err != nil {
		return sqlstore.Answer{}, sqlstore.NoConnection(classify(err))
	}
	once := newCaller(conn, l.database.home)
	answer, err := once.call(ctx, c)
	release(conn, once, err == nil)
	return answer, classify(err)
}

// release returns conn to its pool if it is sound, and otherwise discards it.
func release(conn *sql.Conn, statements *caller, sound bool) {
	if statements.close(); !sound {
		sqlstore.Discard(conn)
	}
	_ = conn.Close()
}

func (l *link) reserve(ctx context.Context) error {
	if l.conn != nil {
		return nil
	}
	conn, err := l.db.Conn(ctx)
	if err == nil {
		l.conn, l.reserved = conn, newCaller(conn, l.database.home)
	}
	return classify(err)
}

func (l *link) Locate(ctx context.Context) error {
	if err := l.reserve(ctx); err != nil {
		return err
	}
	return classify(l.database.locate(ctx, l.conn))
}

func (l *link) DoReserved(ctx context.Context, c sqlstore.Call) (sqlstore.Answer, error) {
	if err := l.reserve(ctx); err != nil {
		return sqlstore.Answer{}, err
	}
	answer, err := l.reserved.call(ctx, c)
	if spoils(err) {
		l.releaseReserved(false)
	}
	return answer, classify(err)
}

func (l *link) releaseReserved(sound bool) {
	if l.conn != nil {
		release(l.conn, l.reserved, sound)
		l.conn, l.reserved = nil, nil
	}
}

func (l *link) DropIdle() { l.db.DropIdle() }

func (l *link) Close() {
	l.releaseReserved(true)
	l.pooled.close()
	if l.database.config != nil {
		_ = l.db.Close()
	}
}
