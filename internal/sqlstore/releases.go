package sqlstore

import (
	"context"
	"fmt"

	"github.com/interlock/interlock/internal/batch"
	"github.com/interlock/interlock/internal/driver"
)

// A release is the removal of a lock's entry by its holder.
type release struct {
	key     Key
	id      string
	existed bool
}

// isRelease reports whether a removal may be undone by a crash. A lock's entry that comes back
// only delays others. That of a leader or a party would show them a past that they have left.
func isRelease(ctx context.Context, e driver.Entry) bool {
	switch label, _ := driver.ParseID(e.ID); label.Kind {
	case driver.Mutex, driver.Reader, driver.Writer, driver.Permit:
		return driver.IsUrgent(ctx)
	default:
		return false
	}
}

func (s *session) release(ctx context.Context, t driver.Topic, e driver.Entry) error {
	r := &release{key: KeyOf(t), id: e.ID}
	if err := s.releases.Do(ctx, batch.Write[*release]{Op: r}); err != nil {
		return err
	}
	if !r.existed {
		return driver.ErrGone
	}
	s.poller.wrote(t)
	return nil
}

// sendReleases makes the releases in one transaction. It waits for the flush only
// if the session polls, since a pooler could hide a crash from it.
func (s *session) sendReleases(ctx context.Context, releases []*release) error {
	lazy := s.poller == nil
	s.unflushed.Store(lazy)
	var keys [][]byte
	var ids []string
	for _, r := range releases {
		keys, ids = append(keys, r.key[:]), append(ids, r.id)
	}
	var existed []bool
	_, err := s.do(ctx, Call{Routine: ReleaseAll, Args: []any{s.id, lazy, keys, ids}, Row: func(row Row) error { return row.Scan(&existed) }})
	if err != nil {
		return err
	}
	if len(existed) != len(releases) {
		return fmt.Errorf("%w: %d releases had %d outcomes", errMisfit, len(releases), len(existed))
	}
	for i, r := range releases {
		r.existed = existed[i]
	}
	return nil
}
