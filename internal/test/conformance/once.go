package conformance

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/once"
)

// A sharer is once.Do or once.Flight.
type sharer func(context.Context, *coord.Client, string, func(context.Context) (string, error), ...once.Option) (string, error)

func onceChecks() []check {
	checks := []check{
		{"Once_KeepsItsResultUntilForgotten", quick, onceKeepsItsResult},
		{"Once_KeepFor", quick, onceKeepsFor},
		{"Once_KilledRunnerIsReplaced", expiry | server, killedRunnerIsReplaced},
		{"Flight_LaterCallerRunsAfresh", quick, laterCallerRunsAfresh},
		{"Flight_LateCallerGetsNoOldResult", quick, lateCallerGetsNoOldResult},
		{"Flight_DelayedAnswerReachesNoLaterCaller", long, delayedAnswerReachesNoLaterCaller},
		{"Flight_ManyProcessesShareOneRun", alone | server, manyProcessesShareOneRun},
	}
	for name, do := range map[string]sharer{"Once": once.Do[string], "Flight": once.Flight[string]} {
		checks = append(checks,
			check{name + "_CallersShareOneRun", long, func(e *env) { callersShareOneRun(e, do) }},
			check{name + "_AWaiterRunsAfterAFailure", long, func(e *env) { waiterRunsAfterFailure(e, do) }},
			check{name + "_SharesAnErrorIfAsked", quick, func(e *env) { sharesAnError(e, do) }},
			check{name + "_LostRunPublishesNothing", quick, func(e *env) { lostRunPublishesNothing(e, do) }},
			check{name + "_TooLargeAResultHangsNobody", alone, func(e *env) { tooLargeAResult(e, do) }},
			check{"G14_CycleThrough" + name, long, func(e *env) { cycleThroughOnce(e, do) }},
		)
	}
	return checks
}

// ask starts a call that would run w, and give result.
func (do sharer) ask(ctx context.Context, e *env, c *coord.Client, w *work, result string, opts ...once.Option) *call[string] {
	return start(e, func() (string, error) {
		return do(ctx, c, e.name, func(ctx context.Context) (string, error) { return result, w.run(ctx) }, opts...)
	})
}

func giving(result string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return result, nil }
}

func callersShareOneRun(e *env, do sharer) {
	clients, w := e.clients(3), newWork(e)
	calls := []*call[string]{do.ask(e.ctx, e, clients[0], w, "first\n\xff")}
	e.that(coord.HoldFrom(w.begins(e)).Token() > 0, "the run has no token")
	for i := range 30 {
		calls = append(calls, do.ask(e.ctx, e, clients[i%3], w, "later"))
	}
	e.awaitEntries(e.name, 3)
	do.ask(e.within(4*moment), e, clients[1], w, "impatient").fails(e, context.DeadlineExceeded)
	e.awaitEntries(e.name, 3)
	w.ends(e, nil)
	for _, c := range calls {
		equal(e, c.must(e), "first\n\xff")
	}
	equal(e, w.runs.Load(), 1)
	e.awaitEntries(e.name, 0)
}

func waiterRunsAfterFailure(e *env, do sharer) {
	clients, w := e.clients(2), newWork(e)
	for i, failure := range []error{errWork, errPanicked, context.Canceled} {
		e.name = e.named(i)
		ctx, cancel := context.WithCancel(e.ctx)
		var opts []once.Option
		if !errors.Is(failure, errWork) { // which shares no other failure
			opts = append(opts, once.ShareErrors())
		}
		runner := do.ask(ctx, e, clients[0], w, "failed", opts...)
		running := w.begins(e)
		waiter := do.ask(e.ctx, e, clients[i%2], w, "second")
		e.awaitEntries(e.name, 1+i%2)
		waiter.blocked(e)
		if errors.Is(failure, context.Canceled) {
			cancel()
			e.ended(running, context.Canceled)
		}
		w.ends(e, failure)
		runner.fails(e, failure)
		w.begins(e)
		w.ends(e, nil)
		equal(e, waiter.must(e), "second")
		cancel()
	}
}

