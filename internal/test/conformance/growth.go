package conformance

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/countdown"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/test/faultproxy"
	"github.com/interlock/interlock/multilock"
	"github.com/interlock/interlock/semaphore"
)

// These checks do some work at its usual size and at ten times that, and count the
// bytes on the wire for each item. With -v they also show its time and memory.
func growthChecks() []check {
	return []check{
		{"Growth_SemaphoreWaiters", alone | server, paged(staysFlat(volume(150), semaphoreWaiters))},
		{"Growth_Readers", alone | server, paged(staysFlat(volume(100), readersOneByOne))},
		{"Growth_ClientsOfOneMutex", alone | server, paged(crowded(staysFlat(20, clientsOfOneMutex)))},
		{"Growth_LatchIDs", alone | server, staysFlat(volume(300), latchIDs)},
		{"Growth_MultilockMembers", alone | server, staysFlat(volume(50), multilockMembers)},
		{"Growth_UpdatersOfOneValue", alone | server, staysFlat(20, updatersOfOneValue)},
	}
}

// A load opens its clients with open, and returns the work to measure, which has n items.
type load func(e *env, n int, open func() *coord.Client) (work func())

func staysFlat(usual int, l load) func(*env) {
	return func(e *env) {
		if e.store.Poll > 0 && !e.store.LongPolls {
			e.Skip("this store's clients must ask to hear of each change")
		}
		small, large := bytesForEach(e, usual, l), bytesForEach(e, 10*usual, l)
		e.that(large <= 2*small, "each of %d items took %d bytes, but each of %d only %d", 10*usual, large, usual, small)
	}
}

func bytesForEach(e *env, n int, l load) int64 {
	e.name = e.named(n)
	route := e.route(e.cluster.Addrs()...)
	wire := func() (total int64) {
		route.Each(func(p *faultproxy.Proxy) { total += p.Counters().BytesToServer + p.Counters().BytesToClient })
		return total
	}
	allocated := func() int64 {
		var m runtime.MemStats
		runtime.ReadMemStats(&m)
		return int64(m.TotalAlloc)
	}
	work := l(e, n, func() *coord.Client {
		// Heartbeats cost by the second, not by the item, so they are made rare.
		return e.open(e.url(route.Addrs()...), coord.WithSessionTTL(5*time.Minute))
	})
	bytes, heap, begun := wire(), allocated(), time.Now()
	work()
	bytes, heap = (wire()-bytes)/int64(n), (allocated()-heap)/int64(n)
	e.Logf("for each of %d: %d bytes on the wire, %d allocated, %v", n, bytes, heap, time.Since(begun)/time.Duration(n))
	return bytes
}

// paged skips a check on a store that can only list a queue whole.
func paged(run func(*env)) func(*env) {
	return func(e *env) {
		pages := false
		e.ok((*engine.Client)(e.admin()).Sessions().Do(e.ctx, func(_ context.Context, s driver.Session) error {
			_, pages = driver.As[driver.Pager](s)
			return nil
		}))
		if !pages {
			e.Skip("this store can only list a queue whole")
		}
		run(e)
	}
}

func crowded(run func(*env)) func(*env) {
	return func(e *env) {
		if !e.store.Crowds {
			e.Skip("this server does not take 200 clients")
		}
		run(e)
	}
}

// drain has n callers wait behind a holder, and then take their turns.
func drain(e *env, holder *coord.Hold, n int, lock func(i int) coord.Locker) {
	waiters := make([]*task, n)
	for i := range waiters {
		waiters[i] = e.begin(func() error { return use(e.ctx, lock(i)) })
	}
	e.awaitEntriesWithin(time.Minute, e.name, n+1)
	e.release(holder)
	for _, w := range waiters {
		w.within(e, time.Minute).must(e)
	}
}

func semaphoreWaiters(e *env, n int, open func() *coord.Client) func() {
	const size = 4
	clients := []*coord.Client{open(), open(), open()}
	holder := e.lock(semaphore.New(e.admin(), e.name, size).Permits(size))
	return func() {
		drain(e, holder, n, func(i int) coord.Locker { return semaphore.New(clients[i%3], e.name, size).Permits(1) })
	}
}

func clientsOfOneMutex(e *env, n int, open func() *coord.Client) func() {
	locks := make([]coord.Locker, n)
	for i := range locks {
		locks[i] = newMutex(open(), e.name)
	}
	holder := e.lock(newMutex(e.admin(), e.name))
	return func() { drain(e, holder, n, func(i int) coord.Locker { return locks[i] }) }
}

func readersOneByOne(e *env, n int, open func() *coord.Client) func() {
	l := newReader(open(), e.name)
	return func() {
		holds := make([]*coord.Hold, n)
		for i := range holds {
			holds[i] = e.lock(l)
		}
		e.awaitLasting(e.name, n-1) // a hold that lasts costs more than a brief one, so at either size all must
		e.release(holds...)
	}
}

func latchIDs(e *env, n int, open func() *coord.Client) func() {
	l := countdown.New(open(), e.name, n)
	return func() {
		e.ok(repeat(n, func(i int) error { return l.CountDownOnce(e.ctx, e.named(i)) }))
		got(l.Count(e.ctx)).equals(e, 0)
	}
}

func multilockMembers(e *env, n int, open func() *coord.Client) func() {
	c, members := open(), make([]coord.Locker, n)
	var names []string
	for i := range members {
		members[i], names = newMutex(c, e.named(i)), append(names, e.named(i))
	}
	return func() {
		h := e.request(e.ctx, multilock.New(members...)).within(e, time.Minute).must(e)
		e.awaitLasting(slices.Max(names), 0) // as for readers
		e.release(h)
	}
}

func updatersOfOneValue(e *env, n int, open func() *coord.Client) func() {
	v := coord.NewValue[int](open(), e.name)
	return func() {
		e.together(n, func(ctx context.Context, _ int) error {
			_, err := v.Update(ctx, func(old int) (int, error) { return old + 1, nil })
			return err
		})
		got(v.Load(e.ctx)).equals(e, n)
	}
}
