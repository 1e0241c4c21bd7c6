package conformance

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/codes"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/cron"
	"github.com/interlock/interlock/internal/engine"
)

func cronChecks() []check {
	return []check{
		{"Cron_OneRunForEachSlot", quick, oneRunForEachSlot},
		{"Cron_AnErrorFinishesTheSlot", quick, anErrorFinishesTheSlot},
		{"Cron_AnUnfinishedRunIsMadeAgain", quick, unfinishedRunIsMadeAgain},
		{"Cron_KilledRunIsMadeAgain", expiry | server, killedRunIsMadeAgain},
		{"Cron_WrongClocksRepeatNothing", long, wrongClocksRepeatNothing},
		{"Cron_SkipsOrCatchesUp", quick, skipsOrCatchesUp},
		{"Cron_ALongRunOfAFastClockCostsNoSlot", quick, fastClockCostsNoSlot},
		{"Cron_TheScheduleCanChange", quick, scheduleCanChange},
		{"Cron_BadInput", quick, badJobs},
	}
}

// clockOff gives a client a clock that is ahead by d.
func clockOff(d time.Duration) coord.Option {
	return coord.Option(engine.NewOption(func(cfg *engine.Config) { cfg.ClockError = d }))
}

func succeed(context.Context) error { return nil }

// aSlot is long ago, so that no check depends on the time of day.
var aSlot = time.Date(1999, time.March, 1, 0, 0, 0, 0, time.UTC)

func doSlot(ctx context.Context, e *env, c *coord.Client, w *work, opts ...cron.Option) *call[bool] {
	return start(e, func() (bool, error) { return cron.New(c, e.name, "@daily", opts...).Do(ctx, aSlot, w.run) })
}

func oneRunForEachSlot(e *env) {
	w, job := newWork(e), cron.New(e.client(), e.name, "@daily")
	runner := doSlot(e.ctx, e, e.client(), w)
	e.live(coord.HoldFrom(w.begins(e)))
	same := start(e, func() (bool, error) { return job.Do(e.ctx, aSlot.Add(-11*time.Hour), w.run) })
	next := start(e, func() (bool, error) { return job.Do(e.ctx, aSlot.Add(13*time.Hour), succeed) })
	e.awaitEntries(e.name, 3)
	got(job.TryDo(e.ctx, aSlot, w.run)).fails(e, coord.ErrLocked)
	w.ends(e, nil)
	equal(e, []bool{runner.must(e), same.must(e), next.must(e)}, []bool{true, false, true})
	got(job.TryDo(e.ctx, aSlot, w.run)).equals(e, false)
	got(job.Do(e.ctx, aSlot.AddDate(0, 0, -1), succeed)).equals(e, true)
	e.ok(job.Forget(e.ctx))
	got(job.Do(e.ctx, aSlot, succeed)).equals(e, true)
}

func anErrorFinishesTheSlot(e *env) {
	var log logbook
	t := newTracer()
	job := cron.New(e.client(t.option(), log.option()), e.name, "@daily")
	equal(e, got(job.Do(e.ctx, aSlot, func(context.Context) error { return errWork })).fails(e, errWork).value, true)
	got(job.Do(e.ctx, aSlot, succeed)).equals(e, false)
	log.await(e, "ERROR", errWork.Error(), "1999-03-01")
	span := t.last(e, "interlock.run", e.name)
	equal(e, span.Status().Code, codes.Error)
	equal(e, attributeOf(span, "interlock.slot"), "1999-03-01T00:00:00Z")
}

