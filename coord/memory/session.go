package memory

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/interlock/interlock/internal/driver"
)

// A session is a [driver.Session], a [driver.Pager] and a [driver.Reaper]. The server's mutex guards it.
type session struct {
	*link
	ttl      time.Duration
	deadline time.Time
	events   driver.Events
	watches  map[driver.Topic]bool
}

// request runs fn as one step of the server, if it is reachable and the session live.
func (s *session) request(fn func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cuts > 0 {
		return errCut
	}
	s.reap(0)
	if _, live := s.sessions[s]; !live {
		return driver.ErrExpired
	}
	return fn()
}

// withEntry is request for a step on one entry.
func (s *session) withEntry(t driver.Topic, id string, fn func(*entry) error) error {
	return s.request(func() error {
		e := s.find(t, id)
		if e == nil {
			return driver.ErrGone
		}
		return fn(e)
	})
}

func (s *session) find(t driver.Topic, id string) *entry {
	if i := slices.IndexFunc(s.queues[t], func(e entry) bool { return e.ID == id }); i >= 0 {
		return &s.queues[t][i]
	}
	return nil
}

// list returns the entries in r.
func (s *session) list(t driver.Topic, r driver.Range) []driver.Entry {
	page := s.queues[t][s.countUpTo(t, r.After):]
	if r.Limit > 0 {
		page = page[:min(len(page), r.Limit)]
	}
	return copyOf(page)
}

// countUpTo counts the entries whose tokens are no higher than token.
func (s *session) countUpTo(t driver.Topic, token int64) int {
	return sort.Search(len(s.queues[t]), func(i int) bool { return s.queues[t][i].Token > token })
}

func copyOf(stored []entry) (entries []driver.Entry) {
	for _, e := range stored {
		entries = append(entries, e.Entry)
	}
	return entries
}

func (s *session) TTL() time.Duration { return s.ttl }

func (s *session) Renew(context.Context) (time.Time, error) {
	now := time.Now()
	return now, s.request(func() error {
		s.deadline = now.Add(s.ttl)
		return nil
	})
}

func (s *session) End(context.Context) error {
	err := s.request(func() error {
		s.expire(s)
		return nil
	})
	if errors.Is(err, driver.ErrExpired) {
		return nil
	}
	return err
}

// Close silences a session that could not be ended, and stays until it expires.
func (s *session) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.link = &link{server: s.server, cuts: 1}
}

func (s *session) Reap(context.Context) (next time.Duration, err error) {
	err = s.request(func() error {
		next = s.reap(s.ttl)
		return nil
	})
	return next, err
}

func (s *session) Enqueue(_ context.Context, t driver.Topic, c driver.Claim) (own driver.Entry, listing []driver.Entry, err error) {
	err = s.request(func() error {
		if e := s.find(t, c.ID); e != nil {
			own = e.Entry
		} else {
			s.token++
			own = driver.Entry{ID: c.ID, Token: s.token, Data: append([]byte{}, c.Data...)}
			s.queues[t] = append(s.queues[t], entry{own, s})
			s.tell(t, func(e driver.Events) { e.Changed(t) })
		}
		if c.WantList {
			listing = s.list(t, c.Range)
		}
		return nil
	})
	return own, listing, err
}

func (s *session) List(ctx context.Context, t driver.Topic, _ driver.Kind) ([]driver.Entry, error) {
	return s.Page(ctx, t, driver.Range{})
}

func (s *session) Page(_ context.Context, t driver.Topic, r driver.Range) (entries []driver.Entry, err error) {
	err = s.request(func() error {
		entries = s.list(t, r)
		return nil
	})
	return entries, err
}

func (s *session) Ahead(_ context.Context, t driver.Topic, e driver.Entry, n int) (entries []driver.Entry, err error) {
	err = s.withEntry(t, e.ID, func(own *entry) error {
		at := s.countUpTo(t, own.Token-1)
		entries = copyOf(s.queues[t][max(at-n, 0):at])
		return nil
	})
	return entries, err
}

func (s *session) Read(_ context.Context, t driver.Topic, e driver.Entry) (driver.Entry, error) {
	err := s.withEntry(t, e.ID, func(stored *entry) error {
		e = stored.Entry
		return nil
	})
	return e, err
}

func (s *session) Rewrite(_ context.Context, t driver.Topic, e driver.Entry, data []byte) error {
	return s.withEntry(t, e.ID, func(stored *entry) error {
		if e.Data != nil && !bytes.Equal(e.Data, stored.Data) {
			return driver.ErrConflict
		}
		stored.Data = append([]byte{}, data...)
		s.tell(t, func(events driver.Events) { events.Rewritten(t, e.ID) })
		return nil
	})
}

func (s *session) Remove(_ context.Context, t driver.Topic, e driver.Entry) error {
	return s.withEntry(t, e.ID, func(*entry) error {
		s.remove(t, func(stored entry) bool { return stored.ID == e.ID })
		return nil
	})
}

func (s *session) Names(_ context.Context, prefix string) (names []string, err error) {
	err = s.request(func() error {
		for t := range s.queues {
			if driver.Below(t.Name, prefix) {
				names = append(names, t.Name)
			}
		}
		return nil
	})
	return names, err
}

func (s *session) Get(_ context.Context, t driver.Topic) (record driver.Record, err error) {
	err = s.request(func() error {
		record = s.records[t]
		return nil
	})
	return record, err
}

func (s *session) Swap(_ context.Context, t driver.Topic, swap driver.Swap) error {
	return s.request(func() error {
		switch {
		case swap.Guard != nil && s.find(driver.Topic{Space: driver.Queue, Name: t.Name}, swap.Guard.ID) == nil:
			return driver.ErrGone
		case s.records[t].Stamp != swap.Old:
			return driver.ErrConflict
		case swap.New.Stamp == "":
			delete(s.records, t)
		default:
			s.records[t] = driver.Record{Stamp: swap.New.Stamp, Data: bytes.Clone(swap.New.Data)}
		}
		s.tell(t, func(e driver.Events) { e.Changed(t) })
		return nil
	})
}

func (s *session) Watch(_ context.Context, t driver.Topic) error {
	return s.request(func() error {
		s.watches[t] = true
		return nil
	})
}

func (s *session) Unwatch(t driver.Topic) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.watches, t)
}
