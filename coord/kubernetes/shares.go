package kubernetes

import (
	"context"
	"errors"
	"maps"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/interlock/interlock/internal/casstore"
	"github.com/interlock/interlock/internal/driver"
)

// shares are the Leases by which a session's elections contend with client-go's.
type shares struct {
	api     *api
	events  driver.Events
	ttl     time.Duration
	seconds int32 // the TTL as a Lease says it

	mu       sync.Mutex
	bids     map[string]*bid      // by the ID of their entry
	observed map[observation]bool // each is told of one change, and then reads again
}

// An observation is an election whose observers want to know who holds a Lease.
type observation struct {
	lease string
	topic driver.Topic
}

// A bid is one entry's contest for a Lease, and then its term.
type bid struct {
	lease, holder string
	topic         driver.Topic
	id            string
	news          chan struct{} // signals a change of latest

	// Guarded by the mutex.
	latest  sighting
	sent    time.Time // of the write that is under way to take the Lease, or of the last to extend it
	stamp   time.Time // the renewTime of that write
	mayHold bool      // such a write was sent
	won     int64     // the version that took the Lease, or 0
	lost    bool
}

// A sighting is a state of a Lease.
type sighting struct {
	*lease  // nil if there is none
	version int64
}

func newShares(a *api, cfg driver.SessionConfig) *shares {
	return &shares{
		api: a, events: cfg.Events, ttl: cfg.TTL, seconds: int32(math.Ceil(cfg.TTL.Seconds())),
		bids: map[string]*bid{}, observed: map[observation]bool{},
	}
}

// saw takes note of a state of a shared Lease.
func (s *shares) saw(l *lease, version int64, deleted bool) {
	name, now := l.Metadata.Name, sighting{l, version}
	if deleted {
		now.lease = nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.bids {
		if b.lease == name && version > b.latest.version {
			b.latest = now
			s.review(b)
			select {
			case b.news <- struct{}{}:
			default:
			}
		}
	}
	for o := range s.observed {
		if o.lease == name {
			delete(s.observed, o)
			s.events.Changed(o.topic)
		}
	}
}

// review ends a term if the Lease no longer says what we wrote. Even an empty holder
// is a loss, since any candidate may take that Lease at once.
func (s *shares) review(b *bid) {
	l := b.latest.lease
	if b.won != 0 && b.latest.version > b.won && (l == nil || l.Spec.Holder != b.holder || l.Spec.Seconds != s.seconds || l.Metadata.Deleted != "") {
		s.lose(b)
	}
}

func (s *shares) lose(b *bid) {
	if !b.lost {
		b.lost = true
		s.events.Removed(b.topic, b.id)
	}
}

// nextStamp returns a renewTime that client-go can tell from the last. It compares whole seconds.
func (b *bid) nextStamp() string {
	earliest := b.stamp.Truncate(time.Second).Add(time.Second)
	if b.stamp = time.Now().UTC(); b.stamp.Before(earliest) {
		b.stamp = earliest
	}
	return b.stamp.Format(casstore.TimeFormat)
}

// ifHeld patches b's Lease if b holds it, and otherwise returns ErrConflict.
func (s *shares) ifHeld(ctx context.Context, b *bid, ops ...operation) error {
	ops = slices.Insert(ops, 0, operation{Op: "test", Path: pointer(casstore.Holder), Value: b.holder})
	_, _, err := s.api.lease(ctx, casstore.Key{Kind: shared, Name: b.lease}, request{method: http.MethodPatch, name: b.lease, body: jsonPatch(ops)})
	if errors.Is(err, driver.ErrGone) {
		return driver.ErrConflict
	}
	return err
}

const secondsPointer = "/spec/leaseDurationSeconds"

// renew extends the Leases that were last written before since, the start of the session's lifetime.
// It returns an earlier start if a Lease is being taken, as client-go may be timing that already.
func (s *shares) renew(ctx context.Context, since time.Time) (time.Time, error) {
	var due []*bid
	s.mu.Lock()
	start := since
	for _, b := range s.bids {
		switch {
		case b.lost || b.sent.IsZero() || !b.sent.Before(since):
		case b.won != 0:
			due = append(due, b)
		case b.sent.Before(start):
			start = b.sent
		}
	}
	s.mu.Unlock()

	for _, b := range due {
		s.mu.Lock()
		sent, stamp := time.Now(), b.nextStamp()
		s.mu.Unlock()
		err := s.ifHeld(ctx, b, operation{Op: "test", Path: secondsPointer, Value: s.seconds}, operation{Op: "add", Path: pointer(casstore.Renewed), Value: stamp})
		if err != nil && !errors.Is(err, driver.ErrConflict) {
			return time.Time{}, err
		}
		s.mu.Lock()
		if b.sent = sent; err != nil {
			s.lose(b)
		}
		s.mu.Unlock()
	}
	return start, nil
}

// vacate ends an entry's bid, if it has one. It frees the Lease as client-go does. Deleting
// it would let a candidate in that had not seen a later holder.
func (s *shares) vacate(ctx context.Context, id string) error {
	s.mu.Lock()
	b := s.bids[id]
	mayHold := b != nil && b.mayHold
	if b != nil {
		s.lose(b) // a broken leader must stop now, even if its entry cannot be removed
	}
	s.mu.Unlock()
	if mayHold {
		err := s.ifHeld(ctx, b, operation{Op: "add", Path: pointer(casstore.Holder), Value: ""}, operation{Op: "add", Path: secondsPointer, Value: 1})
		if err != nil && !errors.Is(err, driver.ErrConflict) {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.bids, id)
	return nil
}

func (s *shares) vacateAll(ctx context.Context) error {
	s.mu.Lock()
	ids := slices.Collect(maps.Keys(s.bids))
	s.mu.Unlock()
	for _, id := range ids {
		if err := s.vacate(ctx, id); err != nil {
			return err
		}
	}
	return nil
}
