package conformance

import (
	"context"
	"errors"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/countdown"
)

func countdownChecks() []check {
	return []check{
		{"Latch_OpensAtZeroAndStaysThere", quick, latchOpensAtZero},
		{"Latch_RepeatedIDCountsOnce", quick, repeatedIDCountsOnce},
		{"Latch_CountsEveryCaller", long, latchCountsEveryCaller},
		{"Latch_ManyIDsCountOnceEach", long, manyIDsCountOnceEach},
		{"Latch_CountOutlivesItsCounter", expiry | server, countOutlivesCounter},
		{"Latch_BadCounts", quick, badCounts},
		{"Latch_DeleteFailsWaiters", long, deleteFailsWaiters},
	}
}

func awaitLatch(e *env, l *countdown.Latch) *task {
	return e.begin(func() error { return l.Wait(e.ctx) })
}

func latchOpensAtZero(e *env) {
	a, b := countdown.New(e.client(), e.name, 2), countdown.New(e.client(), e.name, 2)
	got(a.Count(e.ctx)).equals(e, 2)
	local, remote := awaitLatch(e, a), awaitLatch(e, b)
	e.ok(a.CountDown(e.ctx))
	got(b.Count(e.ctx)).equals(e, 1)
	local.blocked(e)
	remote.pending(e)
	e.ok(a.CountDown(e.ctx))
	local.must(e)
	remote.must(e)
	e.ok(errors.Join(b.CountDown(e.ctx), b.CountDownOnce(e.ctx, "late")))
	got(a.Count(e.ctx)).equals(e, 0)
	awaitLatch(e, countdown.New(e.client(), e.name, 2)).must(e)
}

func repeatedIDCountsOnce(e *env) {
	clients, ids := e.clients(2), []string{"a", "A", "a\xff", "a\xfe", "🔒"}
	e.together(3*len(ids), func(ctx context.Context, i int) error {
		return countdown.New(clients[i%2], e.name, 9).CountDownOnce(ctx, ids[i%len(ids)])
	})
	got(countdown.New(clients[0], e.name, 9).Count(e.ctx)).equals(e, 9-len(ids))
}

func latchCountsEveryCaller(e *env) {
	callers := volume(50)
	clients := e.clients(4)
	l := countdown.New(e.admin(), e.name, callers+1)
	waiter := awaitLatch(e, l)
	e.together(callers, func(ctx context.Context, i int) error {
		return countdown.New(clients[i%4], e.name, callers+1).CountDown(ctx)
	})
	got(l.Count(e.ctx)).equals(e, 1)
	waiter.blocked(e)
	e.ok(l.CountDown(e.ctx))
	waiter.must(e)
}

// manyIDsCountOnceEach has more ids than a latch keeps in its own record. Each client counts them all.
func manyIDsCountOnceEach(e *env) {
	const ids = 80
	clients := e.clients(3)
	e.together(len(clients), func(ctx context.Context, c int) error {
		l := countdown.New(clients[c], e.name, ids+1)
		return repeat(ids, func(i int) error { return l.CountDownOnce(ctx, e.named((i+c*ids/3)%ids)) })
	})
	l := countdown.New(e.admin(), e.name, ids+1)
	got(l.Count(e.ctx)).equals(e, 1)
	e.ok(l.CountDownOnce(e.ctx, "last"))
	e.ok(l.Wait(e.ctx))
}

func countOutlivesCounter(e *env) {
	counter := e.launch(job{Role: "countdown", Count: 2})
	counter.expect(e, "counted")
	counter.Kill()
	time.Sleep(e.lifetime())
	got(countdown.New(e.admin(), e.name, 2).Count(e.ctx)).equals(e, 1)
}

func badCounts(e *env) {
	c := e.client()
	refuses := func(count int, target error, texts ...string) {
		l := countdown.New(c, e.name, count)
		for _, err := range []error{
			l.CountDown(e.ctx), l.CountDownOnce(e.ctx, "id"), got(l.Count(e.ctx)).err, l.Wait(e.within(patience)),
		} {
			e.is(err, target)
			e.mentions(err, texts...)
		}
	}
	refuses(0, coord.ErrInvalid)
	refuses(-1, coord.ErrInvalid)
	e.ok(countdown.New(c, e.name, 777).CountDown(e.ctx))
	refuses(888, coord.ErrMismatch, "777", "888")
	got(countdown.New(c, e.name, 777).Count(e.ctx)).equals(e, 776)
}

// deleteFailsWaiters also restarts the latch before a waiter can see it gone.
func deleteFailsWaiters(e *env) {
	t := newTracer()
	c, wire := e.faulty(t.option())
	l := countdown.New(e.client(t.option()), e.name, 2)
	for _, counted := range []bool{false, true} {
		if counted {
			e.ok(l.CountDownOnce(e.ctx, "id"))
		}
		near, far := awaitLatch(e, l), awaitLatch(e, countdown.New(c, e.name, 2))
		t.awaitBlocked(e, 2)
		wire.blackhole()
		e.ok(l.Delete(e.ctx))
		near.fails(e, coord.ErrClosed)
		got(l.Count(e.ctx)).equals(e, 2)
		e.ok(l.CountDownOnce(e.ctx, "id"))
		got(l.Count(e.ctx)).equals(e, 1)
		wire.heal()
		far.fails(e, coord.ErrClosed)
		e.ok(l.Delete(e.ctx))
	}
	got(countdown.New(c, e.name, 5).Count(e.ctx)).equals(e, 5)
}
