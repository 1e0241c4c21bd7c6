package compat_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/interlock/interlock/cron"
	"github.com/interlock/interlock/group"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/stores/compat/peer"
	"github.com/interlock/interlock/once"
	"github.com/interlock/interlock/shard"
)

// meetNewFormats has a released client come upon what only this version stores.
func meetNewFormats(t *testing.T, url string, released version) {
	old, now := released.open(t, url), current.open(t, url)
	refused := func(method string, argument any, cause string) {
		t.Helper()
		call := start[int](old, method, argument)
		expect.Next(t, "an answer", call.rpc.Done)
		expect.Fails(t, call.rpc.Error, cause)
	}

	sees(old, "CountMany", peer.Many{Name: "begun by the old", N: 1}, 99)
	sees(now, "CountMany", peer.Many{Name: "begun by the old", N: 35}, 65)
	sees(old, "CountMany", peer.Many{Name: "begun by the old", N: 36}, 64)
	sees(now, "CountMany", peer.Many{Name: "spilled", N: 35}, 65)
	refused("CountMany", peer.Many{Name: "spilled", N: 1}, "not readable")
	sees(now, "CountMany", peer.Many{Name: "spilled"}, 65)

	c := expect.Client(t, url)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	begun := make(chan struct{}, 1)
	work := func(ctx context.Context) error { begun <- struct{}{}; <-ctx.Done(); return ctx.Err() }
	valued := func(ctx context.Context) (int, error) { return 0, work(ctx) }
	for name, use := range map[string]func(name string){
		"group": func(name string) { _ = group.New[int](c, name).Run(ctx, 1, work) },
		"shard": func(name string) {
			_ = shard.New(c, name, 1).Run(ctx, func(ctx context.Context, _ int) error { return work(ctx) })
		},
		"once":   func(name string) { _, _ = once.Do(ctx, c, name, valued) },
		"flight": func(name string) { _, _ = once.Flight(ctx, c, name, valued) },
		"cron":   func(name string) { _, _ = cron.New(c, name, "@daily").Do(ctx, time.Now(), work) },
	} {
		running.Go(func() { use(name) })
		expect.Next(t, "a run of "+name, begun)
		for _, kind := range []peer.Kind{peer.Mutex, peer.Reader, peer.Writer} {
			old.do("FindMismatch", peer.Lock{Kind: kind, Name: name})
		}
	}
}
