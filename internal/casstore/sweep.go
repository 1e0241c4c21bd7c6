package casstore

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/internal/driver"
)

// Every session sees a chore at the same moment. Each waits by how little it has at stake,
// so that usually only one does it.
const (
	turnInLine = 50 * time.Millisecond  // for each live entry ahead of the session's own
	onlooker   = 250 * time.Millisecond // it only watches the queue
	bystander  = time.Second            // it does not care
)

func (s *Session) suspect() {
	select {
	case s.suspicious <- struct{}{}:
	default:
	}
}

// needsCare reports whether d has an entry of a suspect session, or is untidy.
func (s *Session) needsCare(d *document) bool {
	now := time.Now()
	return d.isUntidy() || slices.ContainsFunc(d.entries, func(e storedEntry) bool { return s.isSuspect(e.owner, now) })
}

// patience returns how long the session leaves the care of d to others.
func (s *Session) patience(d *document, now time.Time) time.Duration {
	var inLine time.Duration
	var blocked bool
	for _, e := range d.entries {
		switch {
		case s.isSuspect(e.owner, now):
			blocked = true
		case e.owner != s.self.key:
			inLine += turnInLine
		case blocked:
			return min(inLine, bystander+rand.N(bystander))
		case inLine == 0:
			return onlooker // the holder has no hurry
		}
	}
	if _, watched := s.watched[d.Key][driver.Queue]; watched && blocked {
		return onlooker + rand.N(onlooker)
	}
	return bystander + rand.N(bystander)
}

// sweep expires other sessions and tidies documents, until life ends.
func (s *Session) sweep(life context.Context) {
	timer := time.NewTimer(s.ttl)
	defer timer.Stop()
	for chores := (map[Key]chore{}); ; {
		select {
		case <-life.Done():
			return
		case <-s.suspicious:
		case <-timer.C:
		}
		var next time.Time
		chores, next = s.survey(chores)
		ctx, cancel := context.WithTimeout(life, s.attemptTime())
		var working errgroup.Group
		working.SetLimit(sideBySide)
		for key, c := range chores {
			if time.Now().After(c.due) {
				working.Go(func() error { return s.tidy(ctx, key) })
				c.due = time.Now().Add((onlooker + rand.N(onlooker)) << min(c.tries, 4)) // in case it fails
				c.tries++
				chores[key] = c
			}
			if c.due.Before(next) {
				next = c.due
			}
		}
		_ = working.Wait() // what failed is still a chore
		cancel()
		timer.Reset(time.Until(next))
	}
}

// A chore is an object that needs care.
type chore struct {
	due   time.Time
	tries int
}

// survey returns the chores, and when the next presence will be overdue. A session that
// holds and awaits nothing has none, so that it writes nothing.
func (s *Session) survey(earlier map[Key]chore) (chores map[Key]chore, next time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	chores, next = map[Key]chore{}, now.Add(s.ttl)
	add := func(key Key, patience time.Duration) {
		c, known := earlier[key]
		if due := now.Add(patience); !known || c.tries == 0 && patience < bystander && due.Before(c.due) {
			c.due = due
		}
		chores[key] = c
	}
	if s.over {
		return chores, next
	}
	for key, d := range s.mirror.documents {
		if _, watched := s.watched[key][driver.Queue]; (watched || s.self.stored) && s.needsCare(d) {
			add(key, s.patience(d, now))
		}
	}
	for key, seen := range s.mirror.presences {
		if now.Before(seen.expires) && seen.expires.Before(next) {
			next = seen.expires
		} else if s.self.stored && s.isSuspect(key, now) {
			add(key, bystander+rand.N(bystander))
		}
	}
	return chores, next
}

func (s *Session) tidy(ctx context.Context, key Key) (err error) {
	if key.Kind == Presence {
		_, err = s.expire(ctx, key)
		return err
	}
	s.mu.Lock()
	d := s.mirror.guess(key)
	s.mu.Unlock()
	if s.withoutDead(ctx, d).isUntidy() {
		_, err = s.purge(ctx, key, func(storedEntry) bool { return false })
	}
	return err
}
