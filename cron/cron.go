// Package cron runs a job once in each slot of a schedule, in one of any number of processes.
//
// The store keeps which slots are finished, so a wrong clock may run a slot early or late,
// but cannot repeat one or make the others skip one.
//
// # On failure
//
// A run has a [coord.Hold], so there are never two at once. A slot is finished when its run
// has returned, even with an error, and that is recorded. If the process dies or loses its hold
// before, or the job panics or fails after its context has ended, another process runs the
// slot again, unless the next is due by then. So a job should be safe to repeat, or use [AtMostOnce].
package cron

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/hold"
	"github.com/interlock/interlock/internal/engine/record"
	"github.com/interlock/interlock/internal/engine/session"
	"github.com/interlock/interlock/internal/engine/telemetry"
)

const maxCatchUp = 10 * 366 * 24 * time.Hour

// An Option configures a [Job].
type Option struct{ apply func(*options) }

type options struct {
	catchUp    *time.Duration
	atMostOnce bool
}

// CatchUp has Run also run the slots that were missed in the last d, oldest first, whether
// nobody was up or an earlier run took too long. d may be up to ten years.
func CatchUp(d time.Duration) Option { return Option{func(o *options) { o.catchUp = &d }} }

// AtMostOnce records a slot as finished before its run, which is then never repeated,
// even if its process dies at once.
func AtMostOnce() Option { return Option{func(o *options) { o.atMostOnce = true }} }

// A Job is a schedule and its finished slots. It is safe for concurrent use.
type Job struct {
	options
	lock     engine.Lock
	schedule schedule
	probe    *telemetry.Probe
}

// New returns the job called name. schedule is five fields of a crontab, a word such as "@daily",
// or "@every 2s", whose slots are the multiples of that period since 1970. Times are in UTC, unless
// it starts as in "CRON_TZ=Europe/Berlin 30 2 * * *". A time that daylight saving repeats is one
// slot, and one that it leaves out comes as much later as the clocks went forward.
func New(c *coord.Client, name, schedule string, opts ...Option) *Job {
	j, t := &Job{}, engine.NewTarget((*engine.Client)(c), name)
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&j.options)
		}
	}
	if t.Err == nil {
		j.schedule, t.Err = parseSchedule(schedule, t.Client.Now())
	}
	if t.Err == nil && j.catchUp != nil && (*j.catchUp <= 0 || *j.catchUp > maxCatchUp) {
		t.Err = fmt.Errorf("%w: CatchUp is %v; it must be positive, and ten years at most", coord.ErrInvalid, *j.catchUp)
	}
	j.lock, j.probe = engine.NewLock(t, entry.Cron.Label(driver.Mutex, 1)), t.Probe(entry.Cron)
	j.lock.NonReentrant = true
	return j
}

// Do runs job for the slot that is nearest to the given time, such as the tick of another
// scheduler, unless that slot is finished. It waits for a run that is under way. ran says
// whether this call ran job, and err is then the job's, or why the slot could not be recorded.
func (j *Job) Do(ctx context.Context, slot time.Time, job func(context.Context) error) (ran bool, err error) {
	return j.do(ctx, hold.Wait, slot, job)
}

// TryDo is Do, but returns [coord.ErrLocked] where that would wait for another run.
func (j *Job) TryDo(ctx context.Context, slot time.Time, job func(context.Context) error) (ran bool, err error) {
	return j.do(ctx, hold.Try, slot, job)
}

func (j *Job) do(ctx context.Context, mode hold.Mode, at time.Time, job func(context.Context) error) (ran bool, err error) {
	if err = j.lock.Check(); err == nil && (at.Year() < 1980 || at.Year() > 2200) {
		err = fmt.Errorf("%w: the slot %v is not in the years 1980 to 2200", coord.ErrInvalid, at)
	}
	if err != nil {
		return false, errs.Wrap("run", j.lock.Name, err)
	}
	a := attempt{Job: j, slot: nearest(j.schedule, at), job: job}
	if !j.overdue(a.slot) { // otherwise the caller means to run an old slot
		a.tooLate = func(l ledger) bool { return j.overdue(a.slot) && !l.ahead(j.lock.Client.Now()) }
	}
	err = a.run(ctx, mode)
	return a.ran, errs.Also(a.failure, err)
}

