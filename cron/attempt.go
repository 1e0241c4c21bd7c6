package cron

import (
	"context"
	"encoding/json"
	"time"

	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/hold"
	"github.com/interlock/interlock/internal/engine/record"
)

// An attempt is one process's try at one slot.
type attempt struct {
	*Job
	slot time.Time
	job  func(context.Context) error
	// tooLate, unless nil, reports whether the wait for the lock has cost the slot.
	tooLate func(ledger) bool

	ledger    ledger // as last read
	held, ran bool
	failure   error // of job
}

// run calls the job under the lock, unless its slot is finished.
func (a *attempt) run(ctx context.Context, mode hold.Mode) error {
	if finished, err := a.read(ctx); finished || err != nil {
		return errs.Wrap("run", a.lock.Name, err)
	}
	h, err := a.lock.Acquire(ctx, mode)
	if err != nil {
		return err
	}
	a.held = true
	err, _ = h.Run(ctx, func(ctx context.Context) error { return a.runUnder(ctx, h) })
	return errs.Wrap("run", a.lock.Name, err)
}

func (a *attempt) read(ctx context.Context) (finished bool, err error) {
	a.ledger, err = parseLedger(a.lock.Cell(record.Cron).Load(ctx))
	return a.ledger.finished(a.schedule, a.slot), err
}

func (a *attempt) runUnder(ctx context.Context, h *hold.Hold) error {
	finished, err := a.read(ctx)
	switch {
	case finished || err != nil || a.tooLate != nil && a.tooLate(a.ledger):
		return err
	case a.atMostOnce:
		err = a.record(ctx, h, a.slot, 0)
	default:
		err = a.lock.Cell(record.Cron).Writable(ctx)
	}
	if err != nil {
		return err
	}

	// Only the length of the run counts, so that a clock that is set meanwhile skips nothing.
	begun, stopwatch, last := a.lock.Client.Now(), time.Now(), a.slot
	a.ran, a.failure = true, a.probe.Run(ctx, a.slot, a.job)
	if a.failure != nil {
		if err := errs.Ended(ctx); err != nil { // the job was cut short, so it is for another to finish
			return err
		}
		a.lock.Client.Logger().ErrorContext(ctx, "interlock: a job failed", "name", a.lock.Name, "slot", a.slot, "error", a.failure)
	}
	took := time.Since(stopwatch)
	if passed := current(a.schedule, begun.Add(took)); a.catchUp == nil && begun.Before(a.schedule.Next(a.slot)) && passed.After(last) {
		last = passed
	}
	ctx, cancel := h.Finishing(ctx)
	defer cancel()
	return a.record(ctx, h, last, took)
}

// record finishes the slots from a's own to last, by a run that took so long. The store refuses that if h is lost.
func (a *attempt) record(ctx context.Context, h *hold.Hold, last time.Time, took time.Duration) error {
	return a.lock.Cell(record.Cron).Update(ctx, h, func(old record.State) ([]byte, error) {
		l, err := parseLedger(old, nil)
		if err != nil {
			return nil, err
		}
		l.Reached = a.slot.Add(took).UnixNano()
		if a.ran && a.atMostOnce && last.Equal(a.slot) && !l.ahead(a.schedule.Next(a.slot)) {
			return nil, record.ErrUnchanged
		}
		return json.Marshal(l.finish(a.schedule, a.slot, last))
	})
}
