package conformance

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/driver"
)

func handoverChecks() []check {
	return slices.Concat(
		eachLock("G10_CloseWaitsForTheHolder", quick, anyLock, closeWaitsForHolder),
		[]check{
			{"G01_NoGrantWhileRenewalsFail", long, noGrantWhileRenewalsFail},
			{"G03_HolderFindsAnUnreportedRemoval", expiry, holderFindsUnreportedRemoval},
			{"G06_LostPlaceIsNoError", quick, lostPlaceIsNoError},
			{"G16_FailingRemovalEndsTheSession", expiry, failingRemovalEndsSession},
			{"G16_BurstOnManyNamesDelaysNothing", alone | long | server, func(e *env) { burstDelaysNothing(e, 1000) }},
			{"G16_BurstOnOneNameDelaysNothing", alone | long | server, func(e *env) { burstDelaysNothing(e, 1) }},
		},
	)
}

// A logbook keeps what a client logs.
type logbook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logbook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logbook) option() coord.Option {
	return coord.WithLogger(slog.New(slog.NewTextHandler(l, nil)))
}

// await waits for a line that has every one of texts.
func (l *logbook) await(e *env, texts ...string) {
	e.Helper()
	e.eventually(patience, func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		for line := range strings.Lines(l.text.String()) {
			if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) }) {
				return nil
			}
		}
		return fmt.Errorf("no line has %q:\n%s", texts, &l.text)
	})
}

func closeWaitsForHolder(e *env, r recipe) {
	a := e.client()
	h := e.lock(r.lock(a, e.name))
	waiter := e.queue(r.rival(e.client(), e.name))
	closing := e.begin(a.Close)
	e.ended(h.Context(), coord.ErrClosed)
	time.Sleep(500 * time.Millisecond) // the work takes that long to stop
	waiter.pending(e)
	closing.pending(e)
	e.is(h.Release(), coord.ErrLost)
	e.release(waiter.must(e))
	closing.must(e)
}

// noGrantWhileRenewalsFail removes a cut-off client's holder and waiter, and then has that holder release.
func noGrantWhileRenewalsFail(e *env) {
	var log logbook
	a, wire := e.faulty(log.option())
	h := e.lock(newMutex(a, e.name))
	own := e.queue(newMutex(a, e.name))
	rival := e.queue(newMutex(e.client(), e.name))
	own.blocked(e)
	wire.blackhole()
	log.await(e, "cannot renew")
	e.evict()
	e.evict()
	next := rival.must(e)
	e.begin(h.Release)
	own.blocked(e)
	wire.heal()
	e.awaitEntries(e.name, 2)
	e.release(next)
	e.release(own.must(e))
}

func holderFindsUnreportedRemoval(e *env) {
	h := e.lock(newMutex(e.rigged(rig{watch: func(request) error { return nil }}), e.name))
	time.Sleep(2*time.Second + moment) // until it has written all that it will
	e.evict()
	receiveWithin(e, max(e.ttl, 5*time.Second)+e.ttl/10+time.Second, h.Context().Done(), "the holder to notice")
	e.lost(h)
}

// An endingContext ends as its Err is asked for the n-th time.
type endingContext struct {
	context.Context
	cancel context.CancelFunc
	n      atomic.Int32
}

func (c *endingContext) Err() error {
	if c.n.Add(-1) == 0 {
		c.cancel()
	}
	return c.Context.Err()
}

// lostPlaceIsNoError ends the context at each step of an acquire that keeps losing its place.
func lostPlaceIsNoError(e *env) {
	c := e.rigged(rig{enqueue: func(request) error { return driver.ErrGone }})
	for n := range int32(20) {
		ctx := new(endingContext)
		ctx.Context, ctx.cancel = context.WithCancel(e.ctx)
		ctx.n.Store(n + 1)
		_, err := newMutex(c, e.name).Lock(ctx)
		e.is(err, context.Canceled)
		e.that(!errors.Is(err, coord.ErrLost), "a caller that held nothing got %v", err)
	}
}

func failingRemovalEndsSession(e *env) {
	var log logbook
	var refusing atomic.Bool
	refusing.Store(true)
	c := e.rigged(rig{remove: e.failing(&refusing, driver.Permanent(errors.New("deleting is forbidden")))}, log.option())
	h, bystander := e.lock(newMutex(c, e.name)), e.lock(newMutex(c, e.named("bystander")))
	waiter := e.queue(newMutex(e.admin(), e.name))
	e.release(h)
	waiter.within(e, e.ttl+time.Second).must(e)
	e.lost(bystander)
	log.await(e, "deleting is forbidden", e.name)
	refusing.Store(false)
	e.release(e.lock(newMutex(c, e.named("next"))))
}

// burstDelaysNothing has a client on a slow link start 1,000 acquires of so many names.
func burstDelaysNothing(e *env, names int) {
	const roundTrip, promised = 100 * time.Millisecond, 1500 * time.Millisecond
	a, wire := e.faulty()
	h := e.lock(newMutex(a, e.name))
	waiter := e.queue(newMutex(e.client(), e.name))
	waiter.blocked(e)
	wire.delay(roundTrip/2, 0)
	fresh := e.lock(newMutex(a, e.named("fresh")))

	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	var burst []*call[*coord.Hold]
	for i := range min(1000, names*e.store.places(1000)) {
		burst = append(burst, e.request(ctx, newMutex(a, e.named(i%names))))
	}
	time.Sleep(2 * roundTrip)
	begun := time.Now()
	told := watchLoss(e, fresh)
	tried := start(e, func() (*coord.Hold, error) { return newMutex(a, e.named("free")).TryLock(e.ctx) })
	e.begin(h.Release)
	admin := e.admin()
	broken := e.begin(func() error { return admin.Break(e.ctx, e.named("fresh")) })

	waiter.within(e, 3*patience).must(e)
	e.that(waiter.returned.Sub(begun) <= promised, "the lock passed on after %v", waiter.returned.Sub(begun))
	told.within(e, 3*patience).fails(e, coord.ErrLost)
	e.that(told.returned.Sub(begun) <= promised, "the break was heard after %v", told.returned.Sub(begun))
	tried.must(e)

	cancel()
	wire.heal()
	e.is(fresh.Release(), coord.ErrLost)
	broken.must(e)
	for _, acquire := range burst {
		acquire.within(e, patience)
	}
}