func unfinishedRunIsMadeAgain(e *env) {
	a, b, w := e.client(), e.client(), newWork(e)
	for i, end := range []error{errPanicked, context.Canceled, coord.ErrLost} {
		for _, opts := range [][]cron.Option{nil, {cron.AtMostOnce()}} {
			e.name = e.named(fmt.Sprint(i, len(opts)))
			ctx, cancel := context.WithCancel(e.ctx)
			runner := doSlot(ctx, e, a, w, opts...)
			running, result := w.begins(e), end
			if errors.Is(end, context.Canceled) {
				cancel()
			} else if errors.Is(end, coord.ErrLost) {
				e.evict()
				e.ended(running, coord.ErrLost)
				result = nil
			}
			w.ends(e, result)
			runner.fails(e, end)
			got(cron.New(b, e.name, "@daily").Do(e.ctx, aSlot, succeed)).equals(e, opts == nil)
			cancel()
		}
	}
}

func killedRunIsMadeAgain(e *env) {
	child := e.launch(job{Role: "cron"})
	child.expect(e, "runs")
	survivor := e.client(coord.WithSessionTTL(calmTTL))
	waiter := start(e, func() (bool, error) { return cron.New(survivor, e.name, "@yearly").Do(e.ctx, time.Now(), succeed) })
	e.awaitEntries(e.name, 2)
	child.Kill()
	waiter.within(e, e.lifetime()+time.Second).equals(e, true)
}

// A diary counts the runs of each slot, by its number from the first.
type diary struct {
	first  time.Time
	period time.Duration

	mu      sync.Mutex
	runs    map[int]int
	running bool
}

func newDiary(period time.Duration) *diary {
	return &diary{first: time.Now().Truncate(period).Add(period), period: period, runs: map[int]int{}}
}

// replica runs a job that takes as long as takes says, until the result is called.
func (d *diary) replica(e *env, c *coord.Client, takes func(slot int) time.Duration, opts ...cron.Option) (stop func()) {
	ctx, cancel := context.WithCancel(e.ctx)
	run := e.begin(func() error {
		return cron.New(c, e.name, fmt.Sprint("@every ", d.period), opts...).Run(ctx, func(_ context.Context, at time.Time) error {
			slot := int(at.Sub(d.first) / d.period)
			d.mu.Lock()
			if d.runs[slot]++; d.running || d.runs[slot] > 1 {
				e.Errorf("slot %d ran again, or beside another", slot)
			}
			d.running = true
			d.mu.Unlock()
			time.Sleep(takes(slot))
			d.mu.Lock()
			defer d.mu.Unlock()
			d.running = false
			return nil
		})
	})
	return func() { cancel(); run.fails(e, context.Canceled) }
}

// slots returns those that have run, from first to last.
func (d *diary) slots(first, last int) []int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.runs)), func(slot int) bool { return slot < first || slot > last })
}

// sleepThrough returns in the middle of a slot's period.
func (d *diary) sleepThrough(slot int) {
	time.Sleep(time.Until(d.first.Add(time.Duration(2*slot+1) * d.period / 2)))
}

func instant(int) time.Duration { return 0 }

// wrongClocksRepeatNothing catches up, so that a stalled machine costs it no slot.
func wrongClocksRepeatNothing(e *env) {
	const last = 12
	d := newDiary(250 * time.Millisecond)
	for _, off := range []time.Duration{0, -3 * time.Second, 20 * time.Millisecond, time.Second, time.Hour} {
		var opts []cron.Option
		if off == 0 {
			opts = append(opts, cron.CatchUp(time.Minute))
			got(cron.New(e.admin(), e.name, "@every 250ms", opts...).Do(e.ctx, d.first.Add(-d.period), succeed)).equals(e, true)
		} else if e.cluster != nil {
			opts = append(opts, cron.CatchUp(time.Second))
		}
		defer d.replica(e, e.client(clockOff(off)), instant, opts...)()
	}
	e.eventually(last*d.period+patience, func() error {
		if slots := d.slots(0, last); len(slots) <= last || len(d.slots(14000, 15000)) == 0 {
			return fmt.Errorf("only %v have run", slots)
		}
		return nil
	})
}

func needsFakeTime(e *env) {
	if e.cluster != nil {
		e.Skip("this check needs fake time")
	}
}

