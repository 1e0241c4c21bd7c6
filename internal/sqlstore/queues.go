package sqlstore

import (
	"cmp"
	"context"
	"slices"

	"github.com/interlock/interlock/internal/driver"
)

// A listing collects the rows of a queue.
type listing struct {
	entries  []driver.Entry
	versions map[string]version // by ID
}

// A version tells apart the states of an entry.
type version struct{ token, revision int64 }

func (l *listing) add(row Row) error {
	var e driver.Entry
	var revision int64
	if err := row.Scan(&e.ID, &e.Token, &revision, &e.Data); err != nil {
		return err
	}
	l.put(e, revision)
	return nil
}

func (l *listing) put(e driver.Entry, revision int64) {
	if l.versions == nil {
		l.versions = map[string]version{}
	}
	e.Data = notNil(e.Data)
	l.entries, l.versions[e.ID] = append(l.entries, e), version{e.Token, revision}
}

// handOver returns the entries in order, once the poller knows of them.
func (s *session) handOver(t driver.Topic, l listing) []driver.Entry {
	slices.SortFunc(l.entries, func(a, b driver.Entry) int { return cmp.Compare(a.Token, b.Token) })
	s.poller.listed(t, l.versions)
	return l.entries
}

func (s *session) List(ctx context.Context, t driver.Topic, _ driver.Kind) ([]driver.Entry, error) {
	var rows listing
	if _, err := s.do(ctx, Call{Routine: List, Args: []any{keyArg(t)}, Row: rows.add}); err != nil {
		return nil, err
	}
	return s.handOver(t, rows), nil
}

func (s *session) Read(ctx context.Context, t driver.Topic, e driver.Entry) (driver.Entry, error) {
	var rows listing
	if _, err := s.do(ctx, Call{Routine: Read, Args: []any{keyArg(t), e.ID}, Row: rows.add}); err != nil {
		return driver.Entry{}, err
	}
	if len(rows.entries) == 0 {
		return driver.Entry{}, driver.ErrGone
	}
	if err := s.fence(ctx); err != nil {
		return driver.Entry{}, err
	}
	return s.handOver(t, rows)[0], nil
}

func (s *session) Rewrite(ctx context.Context, t driver.Topic, e driver.Entry, data []byte) error {
	return s.write(ctx, t, Call{Routine: Update, Args: []any{keyArg(t), e.ID, notNil(data), e.Data != nil, notNil(e.Data)}})
}

func (s *session) Remove(ctx context.Context, t driver.Topic, e driver.Entry) error {
	if err := s.fence(ctx); err != nil {
		return err
	}
	if s.releases != nil && isRelease(ctx, e) {
		return s.release(ctx, t, e)
	}
	return s.write(ctx, t, Call{Routine: Remove, Args: []any{keyArg(t), e.ID}})
}

// fence shuts out claims of unknown outcome. One that is still on its way could
// otherwise arrive after its removal and block the queue while the session lasts.
//
// It also follows a read that may show a write of unknown outcome. A commit whose
// wait for a synchronous standby was cancelled is visible, but is safe only once
// a later one has waited.
func (s *session) fence(ctx context.Context) error {
	epoch, fenced := s.epoch.Load(), s.fenced.Load()
	if fenced >= epoch {
		return nil
	}
	_, err := s.do(ctx, Call{Routine: Fence, Args: []any{s.id, epoch}})
	if err == nil {
		s.fenced.CompareAndSwap(fenced, epoch)
	}
	return err
}

// write makes a call that changes t.
func (s *session) write(ctx context.Context, t driver.Topic, c Call) error {
	_, err := s.do(ctx, c)
	if err == nil {
		s.poller.wrote(t)
	}
	return err
}

func (s *session) Names(ctx context.Context, prefix string) ([]string, error) {
	var names []string
	_, err := s.do(ctx, Call{Routine: Names, Args: []any{[]byte(prefix + "/")}, Row: func(row Row) error {
		var name []byte
		err := row.Scan(&name)
		names = append(names, string(name))
		return err
	}})
	if err != nil {
		return nil, err
	}
	return names, nil
}

func (s *session) Owned(ctx context.Context) (map[driver.Topic][]string, error) {
	owned := map[driver.Topic][]string{}
	_, err := s.do(ctx, Call{Routine: Owned, Args: []any{s.id}, Row: func(row Row) error {
		var name []byte
		var id string
		err := row.Scan(&name, &id)
		t := driver.Topic{Space: driver.Queue, Name: string(name)}
		owned[t] = append(owned[t], id)
		return err
	}})
	if err != nil {
		return nil, err
	}
	return owned, nil
}