func sharesAnError(e *env, do sharer) {
	a, w := e.client(), newWork(e)
	runner := do.ask(e.ctx, e, a, w, "", once.ShareErrors())
	w.begins(e)
	waiters := []*call[string]{do.ask(e.ctx, e, a, w, ""), do.ask(e.ctx, e, e.client(), w, "")}
	e.awaitEntries(e.name, 2)
	waiters[0].blocked(e)
	w.ends(e, errWork)
	runner.fails(e, errWork)
	for _, waiter := range waiters {
		e.mentions(waiter.fails(e, once.ErrShared).err, errWork.Error())
	}
	got(do(e.ctx, a, e.name, giving("afresh"))).equals(e, "afresh")
}

// lostRunPublishesNothing has a runner that hears nothing of its removal.
func lostRunPublishesNothing(e *env, do sharer) {
	c := e.rigged(rig{watch: func(request) error { return nil }})
	stale, fresh := newWork(e), newWork(e)
	runner := do.ask(e.ctx, e, c, stale, "stale")
	stale.begins(e)
	successor := do.ask(e.ctx, e, e.client(), fresh, "fresh")
	e.awaitEntries(e.name, 2)
	waiter := do.ask(e.ctx, e, e.client(), fresh, "third")
	e.awaitEntries(e.name, 3)
	e.evict()
	fresh.begins(e)
	stale.ends(e, nil)
	runner.fails(e, coord.ErrLost)
	waiter.blocked(e)
	fresh.ends(e, nil)
	equal(e, []string{successor.must(e), waiter.must(e)}, []string{"fresh", "fresh"})
}

func tooLargeAResult(e *env, do sharer) {
	largest, w := strings.Repeat("x", e.store.maxValue()), newWork(e)
	runner := do.ask(e.ctx, e, e.client(), w, largest+"x")
	w.begins(e)
	var waiters []*call[string]
	for i := range 2 {
		waiters = append(waiters, do.ask(e.ctx, e, e.client(), w, largest))
		e.awaitEntries(e.name, i+2)
	}
	w.ends(e, nil)
	e.mentions(runner.fails(e, coord.ErrInvalid).err, fmt.Sprint(len(largest)+1))
	w.begins(e)
	w.ends(e, nil)
	e.that(waiters[0].must(e) == largest && waiters[1].must(e) == largest, "the result was changed")
}

func cycleThroughOnce(e *env, do sharer) {
	a, b, other, w := e.client(), e.client(), e.named("other"), newWork(e)
	h := e.lock(newMutex(b, other))
	runner := e.begin(func() error {
		return got(do(e.ctx, a, e.name, func(ctx context.Context) (string, error) {
			_, nested := do(ctx, a, e.name, giving(""))
			if !errors.Is(nested, coord.ErrDeadlock) {
				return "", fmt.Errorf("a call under its own run gave %w", nested)
			}
			return "", errors.Join(w.run(ctx), use(ctx, newMutex(a, other)))
		})).err
	})
	w.begins(e)
	// A caller that holds nothing is waiting already, and the one that does must not hide behind it.
	bystander := e.begin(func() error { return got(do(e.ctx, b, e.name, giving(""))).err })
	e.awaitEntries(e.name, 2)
	holder := e.begin(func() error { return errors.Join(got(do(h.Context(), b, e.name, giving(""))).err, h.Release()) })
	w.ends(e, nil)
	oneVictim(e, []*task{runner, bystander, holder}, e.name, other)
}

func onceKeepsItsResult(e *env) {
	a, b := e.client(), e.client()
	got(once.Do(e.ctx, a, e.name, giving(""))).equals(e, "")
	e.ok(a.Close())
	got(once.Do(e.ctx, b, e.name, giving("second"))).equals(e, "")
	got(once.Do(e.ctx, b, e.name, valued(nil))).fails(e, coord.ErrMismatch)
	got(coord.NewValue[string](b, e.name).Load(e.ctx)).fails(e, coord.ErrMismatch)
	for range 2 {
		e.ok(once.Forget(e.ctx, b, e.name))
	}

	w := newWork(e)
	runner := sharer(once.Do[string]).ask(e.ctx, e, b, w, "third")
	w.begins(e)
	forget := e.begin(func() error { return once.Forget(e.ctx, b, e.name) })
	e.awaitEntries(e.name, 2)
	w.ends(e, nil)
	equal(e, runner.must(e), "third")
	forget.must(e)
	got(once.Do(e.ctx, b, e.name, giving("fourth"))).equals(e, "fourth")
}

