package conformance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/multilock"
	"github.com/interlock/interlock/mutex"
)

// detection is long enough for the deadlock detector to have looked.
const detection = 4 * time.Second

func deadlockChecks() []check {
	return slices.Concat(
		eachLock("G14_CycleHasOneVictim", long, reentrant, cycleHasOneVictim),
		[]check{
			{"G14_CycleOf2Processes", long | server, func(e *env) { cycleOfProcesses(e, 2) }},
			{"G14_CycleOf5Processes", long | server, func(e *env) { cycleOfProcesses(e, 5) }},
			{"G14_CycleWithinOneClient", long, cycleWithinOneClient},
			{"G14_CycleThroughAWaitingWriter", long, cycleThroughWaitingWriter},
			{"G14_CycleThroughAReentrysTurn", long, cycleThroughATurn},
			{"G14_CycleOfReentriesAlone", long, cycleOfTurns},
			{"G14_WaitForATurnIsNoDeadlock", long, waitForATurnIsNoDeadlock},
			{"G14_CycleThroughAMajority", long, cycleThroughAMajority},
			{"G14_CycleOfMajorities", long, cycleOfMajorities},
			{"G14_StuckMinorityIsNoDeadlock", long, stuckMinorityIsNoDeadlock},
			{"G14_DetectionCanBeTurnedOff", long, detectionCanBeTurnedOff},
			{"G14_LongChainIsNoDeadlock", long, longChainIsNoDeadlock},
			{"G14_ReleasedHoldIsNoEdge", long, releasedHoldIsNoEdge},
			{"G14_OrderedLockingIsNoDeadlock", long, orderedLockingIsNoDeadlock},
		},
	)
}

// reach takes next under h, then gives up both.
func reach(e *env, h *coord.Hold, next coord.Locker) *task {
	return e.begin(func() error { return errors.Join(use(h.Context(), next), h.Release()) })
}

// oneVictim checks that exactly one call fails, with a deadlock among names.
func oneVictim(e *env, calls []*task, names ...string) {
	e.Helper()
	victims := 0
	for _, c := range calls {
		if err := c.within(e, patience).err; err != nil {
			victims++
			e.is(err, coord.ErrDeadlock)
			e.mentions(err, names...)
		}
	}
	equal(e, victims, 1)
	for _, name := range names {
		e.awaitEntries(name, 0)
	}
}

func cross(e *env, r recipe, a, b *coord.Client) {
	x, y := e.named("x"), e.named("y")
	first, second := e.lock(r.lock(a, x)), e.lock(r.lock(b, y))
	oneVictim(e, []*task{reach(e, first, r.rival(a, y)), reach(e, second, r.rival(b, x))}, x, y)
}

func cycleHasOneVictim(e *env, r recipe) { cross(e, r, e.client(), e.client()) }

func cycleWithinOneClient(e *env) {
	c := e.client()
	cross(e, recipeNamed("mutex"), c, c)
}

func detectionCanBeTurnedOff(e *env) {
	c, y := e.client(coord.WithoutDeadlockDetection()), e.named("y")
	first, second := e.lock(newMutex(c, e.name)), e.lock(newMutex(c, y))
	stuck, freed := reach(e, first, newMutex(c, y)), reach(e, second, newMutex(c, e.name))
	time.Sleep(detection)
	stuck.pending(e)
	freed.pending(e)
	e.evict()
	stuck.fails(e, coord.ErrLost)
	freed.must(e)
}

func cycleOfProcesses(e *env, n int) {
	children := make([]*child, n)
	for i := range children {
		children[i] = e.launch(job{Role: "cycle", Name: e.named(i), Other: e.named((i + 1) % n)})
		children[i].expect(e, "held")
	}
	for _, c := range children {
		c.proceed(e)
	}
	victims := 0
	for _, c := range children {
		if line := c.expect(e, ""); line != "passed" {
			victims++
			e.that(strings.HasPrefix(line, "deadlock"), "a child said %q", line)
			for i := range n {
				e.mentions(errors.New(line), e.named(i))
			}
		}
		c.expect(e, "done")
	}
	equal(e, victims, 1)
}

// cycleThroughWaitingWriter has a reader wait, not for a holder, but for a
// writer ahead of it that holds nothing.
func cycleThroughWaitingWriter(e *env) {
	a, b, other := e.client(), e.client(), e.named("other")
	reading, holding := e.lock(newReader(a, e.name)), e.lock(newMutex(b, other))
	writer := e.begin(func() error { return use(e.ctx, newWriter(b, e.name)) })
	e.awaitEntries(e.name, 2)
	calls := []*task{writer, reach(e, reading, newMutex(a, other)), reach(e, holding, newReader(b, e.name))}
	oneVictim(e, calls, e.name, other)
}

// cycleThroughATurn has two goroutines under one hold. One has re-entered it, and the other waits to.
func cycleThroughATurn(e *env) {
	a, b, x, y := e.client(), e.client(), e.named("x"), e.named("y")
	outer := e.lock(newMutex(a, e.name))
	reentry, holdsX := e.lockUnder(outer.Context(), newMutex(a, e.name)), e.lockUnder(outer.Context(), newMutex(a, x))
	holdsY := e.lock(newMutex(b, y))
	oneVictim(e, []*task{reach(e, holdsX, newMutex(a, e.name)), reach(e, reentry, newMutex(a, y)), reach(e, holdsY, newMutex(b, x))}, x, y)
}

