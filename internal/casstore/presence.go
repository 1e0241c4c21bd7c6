package casstore

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/internal/driver"
)

// sideBySide is how many requests one call makes at a time when it tidies up.
const sideBySide = 8

// self is a session's own presence. It has one only while it has entries, so that an idle
// client writes nothing. A key is never used twice, so a missing presence is missing for good.
type self struct {
	key    Key       // the zero Key while there is none
	stored bool      // the store has confirmed it
	asked  time.Time // when it was asked for
	used   time.Time // when the session last had an entry
	// renewed is what Renew last returned. No presence of the session expires until a TTL later.
	renewed   time.Time
	abandoned []Key // earlier presences, which may still exist
}

func now() string { return time.Now().UTC().Format(TimeFormat) }

// claim notes that a document may get an entry of this session, and returns the presence
// for it to name. That exists before any entry names it.
func (s *Session) claim(ctx context.Context, id string, document Key, identity string) (Key, error) {
	if err := s.appearing.Acquire(ctx, 1); err != nil {
		return Key{}, err
	}
	defer s.appearing.Release(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.over {
		return Key{}, driver.ErrExpired
	}
	if s.owned[id] = document; s.self.stored {
		return s.self.key, nil
	}

	key := s.backend.Key(Presence, rand.Text())
	s.self.key, s.self.asked = key, time.Now()
	s.mu.Unlock()
	o, err := s.backend.Create(ctx, key, Fields{Holder: identity, Renewed: now(), ttlField: s.ttl.String()})
	s.mu.Lock()
	if err != nil {
		if s.self.key = (Key{}); !driver.IsPermanent(err) {
			s.self.abandoned = append(s.self.abandoned, key)
		}
		return Key{}, err
	}
	s.self.stored = true
	s.mirror.sight(o)
	s.suspect() // an idle session left the tidying to others
	return key, nil
}

// forget takes note that an entry of this session is gone, or was never made.
func (s *Session) forget(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, own := s.owned[id]; own {
		s.self.used = time.Now()
		delete(s.owned, id)
		delete(s.disowned, id)
	}
}

// Renew sends a heartbeat every TTL/5, which is at every other call. That leaves time to ride out
// an outage of TTL/3 and a hung attempt. A session without entries only reads.
func (s *Session) Renew(ctx context.Context) (time.Time, error) {
	s.mu.Lock()
	sent := time.Now()
	if s.self.stored && len(s.owned) == 0 && sent.Sub(s.self.used) > s.ttl/20 {
		s.self.abandoned = append(s.self.abandoned, s.self.key)
		s.self.key, s.self.stored = Key{}, false
	}
	self, over := s.self, s.over
	s.mu.Unlock()

	var err error
	switch {
	case over:
		return time.Time{}, driver.ErrExpired
	case !self.stored && len(self.abandoned) > 0:
		err = s.deleteAbandoned(ctx)
	case sent.Sub(self.renewed) < s.ttl*3/20:
		return self.renewed, nil
	case self.stored:
		err = s.beat(ctx, self.key)
	default:
		_, err = s.backend.Get(ctx, s.backend.Key(Presence, "none"))
	}
	if err != nil {
		return time.Time{}, err
	}
	if !self.stored && self.key != (Key{}) { // others may have been timing it since then
		sent = self.asked
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.self.renewed = sent
	return sent, nil
}

func (s *Session) beat(ctx context.Context, key Key) error {
	o, err := s.backend.Patch(ctx, key, Patch{If: Fields{ttlField: s.ttl.String()}, Set: Fields{Renewed: now()}, Stamp: []string{afterField}})
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case errors.Is(err, driver.ErrConflict):
		s.over = true
		return driver.ErrExpired
	case err == nil:
		s.expectEcho(o.Version)
	}
	return err
}

func (s *Session) deleteAbandoned(ctx context.Context) error {
	s.mu.Lock()
	keys := slices.Clone(s.self.abandoned)
	s.mu.Unlock()
	for _, key := range keys {
		if err := s.backend.Delete(ctx, key, 0); err != nil && !errors.Is(err, driver.ErrGone) {
			return err
		}
		s.mu.Lock()
		s.self.abandoned = slices.DeleteFunc(s.self.abandoned, func(k Key) bool { return k == key })
		s.mu.Unlock()
	}
	return nil
}

// End deletes the presence first, so that others can finish what it has no time for.
func (s *Session) End(ctx context.Context) error {
	s.mu.Lock()
	if s.over = true; s.self.stored {
		s.self.abandoned = append(s.self.abandoned, s.self.key)
		s.self.key, s.self.stored = Key{}, false
	}
	owned := maps.Clone(s.owned)
	s.mu.Unlock()
	if err := s.deleteAbandoned(ctx); err != nil {
		return err
	}

	byDocument := map[Key][]string{}
	for id, key := range owned {
		byDocument[key] = append(byDocument[key], id)
	}
	var removing errgroup.Group
	removing.SetLimit(sideBySide)
	for key, ids := range byDocument {
		removing.Go(func() error {
			if _, err := s.purge(ctx, key, func(e storedEntry) bool { return owned[e.ID] == key }); err != nil {
				return err
			}
			for _, id := range ids {
				s.forget(id)
			}
			return nil
		})
	}
	return removing.Wait()
}
