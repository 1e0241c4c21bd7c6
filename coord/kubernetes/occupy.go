package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/interlock/interlock/internal/casstore"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
)

// candidateAnnotation has the Lease of the election in which our last holder stood, and its entry's ID and token.
// client-go leaves it in place, so it counts only while holderIdentity ends with that entry's UUID.
const candidateAnnotation = prefix + "candidate"

var leaseNamePattern = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)

func (*store) CheckLease(name string) error {
	if len(name) > 253 || !leaseNamePattern.MatchString(name) {
		return invalid("%.260q is no name for a Lease, which has at most 253 lower-case letters, digits, '-' and '.'", driver.ShowName(name))
	}
	return nil
}

// occupant returns the holder of l as the election t sees it, and its entry's token if it has one.
func (s *shares) occupant(l *lease, t driver.Topic) (_ driver.Occupant, token int64) {
	if l == nil {
		return driver.Occupant{}, 0
	}
	var election, id string
	_, err := fmt.Sscan(l.Metadata.Annotations[candidateAnnotation], &election, &id, &token)
	if _, ours := driver.ParseID(id); err != nil || !ours || election != s.election(t) || !strings.HasSuffix(l.Spec.Holder, "_"+driver.UUID(id)) {
		id, token = "", 0
	}
	return driver.Occupant{Identity: l.Spec.Holder, Entry: id}, token
}

func (s *shares) election(t driver.Topic) string {
	return s.api.layout.key(casstore.Document, t.Name).Name
}

// read returns the latest state of a shared Lease, or nil, and has the watch report it from now on.
func (s *shares) read(ctx context.Context, name string) (*lease, error) {
	l, _, err := s.api.lease(ctx, casstore.Key{Kind: shared, Name: name}, request{method: http.MethodGet, name: name})
	if errors.Is(err, driver.ErrGone) {
		return nil, nil
	}
	return l, err
}

func (s *session) Occupant(ctx context.Context, t driver.Topic, name string) (driver.Occupant, error) {
	s.shares.mu.Lock()
	s.shares.observed[observation{name, t}] = true
	s.shares.mu.Unlock()
	l, err := s.shares.read(ctx, name)
	occupant, _ := s.shares.occupant(l, t)
	return occupant, err
}

func (s *session) Occupy(ctx context.Context, t driver.Topic, e driver.Entry, name string) error {
	c := contest{shares: s.shares, token: e.Token, bid: &bid{
		lease: name, holder: entry.MetaOf(e).Identity + "_" + driver.UUID(e.ID), topic: t, id: e.ID, news: make(chan struct{}, 1),
	}}
	c.mu.Lock()
	c.bids[e.ID] = c.bid
	c.mu.Unlock()
	return c.run(ctx)
}

// A contest is the wait of a bid for its Lease.
type contest struct {
	*shares
	*bid
	token int64     // of the bid's entry
	rival spec      // as last seen
	free  time.Time // when that rival's term is over, unless it writes again
}

// run reads the Lease once for each TTL, and after a failure. Otherwise the watch keeps it informed.
func (c *contest) run(ctx context.Context) error {
	for readAt := time.Now(); ; {
		wake := readAt
		if !c.free.IsZero() && c.free.Before(wake) {
			wake = c.free
		}
		select {
		case <-c.news:
		case <-time.After(time.Until(wake)):
		case <-ctx.Done():
			return ctx.Err()
		}
		read := !time.Now().Before(readAt)
		switch won, err := c.step(ctx, read); {
		case won:
			return nil
		case driver.IsPermanent(err) && !driver.IsLoginRefused(err):
			return err
		case err != nil:
			select {
			case <-time.After(c.ttl/100 + rand.N(c.ttl/30)):
			case <-ctx.Done():
			}
			readAt = time.Now()
		case read:
			readAt = time.Now().Add(c.ttl)
		}
	}
}

// step takes the Lease if it is free.
func (c *contest) step(ctx context.Context, read bool) (won bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, max(c.ttl/3, time.Second))
	defer cancel()
	c.mu.Lock()
	now := c.latest
	c.mu.Unlock()
	if read {
		l, err := c.read(ctx, c.lease)
		if now = (sighting{lease: l}); err == nil && l != nil {
			now.version, err = l.Metadata.version()
		}
		if err != nil {
			return false, err
		}
		if l != nil {
			c.saw(l, now.version, false)
		}
	}

	switch occupant, token := c.occupant(now.lease, c.topic); {
	case now.lease == nil: // a holder whose Lease was deleted may lead until its time is up
	case now.Spec.Strategy != "":
		return false, fmt.Errorf("%w: the Lease %s has the strategy %q, so the control plane elects its holder; name another Lease", driver.ErrMismatch, c.lease, now.Spec.Strategy)
	case occupant.Identity == "", occupant.Entry != "" && token <= c.token: // our entry was granted, so earlier ones have stopped
		c.rival, c.free = spec{}, time.Time{}
	case now.Spec != c.rival:
		c.rival, c.free = now.Spec, time.Now().Add(time.Duration(now.Spec.Seconds)*time.Second)
	}
	if time.Now().Before(c.free) {
		return false, nil
	}
	err := c.take(ctx, now.lease)
	return err == nil, err
}

// take replaces the state old of the Lease, or makes it if that is nil.
func (c *contest) take(ctx context.Context, old *lease) error {
	key := casstore.Key{Kind: shared, Name: c.lease}
	l := c.api.layout.newLease(key)
	l.Metadata.Annotations[candidateAnnotation] = fmt.Sprintf("%s %s %d", c.election(c.topic), c.id, c.token)
	c.mu.Lock()
	stamp := c.nextStamp()
	c.sent, c.mayHold = time.Now(), true
	c.mu.Unlock()
	l.Spec = spec{Holder: c.holder, Seconds: c.seconds, Acquired: stamp, Renewed: stamp}

	req := request{method: http.MethodPost, body: l}
	if old != nil {
		l.Metadata.ResourceVersion, l.Spec.Transitions = old.Metadata.ResourceVersion, old.Spec.Transitions+1
		req = request{method: http.MethodPatch, name: c.lease, body: mergePatch{l.Metadata, &l.Spec}}
	}
	taken, _, err := c.api.lease(ctx, key, req)
	var version int64
	if err == nil {
		version, err = taken.Metadata.version()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.won = version; err != nil {
		c.sent = time.Time{}
	}
	c.review(c.bid) // the watch may be ahead of the answer
	return err
}
