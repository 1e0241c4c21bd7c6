package casstore

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/internal/driver"
)

// isSuspect reports whether another session's presence is overdue, or not known to exist.
func (s *Session) isSuspect(key Key, now time.Time) bool {
	return key != s.self.key && !now.Before(s.mirror.presences[key].expires)
}

// expire reports whether a presence is gone, after deleting it if it is overdue. It must have
// been made before the call. Only the version that was timed is deleted, so a mirror that is
// behind cannot end a live session.
func (s *Session) expire(ctx context.Context, key Key) (gone bool, _ error) {
	s.mu.Lock()
	seen, known := s.mirror.presences[key]
	s.mu.Unlock()
	if known {
		if time.Now().Before(seen.expires) {
			return false, nil
		}
		switch err := s.backend.Delete(ctx, key, seen.Version); {
		case err == nil, errors.Is(err, driver.ErrGone):
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.mirror.presences, key)
			return true, nil
		case !errors.Is(err, driver.ErrConflict):
			return false, err
		}
	}
	o, err := s.backend.Get(ctx, key)
	if err != nil || o.Version == 0 {
		return err == nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if known || o.Version > s.mirror.position { // otherwise the watch has reported its deletion since
		s.mirror.sight(o)
		s.suspect() // it may expire before the sweeper means to wake
	}
	return false, nil
}

// withoutDead returns d, or a later state from which it has removed the entries of sessions that are
// over. After a fault it returns d, which can only make someone wait.
func (s *Session) withoutDead(ctx context.Context, d *document) *document {
	suspects := map[Key]bool{}
	s.mu.Lock()
	for now, i := time.Now(), 0; i < len(d.entries); i++ {
		if owner := d.entries[i].owner; s.isSuspect(owner, now) {
			suspects[owner] = true
		}
	}
	s.mu.Unlock()

	var dead sync.Map
	var asking errgroup.Group
	asking.SetLimit(sideBySide)
	for key := range suspects {
		asking.Go(func() error {
			gone, err := s.expire(ctx, key)
			if gone {
				dead.Store(key, true)
			}
			return err
		})
	}
	_ = asking.Wait() // those found dead are dead all the same
	doomed := func(e storedEntry) bool {
		_, isDead := dead.Load(e.owner)
		return isDead
	}
	if slices.ContainsFunc(d.entries, doomed) {
		if later, err := s.purge(ctx, d.Key, doomed); err == nil {
			return later
		}
	}
	return d
}
