package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/status"

	"github.com/interlock/interlock/internal/batch"
	"github.com/interlock/interlock/internal/driver"
)

// A session is a lease.
type session struct {
	store  *store
	cfg    driver.SessionConfig
	keys   layout
	links  *linker
	writes *batch.Sender[*write]
	lease  atomic.Int64 // 0 while the database has been too full to grant one
	ttl    time.Duration
	// leasing is held while a lease is asked for, so that no renewal passes it and counts from later.
	leasing *semaphore.Weighted

	renewalFailed bool // the last one; only Renew touches it
}

func newSession(st *store, cfg driver.SessionConfig, links *linker) *session {
	s := &session{store: st, cfg: cfg, keys: st.keys, links: links, leasing: semaphore.NewWeighted(1)}
	s.writes = batch.NewSender(writeLimits, s.send)
	return s
}

// begin proves the right to write, with a put that never runs, and takes a lease. A full
// database refuses both, and then gets a session that can only read and remove for now.
func (s *session) begin(ctx context.Context, ttl time.Duration) error {
	s.ttl = time.Duration(math.Ceil(ttl.Seconds())) * time.Second
	probe := s.keys.probe()
	never := clientv3.Compare(clientv3.CreateRevision(probe), "<", 0)
	_, err := s.commit(ctx, when(never, clientv3.OpPut(probe, "")))
	if errors.Is(err, rpctypes.ErrPermissionDenied) {
		return fmt.Errorf("the user needs readwrite on the prefix %q: %w", s.keys.queue(""), err)
	}
	if err == nil {
		err = s.links.do(ctx, func(ctx context.Context, l *link) error {
			granted, err := s.takeLease(ctx, l)
			if err != nil {
				return err
			}
			s.ttl = granted
			// The proxy cancels a renewal's stream as soon as it has the request. Other faults are for Renew.
			_, err = l.leases.KeepAliveOnce(ctx, clientv3.LeaseID(s.lease.Load()))
			if remote, ok := status.FromError(err); ok && remote.Message() == context.Canceled.Error() && ctx.Err() == nil {
				return errProxy
			}
			return nil
		})
	}
	if errors.Is(err, rpctypes.ErrNoSpace) {
		return nil
	}
	return err
}

// takeLease gives the session a lease unless it has one, and returns a TTL of at least s.ttl.
func (s *session) takeLease(ctx context.Context, l *link) (time.Duration, error) {
	if err := s.leasing.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer s.leasing.Release(1)
	if s.lease.Load() != 0 {
		return s.ttl, nil
	}
	granted, err := l.leases.Grant(ctx, int64(s.ttl/time.Second))
	if err != nil {
		return 0, err
	}
	s.lease.Store(int64(granted.ID))
	return time.Duration(granted.TTL) * time.Second, nil
}

// leased returns the session's lease, and takes one if it has none yet.
func (s *session) leased(ctx context.Context) (_ clientv3.LeaseID, err error) {
	if s.lease.Load() == 0 {
		err = s.links.do(ctx, func(ctx context.Context, l *link) error {
			_, err := s.takeLease(ctx, l)
			return err
		})
	}
	return clientv3.LeaseID(s.lease.Load()), err
}

func (s *session) TTL() time.Duration { return s.ttl }

func (s *session) Renew(ctx context.Context) (since time.Time, err error) {
	err = s.links.do(ctx, func(ctx context.Context, l *link) error {
		since = time.Now()
		replies := l.replies.Load()
		err := classify(s.renewOn(ctx, l))
		if driver.IsDefinite(err) || needsLogin(err) || isAny(err, errNewTerm, context.Canceled) {
			return err
		}
		// A member that answers other calls may only be busy, and gets a second chance.
		if l.replies.Load() == replies || s.renewalFailed {
			l.fail(fmt.Errorf("renewal: %w", err))
		}
		return err
	})
	s.renewalFailed = err != nil
	return since, err
}

// renewOn extends the lease. A deposed leader would say yes too, so a quorum
// read must then show that no later term has begun.
func (s *session) renewOn(ctx context.Context, l *link) error {
	if _, err := s.takeLease(ctx, l); errors.Is(classify(err), rpctypes.ErrNoSpace) {
		return s.probe(ctx, l)
	} else if err != nil {
		return err
	}
	renewed, err := l.leases.KeepAliveOnce(ctx, clientv3.LeaseID(s.lease.Load()))
	if err != nil {
		return err
	}
	confirmed, err := l.kv.Get(ctx, s.keys.probe())
	if err == nil && confirmed.Header.GetRaftTerm() != renewed.GetRaftTerm() {
		return errNewTerm
	}
	return err
}

func (s *session) End(ctx context.Context) error {
	if s.lease.Load() == 0 {
		return nil
	}
	err := s.links.do(ctx, func(ctx context.Context, l *link) error {
		_, err := l.leases.Revoke(ctx, clientv3.LeaseID(s.lease.Load()))
		return err
	})
	if errors.Is(err, driver.ErrExpired) {
		return nil
	}
	return err
}

func (s *session) Close() { s.links.close() }

func (s *session) Watch(ctx context.Context, t driver.Topic) error {
	return s.links.do(ctx, func(ctx context.Context, l *link) error {
		err := l.watch(ctx, t)
		if errors.Is(err, rpctypes.ErrPermissionDenied) {
			// Older servers say so of a stale token too. A read tells which it is.
			return cmp.Or(classify(s.probe(ctx, l)), err)
		}
		return err
	})
}

func (s *session) probe(ctx context.Context, l *link) error {
	_, err := l.kv.Get(ctx, s.keys.probe())
	return err
}

func (s *session) Unwatch(t driver.Topic) {
	if l := s.links.state.Load().link; l != nil {
		l.watches.unwatch(t)
	}
}

func (s *session) run(ctx context.Context, op clientv3.Op) (resp clientv3.OpResponse, err error) {
	err = s.links.do(ctx, func(ctx context.Context, l *link) (err error) {
		resp, err = l.kv.Do(ctx, op)
		return err
	})
	return resp, err
}

func (s *session) get(ctx context.Context, key string, opts ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	resp, err := s.run(ctx, clientv3.OpGet(key, opts...))
	return resp.Get(), err
}

func (s *session) commit(ctx context.Context, txn clientv3.Op) (*clientv3.TxnResponse, error) {
	resp, err := s.run(ctx, txn)
	return resp.Txn(), err
}

// when is a transaction that runs then if condition holds.
func when(condition clientv3.Cmp, then clientv3.Op) clientv3.Op {
	return clientv3.OpTxn([]clientv3.Cmp{condition}, []clientv3.Op{then}, nil)
}
