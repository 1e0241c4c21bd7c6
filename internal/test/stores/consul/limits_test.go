package consul_test

import (
	"crypto/rand"
	"fmt"
	"iter"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/mutex"
)

func TestSessionsHaveNoChecksAndAnAllowedTTL(t *testing.T) {
	c := stock.Get(t)
	client := admin(t, c)
	for asked, granted := range map[time.Duration]string{2 * time.Second: "10s", 11 * time.Second: "11s"} {
		h := expect.Lock(t, expect.Client(t, c.URL("ttl"), coord.WithSessionTTL(asked)), "x")
		pairs, _, err := client.KV().List("ttl/@queue/x/@", nil)
		expect.OK(t, err)
		s, _, err := client.Session().Info(pairs[0].Session, nil)
		expect.OK(t, err)
		if s.TTL != granted || len(s.Checks)+len(s.NodeChecks) > 0 || s.Behavior != api.SessionBehaviorDelete || s.LockDelay > time.Millisecond {
			t.Errorf("asking for %v gave %+v", asked, s)
		}
		_, err = client.Session().Destroy(s.ID, nil)
		expect.OK(t, err)
		expect.Lost(t, 2*time.Second, h)
	}
}

func TestAThousandHoldsFitTheConnectionLimit(t *testing.T) {
	testserver.Extended(t)
	c := stock.Get(t)
	proxy := expect.Proxy(t, c.Nodes[0].Addr)
	a, b := expect.Client(t, c.URL("many", proxy.Addr())), expect.Client(t, c.URL("many"))
	ctx := expect.Context(t)
	holds := make([]*coord.Hold, 1000)
	var locking errgroup.Group
	for i := range holds {
		locking.Go(func() (err error) {
			holds[i], err = mutex.New(a, fmt.Sprint(i)).Lock(ctx)
			return err
		})
	}
	expect.OK(t, locking.Wait())
	expect.Until(t, "only heartbeats flow", func() bool {
		before := proxy.Counters()
		time.Sleep(time.Second)
		return proxy.Counters().Sub(before).Writes <= 1
	})
	for i := 0; i < len(holds); i += 199 {
		expect.OK(t, b.Break(ctx, fmt.Sprint(i)))
		expect.Lost(t, 2*time.Second, holds[i])
	}
	if opened := proxy.Counters().Connections; opened > 60 {
		t.Errorf("opened %d connections", opened)
	}
}

// An agent counts an abandoned query as a connection until the query's wait is over.
func TestImpatientWaitersFitTheConnectionLimit(t *testing.T) {
	c := stock.Get(t)
	holder, waiter := expect.Client(t, c.URL("impatient")), expect.Client(t, c.URL("impatient"))
	for i := range 210 {
		expect.Lock(t, holder, fmt.Sprint(i))
		_, err := coord.MaxWait(mutex.New(waiter, fmt.Sprint(i)), 20*time.Millisecond).Lock(expect.Context(t))
		if err == nil {
			t.Fatal("granted twice")
		}
	}
	h := expect.Lock(t, holder, "last")
	expect.HandOff(t, h, expect.Queue(t, waiter, "last"))
}

func TestMoreWatchedValuesThanQueries(t *testing.T) {
	c := stock.Get(t)
	reader, writer := expect.Client(t, c.URL("values")), expect.Client(t, c.URL("values"))
	ctx := expect.Context(t)
	for i := range 12 {
		next, stop := iter.Pull2(coord.NewValue[int](reader, fmt.Sprint(i)).Watch(ctx))
		t.Cleanup(stop)
		sees := func(want int) {
			t.Helper()
			started := time.Now()
			if got, err, _ := next(); got != want || err != nil || time.Since(started) > 5*time.Second {
				t.Fatalf("watch %d gave %d, %v after %v; want %d before the safety check", i, got, err, time.Since(started), want)
			}
		}
		sees(0)
		value := coord.NewValue[int](writer, fmt.Sprint(i))
		_, err := value.Update(ctx, func(int) (int, error) { return 7, nil })
		expect.OK(t, err)
		sees(7)
		expect.OK(t, value.Delete(ctx))
		sees(0)
	}
}

func TestABurstDrains(t *testing.T) {
	testserver.Extended(t)
	c := stock.Get(t)
	expect.DrainsABurst(t, c.Nodes[0].Addr, 10*time.Second, 160*time.Millisecond, func(addrs ...string) string {
		return c.URL("burst", addrs...)
	})
}

// Whoever waits in shard.Claim or a barrier is woken only by the watch of the whole queue.
func TestNewsOfALongQueueComesWithinASecond(t *testing.T) {
	c, ctx := stock.Get(t), expect.Context(t)
	kv, root, keys := admin(t, c), rand.Text(), 0
	add := func(n int) {
		ops := make(api.TxnOps, n)
		for i := range ops {
			keys++
			ops[i] = &api.TxnOp{KV: &api.KVTxnOp{Verb: api.KVSet, Key: fmt.Sprint(root, "/@queue/x/@", keys)}}
		}
		_, _, _, err := kv.Txn().Txn(ops, nil)
		expect.OK(t, err)
	}
	for keys < 2560 { // more would time the race detector as it decodes them
		add(64)
	}
	store, err := driver.Open(c.URL(root, c.Nodes[0].Addr))
	expect.OK(t, err)
	news := changes{seen: make(chan struct{}, 1)}
	s, err := store.Connect(ctx, driver.SessionConfig{TTL: 10 * time.Second, Events: news})
	expect.OK(t, err)
	defer s.Close()

	expect.OK(t, s.Watch(ctx, driver.Topic{Space: driver.Queue, Name: "/x"}))
	for range 4 {
		add(1)
		expect.Receive(t, time.Second, "news of the new key", news.seen)
	}
}
