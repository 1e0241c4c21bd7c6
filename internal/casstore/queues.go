package casstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
)

var errFull = fmt.Errorf("%w: the queue is full", driver.ErrInvalid)

const (
	// versionBytes is the room that a version takes in a field.
	versionBytes = 16
	// An entry may always grow by smallGrowth, as requests and metadata make it. A larger answer
	// must not fill the queue, which would refuse new callers until its waiters have left.
	smallGrowth = 4 << 10
)

func (s *Session) Enqueue(ctx context.Context, t driver.Topic, c driver.Claim) (driver.Entry, []driver.Entry, error) {
	key, e := s.key(t), storedEntry{Entry: driver.Entry{ID: c.ID, Data: c.Data}}
	if role := entry.RoleOf(e.Entry); role.Kind == driver.Party && role.Size > s.limits.Parties { // or its round would break midway
		return driver.Entry{}, nil, fmt.Errorf("%w: the round has %d parties, over the limit of %d on %s", driver.ErrInvalid, role.Size, s.limits.Parties, s.limits.Store)
	}
	var err error
	e.owner, err = s.claim(ctx, c.ID, key, entry.MetaOf(e.Entry).Identity)
	var d *document
	if err == nil {
		d, err = s.add(ctx, key, t.Name, e)
	}
	if errors.Is(err, errFull) && len(s.withoutDead(ctx, d).entries) < len(d.entries) {
		d, err = s.add(ctx, key, t.Name, e)
	}
	if err != nil {
		if driver.IsDefinite(err) {
			s.forget(c.ID)
		}
		return driver.Entry{}, nil, err
	}
	stored, ok := d.find(c.ID)
	switch {
	case !ok:
		return driver.Entry{}, nil, driver.Permanent(errors.New("the store altered the entry as it was written"))
	case c.WantList:
		return stored.Entry, s.listing(s.withoutDead(ctx, d)), nil
	}
	return stored.Entry, nil, nil
}

func (s *Session) add(ctx context.Context, key Key, name string, e storedEntry) (*document, error) {
	size := len(e.field()) + len(e.encode()) + len(e.placeField()) + versionBytes
	return s.write(ctx, key, e.ID, size, func(d *draft) error {
		if d.queueBytes+size > s.limits.Queue {
			return fmt.Errorf("%w: its %d entries and this one would take %d bytes, over the limit of %d on %s",
				errFull, len(d.base.entries)+len(d.added), d.queueBytes+size, s.limits.Queue, s.limits.Store)
		}
		e.index = len(d.added)
		d.added, d.queueBytes = append(d.added, e), d.queueBytes+size
		d.Set[e.field()], d.Set[nameField] = e.encode(), name
		return nil
	})
}

// listing returns the entries of d that the engine may see.
func (s *Session) listing(d *document) []driver.Entry {
	entries := make([]driver.Entry, 0, len(d.entries))
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range d.entries {
		if !s.disowned[e.ID] {
			entries = append(entries, e.Entry)
		}
	}
	return entries
}

func (s *Session) isDisowned(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.disowned[id]
}

func (s *Session) List(ctx context.Context, t driver.Topic, _ driver.Kind) ([]driver.Entry, error) {
	d, err := s.load(ctx, s.key(t))
	if err != nil {
		return nil, err
	}
	return s.listing(s.withoutDead(ctx, d)), nil
}

func (s *Session) Read(ctx context.Context, t driver.Topic, e driver.Entry) (driver.Entry, error) {
	d, err := s.load(ctx, s.key(t))
	if err != nil {
		return driver.Entry{}, err
	}
	stored, ok := d.find(e.ID)
	if !ok || s.isDisowned(e.ID) {
		return driver.Entry{}, driver.ErrGone
	}
	return stored.Entry, nil
}

func (s *Session) Rewrite(ctx context.Context, t driver.Topic, e driver.Entry, data []byte) error {
	_, err := s.write(ctx, s.key(t), e.ID, len(data), func(d *draft) error {
		stored, err := d.find(e.ID)
		switch {
		case err != nil:
			return err
		case e.Data != nil && !bytes.Equal(e.Data, stored.Data):
			return driver.ErrConflict
		}
		growth := -len(stored.encode())
		stored.Data = data
		if growth += len(stored.encode()); growth > smallGrowth && d.queueBytes+growth > s.limits.Queue*3/4 {
			return fmt.Errorf("%w: %d more bytes in an entry would leave too little room for others on %s", errFull, growth, s.limits.Store)
		}
		d.queueBytes += growth
		d.If[stored.field()], d.Set[stored.field()] = d.base.Fields[stored.field()], stored.encode()
		return nil
	})
	return err
}

func (s *Session) Remove(ctx context.Context, t driver.Topic, e driver.Entry) error {
	_, err := s.write(ctx, s.key(t), e.ID, 0, func(d *draft) error {
		stored, err := d.find(e.ID)
		if err == nil {
			d.remove(stored)
		}
		return err
	})
	if err == nil || errors.Is(err, driver.ErrGone) {
		s.forget(e.ID)
	}
	return err
}

// purge removes the entries that are doomed, and tidies the document.
func (s *Session) purge(ctx context.Context, key Key, doomed func(storedEntry) bool) (*document, error) {
	return s.write(ctx, key, "", 0, func(d *draft) error {
		before := len(d.gone)
		for _, e := range d.base.entries {
			if doomed(e) {
				d.remove(e)
			}
		}
		d.hearsay = d.hearsay || len(d.gone) == before
		return nil
	})
}
