package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// A client is one connection of a Go library to a store.
type client interface {
	// locker returns one worker's handle on the lock called name.
	locker(ctx context.Context, name string) (locker, error)
	close()
}

// A locker takes its lock. shared is set only for the readers of a rwmutex.
type locker func(ctx context.Context, shared bool) (release func() error, err error)

type connector func(ctx context.Context, t trial) (client, error)

var (
	errOverlap = errors.New("exclusion was violated")
	// errGaveUp ends a wait that has outlasted its round. It counts as far as it got.
	errGaveUp = errors.New("gave up waiting")
)

// A room counts who is inside a lock.
type room struct {
	capacity int64
	used     atomic.Int64
}

func newRoom(w workload) *room {
	if w.recipe == permits {
		return &room{capacity: semaphoreSize}
	}
	return &room{capacity: int64(w.size)}
}

// A worker is one goroutine's part in a trial.
type worker struct {
	workload
	lock locker
	room *room
}

// turn takes the lock once, and returns when it was granted.
func (w *worker) turn(ctx context.Context, shared bool) (granted time.Time, err error) {
	release, err := w.lock(ctx, shared)
	if err != nil {
		return granted, err
	}
	weight := w.room.capacity
	if shared || w.recipe == permits {
		weight = 1
	}
	crowded := w.room.used.Add(weight) > w.room.capacity
	granted = time.Now()
	time.Sleep(w.work)
	w.room.used.Add(-weight)
	if err = release(); crowded {
		return granted, errOverlap
	}
	return granted, err
}

// A goRig runs a looping or draining workload in this process.
type goRig struct {
	trial
	workers    []*worker
	disconnect func()

	// While draining.
	waiters  *errgroup.Group
	release  func() error
	baseline int64
}

// inProcess returns how to prepare a trial of a Go library.
func inProcess(connect connector) func(context.Context, trial) (rig, error) {
	return func(ctx context.Context, t trial) (rig, error) {
		r := &goRig{trial: t}
		if err := r.prepare(ctx, connect); err != nil {
			r.close()
			return nil, err
		}
		return r, nil
	}
}

func (r *goRig) prepare(ctx context.Context, connect connector) error {
	clients := make([]client, r.clients)
	r.disconnect = sync.OnceFunc(func() {
		var all sync.WaitGroup
		for _, c := range clients {
			if c != nil {
				all.Go(c.close)
			}
		}
		all.Wait()
	})
	err := each(ctx, len(clients), func(_ context.Context, i int) error {
		c, err := connect(ctx, r.trial)
		if err == nil {
			clients[i] = c
		}
		return err
	})
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, r.disconnect) // not every library heeds a context

	common := newRoom(r.workload)
	r.workers = make([]*worker, r.size)
	err = each(ctx, r.size, func(_ context.Context, i int) (err error) {
		w, name := &worker{workload: r.workload, room: common}, r.lock
		if r.apart {
			w.room, name = newRoom(r.workload), fmt.Sprint(name, "-", i)
		}
		r.workers[i] = w
		w.lock, err = clients[i%len(clients)].locker(ctx, name)
		return err
	})
	if err != nil {
		return err
	}
	if err := r.rehearse(ctx); err != nil {
		return err
	}
	if r.shape == draining {
		return r.queueUp(ctx, clients[0], common)
	}
	return nil
}

// rehearse gives each client one turn at each lock, to open connections and make parent nodes.
func (r *goRig) rehearse(ctx context.Context) error {
	turn := func(ctx context.Context, i int) error {
		_, err := r.workers[i].turn(ctx, false)
		return err
	}
	if r.apart {
		return each(ctx, r.size, turn)
	}
	for i := range min(r.size, r.clients) {
		if err := turn(ctx, i); err != nil {
			return err
		}
	}
	return nil
}

// queueUp takes the lock and has every worker wait for it.
func (r *goRig) queueUp(ctx context.Context, c client, common *room) error {
	lock, err := c.locker(ctx, r.lock)
	if err != nil {
		return err
	}
	if r.release, err = lock(ctx, false); err != nil {
		return err
	}
	common.used.Add(common.capacity)
	r.waiters, ctx = errgroup.WithContext(ctx)
	gate := make(chan struct{})
	for _, w := range r.workers {
		r.waiters.Go(func() error {
			<-gate
			_, err := w.turn(ctx, false)
			return err
		})
	}
	r.baseline = memoryInUse()
	close(gate)
	return nil
}

func (r *goRig) run(ctx context.Context) (sample, error) {
	if r.shape == draining {
		return r.drain()
	}
	waits := make([][]time.Duration, r.size)
	var counted, total atomic.Int64
	end := time.Now().Add(r.length)
	workers, ctx := errgroup.WithContext(ctx)
	for i, w := range r.workers {
		workers.Go(func() error {
			for n, asked := i, time.Now(); asked.Before(end); n, asked = n+1, time.Now() {
				granted, err := w.turn(ctx, r.recipe == readWrite && n%(readsPerWrite+1) != 0)
				if errors.Is(err, errGaveUp) {
					waits[i] = append(waits[i], time.Since(asked))
					return nil
				}
				if err != nil {
					return err
				}
				total.Add(1)
				if waits[i] = append(waits[i], granted.Sub(asked)); granted.Before(end) {
					counted.Add(1)
				}
			}
			return nil
		})
	}
	err := workers.Wait()
	return sample{counted: int(counted.Load()), total: int(total.Load()), elapsed: r.length, waits: slices.Concat(waits...)}, err
}

func (r *goRig) drain() (sample, error) {
	s := sample{counted: r.size, total: r.size, memory: memoryInUse() - r.baseline}
	common := r.workers[0].room
	common.used.Add(-common.capacity)
	began := time.Now()
	if err := r.release(); err != nil {
		return s, err
	}
	err := r.waiters.Wait()
	s.elapsed = time.Since(began)
	return s, err
}

func (r *goRig) close() {
	r.disconnect()
	if r.waiters != nil {
		_ = r.waiters.Wait() // drain reports their errors
	}
}

// each calls fn for 0 to n-1, up to 64 at once.
func each(ctx context.Context, n int, fn func(context.Context, int) error) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(64)
	for i := 0; i < n && ctx.Err() == nil; i++ {
		calls.Go(func() error { return fn(ctx, i) })
	}
	calls.Go(func() error { return context.Cause(ctx) })
	return calls.Wait()
}

// memoryInUse returns the bytes of live objects and of goroutines' stacks.
func memoryInUse() int64 {
	runtime.GC()
	runtime.GC() // empties sync.Pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}
