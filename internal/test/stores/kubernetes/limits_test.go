package kubernetes_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/interlock/interlock/barrier"
	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/faultproxy"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/kubeserver"
	"github.com/interlock/interlock/leader"
	"github.com/interlock/interlock/mutex"
	"github.com/interlock/interlock/once"
)

// TestFullQueueRefusesAtOnce also stores the largest value beside the queue.
func TestFullQueueRefusesAtOnce(t *testing.T) {
	const contenders = 800
	p := place{t, server.Get(t), "full"} // not in parallel, as it is a load
	c := p.client(coord.WithIdentity("payments-controller-7d9c6b5f4-x2x7q:1"), coord.WithSessionTTL(time.Minute))
	h := expect.Lock(t, c, "lock")
	ctx, cancel := context.WithCancel(t.Context())
	var waiters sync.WaitGroup
	defer waiters.Wait()
	defer cancel()
	refusals := make(chan error, contenders)
	for range contenders {
		waiters.Go(func() {
			_, err := mutex.New(c, "lock").Lock(ctx)
			refusals <- err
		})
	}
	expect.Says(t, expect.Next(t, "a refusal", refusals), coord.ErrInvalid, "queue is full", "Kubernetes")
	entries, err := c.Inspect(expect.Context(t), "lock")
	expect.OK(t, err)
	if len(entries) < store.MaxQueue {
		t.Errorf("the queue was full with %d entries", len(entries))
	}

	value, largest := coord.NewValue[string](c, "lock"), strings.Repeat("\xff", store.MaxValue)
	_, err = value.Update(expect.Context(t), func(string) (string, error) { return largest, nil })
	expect.OK(t, err)
	_, err = value.Update(expect.Context(t), func(old string) (string, error) { return old + "x", nil })
	expect.Says(t, err, coord.ErrInvalid, "65537", "65536")
	expect.OK(t, h.Err())
	cancel()
	waiters.Wait()
	expect.OK(t, h.Release())
}

func TestLargeAnswersLeaveRoomForNewCallers(t *testing.T) {
	p, result := newPlace(t), strings.Repeat("x", 60<<10)
	var stalled atomic.Bool
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stalled.Store(false)
	fly := func(c *coord.Client, fn func(context.Context) (string, error)) {
		if got, err := once.Flight(expect.Context(t), c, "flight", fn); err != nil || got != result {
			t.Errorf("a caller got %d bytes and %v", len(got), err)
		}
	}
	c, atOnce := p.client(), func(context.Context) (string, error) { return result, nil }
	awaitEntries := func(n int) {
		expect.Until(t, "the callers to queue", func() bool {
			entries, err := c.Inspect(t.Context(), "flight")
			return err == nil && len(entries) == n
		})
	}
	fly(c, func(context.Context) (string, error) {
		for range 3 {
			slow := p.behind(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				if stalled.Load() && strings.Contains(r.URL.Path, "-flight-") {
					w.WriteHeader(http.StatusBadGateway)
					return
				}
				server.ServeHTTP(w, r)
			})
			callers.Go(func() { fly(slow, atOnce) })
		}
		awaitEntries(4)
		stalled.Store(true)
		return result, nil
	})
	awaitEntries(3)
	callers.Go(func() { fly(c, atOnce) })
	awaitEntries(4)
}

func TestRoundThatCannotFitIsRefused(t *testing.T) {
	_, err := barrier.NewDouble(newPlace(t).client(), "round", store.MaxParties+1).Enter(expect.Context(t))
	expect.Says(t, err, coord.ErrInvalid, "81 parties", "Kubernetes")
}

func TestNewcomersTryGetsADeadHoldersLock(t *testing.T) {
	const ttl = 3 * time.Second
	p := newPlace(t)
	wire := expect.Proxy(t, p.cluster.Nodes[0].Addr)
	h := expect.Lock(t, expect.Client(t, p.cluster.URL(p.root, wire.Addr()), coord.WithSessionTTL(ttl)), "lock")
	wire.Blackhole(faultproxy.Both)
	cut := time.Now()
	expect.OK(t, testserver.Await(func(ctx context.Context) error {
		time.Sleep(ttl / 4)
		c, err := coord.Open(t.Context(), p.cluster.URL(p.root))
		if err != nil {
			return err
		}
		defer c.Close()
		next, err := mutex.New(c, "lock").TryLock(ctx)
		if err == nil {
			expect.Is(t, h.Err(), coord.ErrLost)
			expect.Succeeds(t, h, next)
		}
		return err
	}))
	t.Logf("a newcomer got the lock after %v", time.Since(cut))
}

// A client that had to match the Lease's version would lose each race against faster ones.
func TestSlowClientGetsItsTurnOnABusyLock(t *testing.T) {
	p := place{t, server.Get(t), "busy"} // not in parallel, as it is a load
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var fast sync.WaitGroup
	defer fast.Wait()
	defer cancel()
	var grants atomic.Int64
	for range 3 {
		m := mutex.New(p.client(), "lock")
		fast.Go(func() {
			for m.Do(ctx, func(context.Context) error { grants.Add(1); return nil }) == nil {
			}
		})
	}
	slow := p.behind(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		time.Sleep(150 * time.Millisecond)
		server.ServeHTTP(w, r)
	})
	expect.Until(t, "the lock to be busy", func() bool { return grants.Load() > 10 })
	for range 3 {
		expect.OK(t, expect.Lock(t, slow, "lock").Release())
	}
}

func TestHoldsOutlastARestartOfTheAPIServer(t *testing.T) {
	testserver.Extended(t) // G05_RestartsNeverOverlapHolds restarts it too, but allows a loss
	p := place{t, testserver.Require(t, kubeserver.Config{}), "restart"}
	ttl := coord.WithSessionTTL(time.Minute)
	h, err := leader.New[string](p.client(ttl), "election", leader.Lease("shared")).Campaign(expect.Context(t), "self")
	expect.OK(t, err)
	held := expect.Lock(t, p.client(ttl), "lock")
	granted := expect.Queue(t, p.client(ttl), "lock")
	expect.OK(t, errors.Join(p.cluster.Compact(), p.cluster.Nodes[0].Restart()))
	expect.HandOff(t, held, granted)
	expect.OK(t, h.Release())
}
