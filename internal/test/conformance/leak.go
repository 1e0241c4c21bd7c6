package conformance

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"go.uber.org/goleak"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/cron"
	"github.com/interlock/interlock/group"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/leader"
	"github.com/interlock/interlock/mutex"
	"github.com/interlock/interlock/once"
	"github.com/interlock/interlock/shard"
)

func leakChecks() []check {
	return []check{
		{"G10_NoGoroutineOutlivesClose", alone, noGoroutineOutlivesClose},
		{"G07_IdleNamesLeaveNothing", alone, idleNamesLeaveNothing},
		{"G09_HandOverHandKeepsNoReleasedHold", alone, handOverHandKeepsNothing},
	}
}

func noGoroutineOutlivesClose(e *env) {
	e.ok(e.client().Close()) // starts whatever a store's client runs once per process
	snapshot := goleak.IgnoreCurrent()
	c := e.client()
	var pending []*task
	for _, r := range recipes {
		l := r.rival(c, e.named(r.name))
		e.lock(l)
		pending = append(pending, e.begin(func() error { return use(e.ctx, l) }))
	}
	for _, g := range otherGates[1:] {
		if g.keepers == 0 { // so it is shut to begin with
			pending = append(pending, e.begin(func() error { return g.pass(e.ctx, c, e.named(g.name)) }))
		}
	}
	untilEnd := func(ctx context.Context) error { <-ctx.Done(); return context.Cause(ctx) }
	for _, run := range []func() error{
		func() error { return group.New[int](c, e.named("group")).Run(e.ctx, 0, untilEnd) },
		func() error { return cron.New(c, e.named("cron"), "@yearly").Run(e.ctx, nil) },
		func() error { return got(once.Flight(e.ctx, c, e.named("flight"), valued(untilEnd))).err },
		func() error { return got(once.Flight(e.ctx, c, e.named("flight"), valued(untilEnd))).err },
		func() error {
			return shard.New(c, e.named("shards"), 3).Run(e.ctx, func(ctx context.Context, _ int) error { return untilEnd(ctx) })
		},
	} {
		pending = append(pending, e.begin(run))
	}
	e.aside(mutex.New(c, e.name).Sync(ignoreLoss).Lock).must(e)
	receive(e, follow(e, coord.NewValue[int](c, e.name).Watch(e.ctx)), "the current state")
	receive(e, follow(e, leader.New[string](c, e.named("campaign")).Observe(e.ctx)), "the current term")
	pending[0].blocked(e)
	e.ok(c.Close())
	for _, waiter := range pending {
		waiter.fails(e, coord.ErrClosed)
	}
	e.ok(goleak.Find(snapshot))
}

// churn locks and releases n names, of every recipe in turn. One name in ten
// also has a waiter that gives up.
func churn(e *env, a, b *coord.Client, stem string, n int) {
	const workers = 16
	e.together(workers, func(ctx context.Context, worker int) error {
		return repeat(n/workers, func(i int) error {
			r, name := recipes[(worker+i)%len(recipes)], fmt.Sprintf("%s/%d/%d", stem, i, worker)
			h, err := r.rival(a, name).Lock(ctx)
			if err != nil {
				return err
			}
			if i%10 == 0 {
				limit := time.Duration(1+i%7*25) * time.Millisecond
				if _, err := coord.MaxWait(r.lock(b, name), limit).Lock(ctx); !errors.Is(err, context.DeadlineExceeded) {
					return fmt.Errorf("a wait for a held lock gave %w", err)
				}
			}
			return h.Release()
		})
	})
}

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // empties pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func handOverHandKeepsNothing(e *env) {
	c, steps := e.client(), volume(3000)
	h := got(newMutex(c, e.name).Lock(e.ctx))
	walk := func(steps int) {
		for i := range steps {
			e.ok(h.err)
			next := got(newMutex(c, e.named(i%3)).Lock(h.value.Context()))
			e.release(h.value)
			h = next
		}
	}
	walk(99) // fills pools and buffers
	before := heapInUse()
	walk(steps)
	e.eventually(patience, func() error {
		if grown := heapInUse() - before; grown > int64(steps)*64+128<<10 {
			return fmt.Errorf("the heap grew by %d bytes over %d holds", grown, steps)
		}
		return nil
	})
	e.release(h.must(e))
}

func idleNamesLeaveNothing(e *env) {
	const (
		tidying      = 30 * time.Second
		heapPerName  = 64 // less than any name and the map slot to keep it in
		heapOverhead = 256 << 10
	)
	names := sized(volume(3000), 100_000)
	measure := func() (f testserver.Footprint) {
		if e.cluster != nil {
			f = e.footprint()
		}
		return f
	}
	unopened := measure()
	a, b := e.client(), e.client()
	churn(e, a, b, e.named("warm"), 320) // fills pools and buffers
	time.Sleep(settle)
	idle, goroutines, heap := measure(), runtime.NumGoroutine(), heapInUse()
	// The baseline must not hide what the warm-up left, so it is bounded too.
	const perClient = 8
	idle.Items = min(idle.Items, unopened.Items+2*perClient)
	idle.Watches = min(idle.Watches, unopened.Watches+2*perClient)

	churn(e, a, b, e.name, names)
	e.eventually(tidying, func() error {
		now := measure()
		switch {
		case now.Items > idle.Items || now.Watches > idle.Watches || now.Sessions > idle.Sessions:
			return fmt.Errorf("the store has %+v, up from %+v", now, idle)
		case runtime.NumGoroutine() > goroutines+2*perClient:
			return fmt.Errorf("there are %d goroutines, up from %d", runtime.NumGoroutine(), goroutines)
		}
		if grown := heapInUse() - heap; grown > int64(names)*heapPerName+heapOverhead {
			return fmt.Errorf("the heap grew by %d bytes over %d names", grown, names)
		}
		return nil
	})

	e.ok(errors.Join(a.Close(), b.Close()))
	e.eventually(tidying, func() error {
		if now := measure(); now.Watches > unopened.Watches || now.Sessions > unopened.Sessions {
			return fmt.Errorf("after Close the store has %+v, up from %+v", now, unopened)
		}
		return nil
	})
}
