package main

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/kubeserver"
)

func TestPodsShareTheShards(t *testing.T) {
	cluster := testserver.Require(t, kubeserver.Config{})
	t.Setenv("KUBECONFIG", kubeserver.Kubeconfig(cluster, "", "token: "+kubeserver.Tenant))
	var served [shards]atomic.Bool
	var pods sync.WaitGroup
	t.Cleanup(pods.Wait)
	start := func() (count *atomic.Int64, stop func()) {
		ctx, stop := context.WithCancel(t.Context())
		count = new(atomic.Int64)
		pods.Go(func() {
			err := run(ctx, func(ctx context.Context, n int) error {
				if served[n].Swap(true) {
					t.Errorf("shard %d has two owners", n)
				}
				count.Add(1)
				<-ctx.Done()
				count.Add(-1)
				served[n].Store(false)
				return nil
			})
			if !errors.Is(err, context.Canceled) {
				t.Error(err)
			}
		})
		return count, stop
	}
	first, stopFirst := start()
	expect.Until(t, "one pod to have all", func() bool { return first.Load() == shards })
	second, _ := start()
	expect.Until(t, "each pod to have half", func() bool { return first.Load() == shards/2 && second.Load() == shards/2 })
	stopFirst()
	expect.Until(t, "the other pod to have all", func() bool { return second.Load() == shards })
}
