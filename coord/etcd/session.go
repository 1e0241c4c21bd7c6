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

// A session is a lease, and a new one after each election.
type session struct {
	store  *store
	cfg    driver.SessionConfig
	keys   layout
	links  *linker
	writes *batch.Sender[*write]
	moves  *batch.Sender[*write] // apart, since an election can leave every turn of writes waiting for its answer
	tenure atomic.Pointer[tenure]
	ttl    time.Duration
	// leasing is held while a lease is asked for, so that no renewal passes it and counts from later.
	leasing *semaphore.Weighted

	// Only Renew touches these.
	renewalFailed bool     // the last one
	unmoved       []string // keys that may be on the former lease
}

func newSession(st *store, cfg driver.SessionConfig, links *linker) *session {
	s := &session{store: st, cfg: cfg, keys: st.keys, links: links, leasing: semaphore.NewWeighted(1)}
	s.writes, s.moves = batch.NewSender(writeLimits, s.send), batch.NewSender(writeLimits, s.send)
	s.tenure.Store(&tenure{})
	return s
}

// begin proves the right to write, with a put that never runs, and takes a lease. A full
// database refuses both, and then gets a session that can only read and remove for now.
func (s *session) begin(ctx context.Context, ttl time.Duration) error {
	s.ttl = time.Duration(math.Ceil(ttl.Seconds())) * time.Second
	probe := s.keys.probe()
	never := clientv3.Compare(clientv3.CreateRevision(probe), "<", 0)
	probed, err := s.commit(ctx, when(never, clientv3.OpPut(probe, "")))
	if errors.Is(err, rpctypes.ErrPermissionDenied) {
		return fmt.Errorf("the user needs readwrite on the prefix %q: %w", s.keys.queue(""), err)
	}
	if err == nil {
		s.tenure.Store(&tenure{term: probed.Header.GetRaftTerm()})
		err = s.links.do(ctx, func(ctx context.Context, l *link) error {
			granted, err := s.takeLease(ctx, l)
			if err != nil {
				return err
			}
			s.ttl = granted
			// The proxy cancels a renewal's stream as soon as it has the request. Other faults are for Renew.
			_, err = l.leases.KeepAliveOnce(ctx, s.tenure.Load().lease)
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

func (s *session) TTL() time.Duration { return s.ttl }

func (s *session) Renew(ctx context.Context) (time.Time, error) {
	since, term, err := s.keepAlive(ctx)
	for err == nil && term != 0 && !s.tenure.Load().settledIn(term) {
		err = s.move(ctx, term)
	}
	return since, err
}

// keepAlive is keepAliveOn with the present link, which it gives up if the member has failed.
func (s *session) keepAlive(ctx context.Context) (since time.Time, term uint64, err error) {
	err = s.links.do(ctx, func(ctx context.Context, l *link) (err error) {
		since = time.Now()
		replies := l.replies.Load()
		term, err = s.keepAliveOn(ctx, l)
		if err = classify(err); driver.IsDefinite(err) || needsLogin(err) || isAny(err, errNewTerm, context.Canceled) {
			return err
		}
		// A member that answers other calls may only be busy, and gets a second chance.
		if l.replies.Load() == replies || s.renewalFailed {
			l.fail(fmt.Errorf("renewal: %w", err))
		}
		return err
	})
	s.renewalFailed = err != nil
	return since, term, err
}

// keepAliveOn extends the lease, and returns the present term, or 0 if there is no lease. A deposed
// leader would say yes too, so a quorum read must then show that no later term has begun.
func (s *session) keepAliveOn(ctx context.Context, l *link) (term uint64, err error) {
	if _, err := s.takeLease(ctx, l); errors.Is(classify(err), rpctypes.ErrNoSpace) {
		return 0, s.probe(ctx, l)
	} else if err != nil {
		return 0, err
	}
	renewed, err := l.leases.KeepAliveOnce(ctx, s.tenure.Load().lease)
	if err != nil {
		return 0, err
	}
	confirmed, err := l.kv.Get(ctx, s.keys.probe())
	if err == nil && confirmed.Header.GetRaftTerm() != renewed.GetRaftTerm() {
		return 0, errNewTerm
	}
	return renewed.GetRaftTerm(), err
}

func (s *session) End(ctx context.Context) error {
	now := s.tenure.Load()
	if err := s.revoke(ctx, now.lease); err != nil {
		return err
	}
	return s.revoke(ctx, now.former)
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
