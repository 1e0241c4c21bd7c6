package sqlstore

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/interlock/interlock/internal/driver"
)

var errRemovedAtOnce = errors.New("the new entry was removed before it could be listed")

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
	if l.versions == nil {
		l.versions = map[string]version{}
	}
	e.Data = notNil(e.Data)
	l.entries, l.versions[e.ID] = append(l.entries, e), version{e.Token, revision}
	return nil
}

// handOver returns the entries in order, once the poller knows of them.
func (s *session) handOver(t driver.Topic, l listing) []driver.Entry {
	slices.SortFunc(l.entries, func(a, b driver.Entry) int { return cmp.Compare(a.Token, b.Token) })
	s.poller.listed(t, l.versions)
	return l.entries
}

func (s *session) Enqueue(ctx context.Context, t driver.Topic, c driver.Claim) (driver.Entry, []driver.Entry, error) {
	var rows listing // the new entry, and the listing if one is wanted
	for {
		rows = listing{} // a refused claim has rows too
		epoch := s.epoch.Load()
		args := []any{keyArg(t), c.ID, c.WantList, []byte(t.Name), notNil(c.Data), s.id, epoch, s.store.witness.lapsedAt.Load()}
		call := Call{Routine: Claim, Args: args, Row: rows.add}
		if c.WantList && s.poller == nil {
			call.Routine, call.Args = ClaimPage, append(call.Args, c.Range.After, int64(c.Range.Limit))
		}
		_, err := s.do(ctx, call)
		if err == nil {
			break
		}
		if errors.Is(err, errFenced) && epoch < s.epoch.Load() {
			continue
		}
		if errors.Is(err, errUnknownLapse) {
			if err = s.beatVia(ctx, s.currentLine().do, false); err == nil {
				continue
			}
		}
		if !driver.IsDefinite(err) {
			s.epoch.CompareAndSwap(epoch, epoch+1)
		}
		return driver.Entry{}, nil, err
	}
	entries := s.handOver(t, rows)
	own := slices.IndexFunc(entries, func(e driver.Entry) bool { return e.ID == c.ID })
	switch {
	case own < 0:
		return driver.Entry{}, nil, errRemovedAtOnce
	case c.WantList && s.poller == nil:
		return entries[own], inRange(entries, c.Range), nil
	case c.WantList:
		return entries[own], entries, nil
	}
	return entries[own], nil, nil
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
