package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/mutex"
	"github.com/interlock/interlock/rwmutex"
	"github.com/interlock/interlock/semaphore"
)

var (
	interlock = contender{name: "interlock", role: ours, runs: func(workload) bool { return true }, prepare: prepareInterlock}
	cohort    = contender{
		name: "cohort", role: ours, prepare: inProcess(connectInterlock(mutex.Cohort(cohortSize))),
		runs: func(w workload) bool { return w.name == "hot" || w.name == "hot-1ms" },
	}
)

type interlockClient struct {
	*coord.Client
	recipe recipe
	opts   []mutex.Option
}

func openInterlock(ctx context.Context, t trial) (*coord.Client, error) {
	return coord.Open(ctx, t.site.cluster.URL("", t.addr), coord.WithSessionTTL(sessionTTL))
}

func connectInterlock(opts ...mutex.Option) connector {
	return func(ctx context.Context, t trial) (client, error) {
		c, err := openInterlock(ctx, t)
		return interlockClient{c, t.recipe, opts}, err
	}
}

func (c interlockClient) locker(_ context.Context, name string) (locker, error) {
	var writer, reader coord.Locker
	switch c.recipe {
	case exclusive:
		writer = mutex.New(c.Client, name, c.opts...)
	case permits:
		writer = semaphore.New(c.Client, name, semaphoreSize).Permits(1)
	case readWrite:
		rw := rwmutex.New(c.Client, name)
		writer, reader = rw, rw.Reader()
	}
	return func(ctx context.Context, shared bool) (func() error, error) {
		side := writer
		if shared {
			side = reader
		}
		hold, err := side.Lock(ctx)
		if err != nil {
			return nil, err
		}
		return hold.Release, nil
	}, nil
}

func (c interlockClient) close() { _ = c.Close() }

func prepareInterlock(ctx context.Context, t trial) (rig, error) {
	if t.shape == looping || t.shape == draining {
		return inProcess(connectInterlock())(ctx, t)
	}
	c, err := openInterlock(ctx, t)
	if err != nil {
		return nil, err
	}
	r := &holderRig{trial: t, client: c}
	if r.outer, err = mutex.New(c, t.lock).Lock(ctx); err == nil {
		err = t.site.settle(ctx)
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

// A holderRig runs the workloads of one client that already has a hold.
type holderRig struct {
	trial
	client *coord.Client
	outer  *coord.Hold
}

func (r *holderRig) close() { _ = r.client.Close() }

func (r *holderRig) run(ctx context.Context) (sample, error) {
	if r.shape == reentering {
		return r.reenter(ctx)
	}
	return r.holdAll(ctx)
}

func (r *holderRig) reenter(ctx context.Context) (sample, error) {
	m, within := mutex.New(r.client, r.lock), r.outer.Context()
	began := time.Now()
	for i := 0; i < r.size && ctx.Err() == nil; i++ {
		hold, err := m.Lock(within)
		if err != nil {
			return sample{}, err
		}
		if err := hold.Release(); err != nil {
			return sample{}, err
		}
	}
	s := sample{counted: r.size, total: r.size, elapsed: time.Since(began)}
	return s, ctx.Err()
}

// holdAll times the locking and the releasing, and weighs the client in between.
func (r *holderRig) holdAll(ctx context.Context) (sample, error) {
	holds := make([]*coord.Hold, r.size)
	nth := func(i int) *mutex.Mutex { return mutex.New(r.client, fmt.Sprint(r.lock, "-", i)) }
	s := sample{counted: r.size, total: r.size, memory: -memoryInUse()}
	timed := func(fn func(context.Context, int) error) error {
		defer func(began time.Time) { s.elapsed += time.Since(began) }(time.Now())
		return each(ctx, r.size, fn)
	}
	err := timed(func(ctx context.Context, i int) (err error) {
		holds[i], err = nth(i).Lock(ctx)
		return err
	})
	if err = errors.Join(err, r.site.settle(ctx)); err != nil {
		return s, err
	}
	s.memory += memoryInUse()
	if _, err := nth(r.size - 1).TryLock(ctx); !errors.Is(err, coord.ErrLocked) {
		return s, errors.Join(errOverlap, err)
	}
	err = timed(func(_ context.Context, i int) error { return holds[i].Release() })
	return s, err
}