func onceKeepsFor(e *env) {
	got(once.Do(e.ctx, e.client(), e.name, giving("first"), once.KeepFor(time.Hour))).equals(e, "first")
	got(once.Do(e.ctx, e.client(clockOff(59*time.Minute)), e.name, giving("early"))).equals(e, "first")
	c := e.client(clockOff(time.Hour))
	got(once.Do(e.ctx, c, e.name, giving("second"))).equals(e, "second")
	got(once.Do(e.ctx, c, e.name, giving(""), once.KeepFor(0))).fails(e, coord.ErrInvalid)
	got(once.Flight(e.ctx, c, e.name, giving(""), once.KeepFor(time.Hour))).fails(e, coord.ErrInvalid)
}

func killedRunnerIsReplaced(e *env) {
	child := e.launch(job{Role: "once"})
	child.expect(e, "runs")
	survivor := e.client(coord.WithSessionTTL(calmTTL))
	waiter := start(e, func() (string, error) { return once.Do(e.ctx, survivor, e.name, giving("second")) })
	e.awaitEntries(e.name, 2)
	child.Kill()
	waiter.within(e, e.lifetime()+time.Second).equals(e, "second")
}

func laterCallerRunsAfresh(e *env) {
	clients := e.clients(2)
	for i := range 4 {
		got(once.Flight(e.ctx, clients[i/2], e.name, giving(fmt.Sprint(i)))).equals(e, fmt.Sprint(i))
	}
	e.awaitEntries(e.name, 0)
	got(coord.NewValue[string](clients[0], e.name).Load(e.ctx)).equals(e, "") // which any record would refuse
}

// lateCallerGetsNoOldResult calls when the run is over, in a client whose earlier caller has yet to hear so.
func lateCallerGetsNoOldResult(e *env) {
	do, w := sharer(once.Flight[string]), newWork(e)
	remove, removals := e.trap(1)
	slow := e.rigged(rig{remove: remove})
	runner := do.ask(e.ctx, e, e.client(), w, "old")
	w.begins(e)
	early := do.ask(e.ctx, e, slow, w, "")
	e.awaitEntries(e.name, 2)
	w.ends(e, nil)
	runner.must(e)
	removal := receive(e, removals, "the early caller to leave")
	late := start(e, func() (string, error) { return once.Flight(e.ctx, slow, e.name, giving("new")) })
	equal(e, []string{early.must(e), late.must(e)}, []string{"old", "new"})
	removal.pass()
}

// delayedAnswerReachesNoLaterCaller has a runner's answer land after another has taken its place.
func delayedAnswerReachesNoLaterCaller(e *env) {
	do, stale, fresh := sharer(once.Flight[string]), newWork(e), newWork(e)
	var armed atomic.Bool
	delay, answers := e.trap(1, 2)
	runner := do.ask(e.ctx, e, e.rigged(rig{rewrite: e.while(&armed, delay)}), stale, "old")
	stale.begins(e)
	successor := do.ask(e.ctx, e, e.client(), fresh, "new")
	e.awaitEntries(e.name, 2)
	c := e.client()
	early := do.ask(e.ctx, e, c, fresh, "")
	e.awaitEntries(e.name, 3)
	e.awaitLasting(e.name, 0) // after which the runner rewrites only the entries of others
	armed.Store(true)
	stale.ends(e, nil)
	delayed := []caught{receive(e, answers, "an answer"), receive(e, answers, "the other answer")}
	e.evict()
	fresh.begins(e)
	late := start(e, func() (string, error) { return once.Flight(e.ctx, c, e.name, giving("new")) })
	late.blocked(e)
	for _, answer := range delayed {
		answer.pass()
	}
	runner.within(e, patience)
	late.blocked(e)
	fresh.ends(e, nil)
	early.must(e) // which overlaps both runs
	equal(e, []string{successor.must(e), late.must(e)}, []string{"new", "new"})
}

func manyProcessesShareOneRun(e *env) {
	w := newWork(e)
	runner := sharer(once.Flight[string]).ask(e.ctx, e, e.client(), w, "result")
	w.begins(e)
	children := make([]*child, volume(10))
	for i := range children {
		children[i] = e.launch(job{Role: "flight", Count: 100, Other: "result"})
		children[i].expect(e, "flying")
	}
	e.awaitEntries(e.name, 1+len(children))
	time.Sleep(settle)
	w.ends(e, nil)
	runner.must(e)
	for _, c := range children {
		c.expect(e, "done")
	}
}
