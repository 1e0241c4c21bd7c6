package sqlstore

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/interlock/interlock/internal/driver"
)

// A pager is a session whose server pushes changes. One that polls reads whole
// queues, since a poll is compared with all that was there before.
type pager struct{ *session }

var _ driver.Pager = pager{}

func (p pager) Page(ctx context.Context, t driver.Topic, r driver.Range) ([]driver.Entry, error) {
	var rows listing
	if _, err := p.do(ctx, Call{Routine: Page, Args: []any{keyArg(t), r.After, limitOf(r)}, Row: rows.add}); err != nil {
		return nil, err
	}
	return p.handOver(t, rows), nil
}

func (p pager) Ahead(ctx context.Context, t driver.Topic, e driver.Entry, n int) ([]driver.Entry, error) {
	var entries []driver.Entry // from e backwards
	_, err := p.do(ctx, Call{Routine: Ahead, Args: []any{keyArg(t), e.Token, int64(n + 1)}, Row: func(row Row) error {
		var found driver.Entry
		err := row.Scan(&found.ID, &found.Token)
		entries = append(entries, found)
		return err
	}})
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 || entries[0].ID != e.ID {
		return nil, driver.ErrGone
	}
	slices.Reverse(entries[1:])
	return entries[1:], nil
}

func limitOf(r driver.Range) int64 { return cmp.Or(int64(r.Limit), math.MaxInt64) }