func skipsOrCatchesUp(e *env) {
	needsFakeTime(e)
	slowFirst := func(slot int) time.Duration { return map[int]time.Duration{1: 15 * time.Second}[slot] }
	for i, opts := range [][]cron.Option{nil, {cron.CatchUp(15 * time.Second)}} {
		e.name = e.named(i)
		d := newDiary(6 * time.Second)
		a := d.replica(e, e.client(), slowFirst, opts...)
		d.sleepThrough(1)
		b := d.replica(e, e.client(), slowFirst, opts...) // it waits for slot 2 while that passes
		d.sleepThrough(4)
		a()
		b()
		d.sleepThrough(8)
		a = d.replica(e, e.client(), instant, opts...)
		d.sleepThrough(9)
		a()
		equal(e, d.slots(-9, 99), [][]int{{0, 1, 4, 9}, {0, 1, 2, 3, 4, 7, 8, 9}}[i])
	}
}

func fastClockCostsNoSlot(e *env) {
	needsFakeTime(e)
	const period = 6 * time.Second
	for _, ahead := range []int{2, 60} {
		e.name = e.named(ahead)
		d := newDiary(period)
		right := d.replica(e, e.client(), instant)
		d.sleepThrough(0)
		wrong := d.replica(e, e.client(clockOff(time.Duration(ahead)*period+time.Second)), func(slot int) time.Duration {
			return map[int]time.Duration{ahead + 1: 17 * time.Second}[slot]
		})
		d.sleepThrough(8)
		right()
		wrong()
		equal(e, d.slots(0, min(ahead+1, 8)), []int{0, 1, 2, 3, 4, 5, 6, 7, 8}[:min(ahead+2, 9)])
	}

	e.name = e.named("do")
	c, w, slot := e.client(), newWork(e), time.Now()
	fast := start(e, func() (bool, error) {
		return cron.New(c, e.name, "@every 1m").Do(e.ctx, slot.Add(time.Hour), w.run)
	})
	w.begins(e)
	waiter := start(e, func() (bool, error) { return cron.New(c, e.name, "@every 1m").Do(e.ctx, slot, succeed) })
	time.Sleep(130 * time.Second)
	w.ends(e, nil)
	equal(e, []bool{fast.must(e), waiter.must(e)}, []bool{true, true})
}

func scheduleCanChange(e *env) {
	c := e.client()
	daily, hourly := cron.New(c, e.name, "@daily"), cron.New(c, e.name, "@hourly")
	got(daily.Do(e.ctx, aSlot, succeed)).equals(e, true)
	got(hourly.Do(e.ctx, aSlot, succeed)).equals(e, false)
	got(hourly.Do(e.ctx, aSlot.Add(time.Hour), succeed)).equals(e, true)
	got(daily.Do(e.ctx, aSlot.AddDate(0, 0, 1), succeed)).equals(e, true)
}

func badJobs(e *env) {
	c := e.client()
	for cause, job := range map[string]*cron.Job{
		"61": cron.New(c, e.name, "61 * * * *"), "CatchUp": cron.New(c, e.name, "@daily", cron.CatchUp(0)),
		"empty": cron.New(c, "", "@daily"), "nil": cron.New(nil, e.name, "@daily"), "zero value": {},
	} {
		for _, err := range []error{job.Run(e.ctx, nil), got(job.Do(e.ctx, aSlot, nil)).err, job.Forget(e.ctx)} {
			e.is(err, coord.ErrInvalid)
			e.mentions(err, cause)
		}
	}
	job := cron.New(c, e.name, "@daily")
	got(job.Do(e.ctx, time.Time{}, nil)).fails(e, coord.ErrInvalid)
	got(job.Do(e.ctx, aSlot, func(ctx context.Context) error { return got(job.Do(ctx, aSlot, nil)).err })).fails(e, coord.ErrDeadlock)
}