// Run calls job for each slot that falls to this process, from the next one on. Slots that pass
// during an earlier slot's run, or with nobody up, are skipped: see [CatchUp]. The context of job
// ends with ctx or when its hold is lost. An error of job is logged and traced.
//
// Run rides out outages. It returns ctx.Err(), [coord.ErrClosed] at [coord.Client.Shutdown], or
// a fault that cannot heal.
func (j *Job) Run(ctx context.Context, job func(ctx context.Context, slot time.Time) error) error {
	ctx, cancel := j.lock.UntilShutdown(ctx)
	defer cancel()
	slot, err := j.first(ctx)
	// A wait behind the run of a clock that is ahead costs no slot, up to this time.
	var excused time.Time
	tooLate := func(l ledger) bool {
		if now := j.lock.Client.Now(); l.ahead(now) {
			excused = now
		}
		return j.overdue(slot) && slot.After(excused)
	}
	for err == nil && j.sleepUntil(ctx, slot) {
		a := attempt{Job: j, slot: slot, tooLate: tooLate, job: func(ctx context.Context) error { return job(ctx, slot) }}
		if err = a.run(ctx, hold.Wait); a.held && (errors.Is(err, coord.ErrLost) || errors.Is(err, coord.ErrUnknown)) {
			err = nil // the store will tell whether the slot is finished
			continue
		}
		if slot = j.schedule.Next(slot); j.overdue(slot) && slot.After(excused) {
			slot = j.oldestDue()
		}
		slot = a.ledger.unfinished(j.schedule, slot)
	}
	return cmp.Or(errs.Ended(ctx), err)
}

// first returns the slot with which Run begins. A job that has never run has missed none.
func (j *Job) first(ctx context.Context) (time.Time, error) {
	cell := j.lock.Cell(record.Cron)
	l, err := parseLedger(cell.Load(ctx))
	if err == nil {
		err = cell.Writable(ctx) // a fault shows now, and not at the first slot
	}
	if err != nil {
		return time.Time{}, errs.Wrap("run", j.lock.Name, err)
	}
	slot := j.schedule.Next(j.lock.Client.Now())
	if j.catchUp != nil && len(l.Ranges) > 0 && l.Ranges[0].First < slot.UnixNano() {
		since := max(l.Ranges[0].First, j.lock.Client.Now().Add(-*j.catchUp).UnixNano())
		slot = j.schedule.Next(time.Unix(0, since))
	}
	return slot, nil
}

// oldestDue returns the first slot that may still begin.
func (j *Job) oldestDue() time.Time {
	now := j.lock.Client.Now()
	slot := current(j.schedule, now)
	if j.catchUp != nil {
		if missed := j.schedule.Next(now.Add(-*j.catchUp)); missed.Before(slot) {
			return missed
		}
	}
	return slot
}

func (j *Job) overdue(slot time.Time) bool { return slot.Before(j.oldestDue()) }

// sleepUntil reports whether t came before ctx ended. It reads the clock now and then,
// since timers know nothing of a clock that is set, or a machine that was suspended.
func (j *Job) sleepUntil(ctx context.Context, t time.Time) bool {
	for {
		left := t.Sub(j.lock.Client.Now())
		if left <= 0 || !session.Sleep(ctx, min(left, 10*time.Second)) {
			return ctx.Err() == nil
		}
	}
}

// Forget removes the record of finished slots, after any run that is under way. It is for a
// job that is retired: while it still runs, a slot could be run again.
func (j *Job) Forget(ctx context.Context) error { return j.lock.DeleteUnder(ctx, record.Cron) }
