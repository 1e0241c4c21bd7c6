package conformance

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/leader"
	"github.com/interlock/interlock/mutex"
	"github.com/interlock/interlock/rwmutex"
	"github.com/interlock/interlock/semaphore"
)

func breakChecks() []check {
	return slices.Concat(
		eachLock("G03_BreakTellsFirst", quick, anyLock, breakTellsFirst),
		eachLock("G03_BreakRemovesASilentHolder", long, anyLock, breakRemovesSilentHolder),
		eachLock("G03_BreakReachesTheRealHolder", quick, fenced, breakReachesRealHolder),
		[]check{
			{"G03_BreakKeepsALeadersValue", quick, breakKeepsLeadersValue},
			{"G03_BreakOutlastsAHolderThatNeverReleases", long, breakOutlastsHolder},
			{"G03_BreakEndsACohortTurn", quick, breakEndsCohortTurn},
			{"RequestRelease_ReachesTheRealHolder", quick, requestReachesRealHolder},
			{"RequestRelease_KeepsADowngrade", long, requestKeepsDowngrade},
			{"RequestRelease_KeepsASurplus", long, requestKeepsSurplus},
			{"RequestRelease_SurvivesADowngrade", quick, requestSurvivesDowngrade},
		},
	)
}

// breaking starts to break e.name.
func (e *env) breaking() *task {
	admin, name := e.admin(), e.name
	return e.begin(func() error { return admin.Break(e.ctx, name) })
}

func breakTellsFirst(e *env, r recipe) {
	h := e.lock(r.lock(e.client(), e.name))
	waiter := e.queue(r.rival(e.client(), e.name))
	broken := e.breaking()
	e.lost(h)
	waiter.blocked(e)
	broken.pending(e)
	e.is(h.Release(), coord.ErrLost)
	broken.must(e)
	next := waiter.must(e)
	silent(e, next.Context().Done(), "the break reached the next holder")
	e.release(next)
}

func breakRemovesSilentHolder(e *env, r recipe) {
	a, wire := e.faulty()
	h := e.lock(r.lock(a, e.name))
	waiter := e.queue(r.rival(e.client(), e.name))
	wire.blackhole()
	begun := time.Now()
	broken := e.breaking()
	broken.must(e)
	took := broken.returned.Sub(begun)
	e.that(took >= 2*time.Second && took < 2*time.Second+time.Second, "Break took %v, want 2s", took)
	equal(e, len(e.inspect(e.name)), 1)
	e.eventually(time.Second, func() error { // on ZooKeeper, a permit shows as held only once its waiter has taken it
		if flags := e.holding(); !slices.Equal(flags, []bool{true}) {
			return fmt.Errorf("the entries' Holding is %v, want one that holds", flags)
		}
		return nil
	})
	wire.heal()
	e.lost(h)
	e.is(h.Release(), coord.ErrLost)
	e.release(waiter.must(e))
}

func breakOutlastsHolder(e *env) {
	h := e.lock(newMutex(e.client(), e.name))
	waiter := e.queue(newMutex(e.client(), e.name))
	told := watchLoss(e, h)
	e.breaking().must(e)
	waiter.must(e)
	warnedInTime(e, told, waiter)
}

func breakKeepsLeadersValue(e *env) {
	h := got(leader.New[string](e.client(), e.name).Campaign(e.ctx, "self")).must(e)
	broken := e.breaking()
	e.lost(h)
	got(leader.New[string](e.admin(), e.name).Leader(e.ctx)).equals(e, "self")
	e.is(h.Release(), coord.ErrLost)
	broken.must(e)
	e.release(got(semaphore.New(e.admin(), e.name, 1).TryAcquire(e.ctx, 1)).must(e)) // the request left no size
}

