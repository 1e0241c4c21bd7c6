package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/interlock/interlock/internal/driver"
)

// An inspector is the [sqlstore.Inspector] of either kind of link.
type inspector struct {
	db       *database
	onPooled func(context.Context, task) error
}

func (l *link) inspector() inspector {
	return inspector{l.db, func(ctx context.Context, t task) error {
		conn, err := l.acquire(ctx)
		if errors.Is(err, errCrowded) {
			return classify(l.onceOff(ctx, t))
		}
		if err != nil {
			return classify(err)
		}
		defer conn.Release()
		return classify(t(ctx, conn.Conn()))
	}}
}

// onceOff runs t on a connection of its own. On the reserved one a long query would hold up heartbeats.
func (l *link) onceOff(ctx context.Context, t task) error {
	conn, err := l.reserved.dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return t(ctx, conn)
}

func (l *sqlLink) inspector() inspector {
	return inspector{l.db, func(ctx context.Context, t task) error {
		conn, err := l.db.lent.Borrow(ctx)
		if err != nil {
			return classify(err)
		}
		defer conn.Close()
		_, err = onConn(ctx, conn, t)
		return err
	}}
}

func (l *link) RecordNames(ctx context.Context, space driver.Space, prefix string) ([]string, error) {
	return l.inspector().recordNames(ctx, space, prefix)
}

func (l *sqlLink) RecordNames(ctx context.Context, space driver.Space, prefix string) ([]string, error) {
	return l.inspector().recordNames(ctx, space, prefix)
}

func (l *link) Examine(ctx context.Context) []driver.Finding    { return l.inspector().examine(ctx) }
func (l *sqlLink) Examine(ctx context.Context) []driver.Finding { return l.inspector().examine(ctx) }

func (in inspector) recordNames(ctx context.Context, space driver.Space, prefix string) (names []string, _ error) {
	query := "SELECT name FROM " + in.db.qualifier() + "interlock_records WHERE space = $1 AND position($2::bytea IN name || '/'::bytea) = 1"
	err := in.onPooled(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, query, pgx.QueryExecModeExec, string(space), []byte(prefix+"/")) // the rows have any error
		var name []byte
		_, err := pgx.ForEachRow(rows, []any{&name}, func() error {
			names = append(names, string(name))
			return nil
		})
		return err
	})
	return names, err
}