func cycleOfTurns(e *env) {
	c := e.client()
	x, y := newMutex(c, e.named("x")), newMutex(c, e.named("y"))
	both := e.lockUnder(e.lock(x).Context(), y).Context()
	first, second := e.lockUnder(both, x), e.lockUnder(both, y)
	oneVictim(e, []*task{reach(e, first, y), reach(e, second, x)})
}

func waitForATurnIsNoDeadlock(e *env) {
	c, other := e.client(), e.named("other")
	l, blocker := newMutex(c, e.name), e.lock(newMutex(e.client(), other))
	outer := e.lock(l).Context()
	calls := []*task{
		reach(e, e.lockUnder(outer, l), newMutex(c, other)),
		reach(e, e.lockUnder(outer, newMutex(c, e.named("third"))), l),
	}
	time.Sleep(detection)
	e.release(blocker)
	for _, c := range calls {
		c.must(e)
	}
}

// majorityOf returns a lock with a member on each client. The members' names differ, as the clients share a store.
func majorityOf(clients []*coord.Client, name string) coord.Locker {
	members := make([]*mutex.Mutex, len(clients))
	for i, c := range clients {
		members[i] = mutex.New(c, fmt.Sprint(name, "-", i))
	}
	return multilock.Majority(members...)
}

func cycleThroughAMajority(e *env) {
	a, b := e.clients(3), e.clients(3)
	plain, most := e.lock(newMutex(a[0], e.name)), e.lock(majorityOf(b, e.name))
	oneVictim(e, []*task{reach(e, plain, majorityOf(a, e.name)), reach(e, most, newMutex(b[0], e.name))}, e.name)
}

func cycleOfMajorities(e *env) {
	a, b, x, y := e.clients(3), e.clients(3), e.named("x"), e.named("y")
	first, second := e.lock(majorityOf(a, x)), e.lock(majorityOf(b, y))
	oneVictim(e, []*task{reach(e, first, majorityOf(a, y)), reach(e, second, majorityOf(b, x))}, x, y)
}

// stuckMinorityIsNoDeadlock has one member of three in a cycle, and the others merely busy.
func stuckMinorityIsNoDeadlock(e *env) {
	a, b := e.clients(3), e.client()
	plain, member := e.lock(newMutex(a[0], e.name)), e.lock(newMutex(b, e.named(0)))
	busy := []*coord.Hold{e.lock(newMutex(b, e.named(1))), e.lock(newMutex(b, e.named(2)))}
	calls := []*task{reach(e, member, newMutex(b, e.name)), reach(e, plain, majorityOf(a, e.name))}
	time.Sleep(detection)
	e.release(busy...)
	for _, c := range calls {
		c.must(e)
	}
}

func longChainIsNoDeadlock(e *env) {
	clients := e.clients(2)
	head := e.lock(newMutex(clients[0], e.named(0)))
	var chain []*task
	for i := 1; i < 5; i++ {
		c := clients[i%2]
		chain = append(chain, reach(e, e.lock(newMutex(c, e.named(i))), newMutex(c, e.named(i-1))))
	}
	time.Sleep(detection)
	e.release(head)
	for _, waiter := range chain {
		waiter.must(e)
	}
}

// releasedHoldIsNoEdge looks like a cycle to anyone who trusts what a waiter
// held when it queued.
func releasedHoldIsNoEdge(e *env) {
	a, b := e.client(), e.client()
	x, y := e.named("x"), e.name
	holdsX, holdsY := e.lock(newMutex(a, x)), e.lock(newMutex(b, y))
	wantsY := e.queueUnder(context.WithoutCancel(holdsX.Context()), newMutex(a, y))
	e.release(holdsX)
	holdsX = e.lock(newMutex(a, x))
	wantsX := reach(e, holdsY, newMutex(b, x))
	time.Sleep(detection)
	e.release(holdsX)
	wantsX.must(e)
	e.release(wantsY.must(e))
}

// orderedLockingIsNoDeadlock stalls now and then, so that waits last long enough
// for the detector to read queues that are changing.
func orderedLockingIsNoDeadlock(e *env) {
	const names = 5
	clients := e.clients(3)
	var descend func(ctx context.Context, c *coord.Client, random *rand.Rand, from int, stall time.Duration) error
	descend = func(ctx context.Context, c *coord.Client, random *rand.Rand, from int, stall time.Duration) error {
		if from >= names {
			time.Sleep(stall)
			return nil
		}
		side := []newLocker{newWriter, newWriter, newReader}[random.IntN(3)]
		_, err := coord.Do(ctx, side(c, e.named(from)), func(ctx context.Context) (int, error) {
			return 0, descend(ctx, c, random, from+1+random.IntN(2), stall)
		})
		return err
	}
	e.together(12, func(ctx context.Context, i int) error {
		random := rand.New(rand.NewPCG(14, uint64(i)))
		return repeat(max(volume(10), 4), func(round int) error {
			stall := 10 * time.Millisecond
			if i < 4 && round == 2*i+1 {
				stall = 1200 * time.Millisecond
			}
			return descend(ctx, clients[i%3], random, random.IntN(3), stall)
		})
	})
}