// handOverLocally returns a hold whose predecessor, of the same client, still has
// its entry. That goes a moment after intervene has begun.
func handOverLocally(e *env, lock newLocker, intervene func() *task) (*coord.Hold, *task) {
	remove, removals := e.trap(1)
	c := e.rigged(rig{remove: remove})
	first := e.lock(lock(c, e.name))
	second := e.queue(lock(c, e.name))
	second.blocked(e)
	e.begin(first.Release)
	removal := receive(e, removals, "the first removal")
	call := intervene()
	time.Sleep(moment)
	removal.pass()
	return second.must(e), call
}

func breakReachesRealHolder(e *env, r recipe) {
	if r.name == "multilock" {
		e.Skip("its members are mutexes")
	}
	h, broken := handOverLocally(e, r.lock, e.breaking)
	receive(e, h.Context().Done(), "the real holder to be told")
	e.is(h.Release(), coord.ErrLost)
	broken.must(e)
}

func requestReachesRealHolder(e *env) {
	admin := e.admin()
	h, asked := handOverLocally(e, newMutex, func() *task {
		return e.begin(func() error { return admin.RequestRelease(e.ctx, e.name) })
	})
	asked.must(e)
	receive(e, h.ReleaseRequested(), "the request to reach the real holder")
}

// breakEndsCohortTurn breaks a lock that one client passes round as fast as it can.
func breakEndsCohortTurn(e *env) {
	var inside, overlaps atomic.Int64
	visit := func(context.Context) error {
		if inside.Add(1) > 1 {
			overlaps.Add(1)
		}
		time.Sleep(2 * time.Millisecond)
		inside.Add(-1)
		return nil
	}
	ctx, cancel := context.WithCancel(e.within(patience))
	defer cancel()
	hot, rival := mutex.New(e.client(), e.name, mutex.Cohort(64)), mutex.New(e.client(), e.name)
	var callers []*task
	for _, m := range []*mutex.Mutex{hot, hot, hot, rival} {
		callers = append(callers, e.begin(func() error {
			for ctx.Err() == nil {
				_ = m.Do(ctx, visit) // a loss is expected
			}
			return nil
		}))
	}
	for range 5 {
		time.Sleep(moment / 3)
		e.breaking().must(e)
	}
	cancel()
	for _, caller := range callers {
		caller.must(e)
	}
	equal(e, overlaps.Load(), 0)
}

// requestThenBreak checks that both of two holders are removed, though the first
// cannot be reached and a request has been left in its entry.
func requestThenBreak(e *env, wire *link, reachable *coord.Hold) {
	wire.blackhole()
	e.ok(e.admin().RequestRelease(e.ctx, e.name))
	equal(e, e.holding(), []bool{true, true})
	broken := e.breaking()
	e.lost(reachable)
	e.is(reachable.Release(), coord.ErrLost)
	broken.must(e)
	equal(e, len(e.inspect(e.name)), 0)
}

func requestKeepsDowngrade(e *env) {
	a, wire := e.faulty()
	writer := e.lock(newWriter(a, e.name))
	e.lockUnder(writer.Context(), newReader(a, e.name))
	e.release(writer)
	requestThenBreak(e, wire, e.lock(newReader(e.client(), e.name)))
}

func requestKeepsSurplus(e *env) {
	first := e.lock(semaphore.New(e.client(), e.name, 2).Permits(1))
	b, wire := e.faulty()
	e.lock(semaphore.New(b, e.name, 2).Permits(1))
	sized := semaphore.New(e.admin(), e.name, 2)
	e.ok(sized.Resize(e.ctx, 1))
	requestThenBreak(e, wire, first)
	e.ok(sized.Resize(e.ctx, 0))
}

// requestSurvivesDowngrade downgrades before the holder can have read the request.
func requestSurvivesDowngrade(e *env) {
	watch, watches := e.trap(1)
	m := rwmutex.New(e.rigged(rig{watch: watch}), e.name)
	e.admin()
	writer := e.lock(m)
	reader := e.lockUnder(writer.Context(), m.Reader())
	e.ok(e.admin().RequestRelease(e.ctx, e.name))
	e.release(writer)
	receive(e, watches, "the holder's watch").pass()
	receive(e, reader.ReleaseRequested(), "the request to reach the reader")
}
