package etcd

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/internal/batch"
	"github.com/interlock/interlock/internal/driver"
)

// A leader that was frozen misses the renewals that its successor takes. When it wakes, it can
// revoke every lease that it knew, before it learns that it was replaced. So a renewal counts only
// for a lease that no earlier leader knew: after each election, a session moves its keys to a new one.

// A tenure says which leases a session has. It is replaced, never changed.
type tenure struct {
	lease  clientv3.LeaseID // 0 while the database has been too full to grant one
	term   uint64           // a raft term that had begun before lease was asked for
	former clientv3.LeaseID // the lease that keys are being moved from, or 0
}

// settledIn reports whether every key is on a lease that no leader before term has known.
func (t *tenure) settledIn(term uint64) bool { return t.term == term && t.former == 0 }

// takeLease gives the session a lease unless it has one, and returns a TTL of at least s.ttl.
func (s *session) takeLease(ctx context.Context, l *link) (time.Duration, error) {
	if err := s.leasing.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer s.leasing.Release(1)
	now := s.tenure.Load()
	if now.lease != 0 {
		return s.ttl, nil
	}
	return s.grant(ctx, l, *now)
}

// grant asks for a lease, and makes next the session's tenure with it.
func (s *session) grant(ctx context.Context, l *link, next tenure) (time.Duration, error) {
	granted, err := l.leases.Grant(ctx, int64(s.ttl/time.Second))
	if err != nil {
		return 0, err
	}
	next.lease = granted.ID
	s.tenure.Store(&next)
	return time.Duration(granted.TTL) * time.Second, nil
}

// leased returns the session's lease, and takes one if it has none yet.
func (s *session) leased(ctx context.Context) (_ clientv3.LeaseID, err error) {
	if s.tenure.Load().lease == 0 {
		err = s.links.do(ctx, func(ctx context.Context, l *link) error {
			_, err := s.takeLease(ctx, l)
			return err
		})
	}
	return s.tenure.Load().lease, err
}

// revoke ends a lease and deletes its keys, unless it is 0 or over already.
func (s *session) revoke(ctx context.Context, lease clientv3.LeaseID) error {
	if lease == 0 {
		return nil
	}
	err := s.links.do(ctx, func(ctx context.Context, l *link) error {
		_, err := l.leases.Revoke(ctx, lease)
		return err
	})
	if errors.Is(err, driver.ErrExpired) {
		return nil
	}
	return err
}

// move puts the session's keys on a new lease, in term or later, and revokes the former one.
// If an earlier call was cut short, it finishes that move instead.
//
// Every key that was stored before the new lease took over is moved. One that arrives on the
// former lease after that may go with it, so Enqueue and Read confirm no key there.
func (s *session) move(ctx context.Context, term uint64) error {
	if now := s.tenure.Load(); now.former == 0 {
		if err := s.links.do(ctx, func(ctx context.Context, l *link) error {
			_, err := s.grant(ctx, l, tenure{term: term, former: now.lease})
			return err
		}); err != nil {
			return fmt.Errorf("taking a new lease after an election: %w", err)
		}
		s.unmoved = s.ownKeys()
	}
	now := s.tenure.Load()
	if err := s.moveKeys(ctx, now); err != nil {
		return fmt.Errorf("moving %d keys to a new lease after an election: %w", len(s.unmoved), err)
	}
	if err := s.revoke(ctx, now.former); err != nil {
		return err
	}
	s.tenure.Store(&tenure{lease: now.lease, term: now.term})
	return nil
}

func (s *session) ownKeys() (keys []string) {
	if s.cfg.Entries != nil {
		for t, ids := range s.cfg.Entries() {
			for _, id := range ids {
				keys = append(keys, s.keys.locate(t, id).key)
			}
		}
	}
	return keys
}

// moveKeys leaves in s.unmoved the keys that may still be on the former lease.
// A key keeps its value and its creation revision, which is its token.
func (s *session) moveKeys(ctx context.Context, to *tenure) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(writeLimits.InFlight * writeLimits.Writes)
	var mu sync.Mutex
	var failed []string
	next := 0
	for ; next < len(s.unmoved) && ctx.Err() == nil; next++ {
		key := s.unmoved[next]
		group.Go(func() error {
			err := s.write(s.moves, batch.Write[*write]{Bytes: 2 * len(key), Op: &write{
				ctx:        ctx,
				conditions: []clientv3.Cmp{clientv3.Compare(clientv3.LeaseValue(key), "=", to.former)},
				then:       []clientv3.Op{clientv3.OpPut(key, "", clientv3.WithIgnoreValue(), clientv3.WithLease(to.lease))},
			}})
			if err != nil {
				mu.Lock()
				defer mu.Unlock()
				failed = append(failed, key)
			}
			return err
		})
	}
	err := group.Wait()
	if s.unmoved = append(failed, s.unmoved[next:]...); err == nil && len(s.unmoved) > 0 {
		return context.Cause(ctx)
	}
	return err
}
