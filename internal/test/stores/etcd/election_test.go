package etcd_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/etcdserver"
	"github.com/interlock/interlock/mutex"
)

// followersOf returns the leader of a cluster of three, and the others' addresses.
func followersOf(t *testing.T, cluster *testserver.Cluster) (*testserver.Node, []string) {
	t.Helper()
	leader, err := cluster.Leader()
	expect.OK(t, err)
	return leader, []string{cluster.Nodes[(leader.Index+1)%3].Addr, cluster.Nodes[(leader.Index+2)%3].Addr}
}

// A real leader revokes its expired leases only if it wins a race as it wakes, so the test does that too.
func TestAFrozenLeaderEndsNoHoldAsItWakes(t *testing.T) {
	onPrivate(t, etcdserver.Config{Nodes: 3}, func(t *testing.T, cluster *testserver.Cluster) {
		const ttl = 6 * time.Second
		ctx := expect.Context(t)
		leader, others := followersOf(t, cluster)
		admin, url := plainClient(t, others...), cluster.URL("frozen", others...)
		h := expect.Lock(t, expect.Client(t, url, coord.WithSessionTTL(ttl)), "x")
		granted := expect.Queue(t, expect.Client(t, url, coord.WithSessionTTL(ttl)), "x")
		known, err := admin.Leases(ctx)
		expect.OK(t, err)
		expect.Equal(t, "the leases", len(known.Leases), 2)

		expect.OK(t, leader.Pause())
		expect.Kept(t, ttl, h)
		expect.OK(t, leader.Resume())
		for _, lease := range known.Leases {
			if _, err := admin.Revoke(ctx, lease.ID); err != nil {
				expect.Is(t, err, rpctypes.ErrLeaseNotFound)
			}
		}
		expect.Kept(t, time.Second, h)
		expect.HandOff(t, h, granted)
	})
}

// Entries are made and removed while their session moves from lease to lease.
func TestElectionsCostABusyClientNoHold(t *testing.T) {
	onPrivate(t, etcdserver.Config{Nodes: 3}, func(t *testing.T, cluster *testserver.Cluster) {
		ctx, admin := expect.Context(t), plainClient(t, cluster.Addrs()...)
		c := expect.Client(t, cluster.URL("busy"), coord.WithSessionTTL(6*time.Second))
		var idle []*coord.Hold
		for i := range 200 {
			idle = append(idle, expect.Lock(t, c, "idle/"+strconv.Itoa(i)))
		}
		var done atomic.Bool
		var workers sync.WaitGroup
		stop := func() { done.Store(true); workers.Wait() }
		defer stop()
		for i := range 16 {
			workers.Go(func() {
				for m := mutex.New(c, "busy/"+strconv.Itoa(i/2)); !done.Load() && ctx.Err() == nil; {
					if err := m.Do(ctx, func(context.Context) error { return nil }); err != nil {
						t.Error(err)
					}
				}
			})
		}

		onlyLease := func() clientv3.LeaseID {
			if all, err := admin.Leases(ctx); err == nil && len(all.Leases) == 1 {
				return all.Leases[0].ID
			}
			return 0
		}
		for range 3 {
			var before clientv3.LeaseID
			expect.Until(t, "the client has one lease", func() bool { before = onlyLease(); return before != 0 })
			leader, others := followersOf(t, cluster)
			next, err := admin.Status(ctx, others[0])
			expect.OK(t, err)
			expect.OK(t, errorOf(plainClient(t, leader.Addr).MoveLeader(ctx, next.Header.MemberId)))
			expect.Until(t, "the client has only a new lease", func() bool { now := onlyLease(); return now != 0 && now != before })
		}
		stop()
		for _, h := range idle {
			expect.OK(t, h.Release())
		}
	})
}
