package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/cron"
)

// The bounds of --once-per.
const (
	shortestPeriod = time.Millisecond
	longestPeriod  = 366 * 24 * time.Hour
)

var (
	errNotDue     = errors.New("the period is finished, or over")
	errUnfinished = errors.New("the job did not finish")
	errUnrecorded = errors.New("the job finished, but that could not be recorded, so it may run again")
)

// A period is the request to make the one run of a slot.
type period struct {
	job  *cron.Job
	slot time.Time
}

// newPeriod returns the period that now lies in.
func newPeriod(c *coord.Client, name string, length time.Duration, now time.Time) period {
	return period{cron.New(c, name, "@every "+length.String()), time.Unix(0, now.UnixNano()-now.UnixNano()%int64(length))}
}

func (p period) wait(ctx context.Context) (grant, error) { return p.take(ctx, p.job.Do) }
func (p period) try(ctx context.Context) (grant, error)  { return p.take(ctx, p.job.TryDo) }

// take keeps do's callback open until the grant ends. The callback leaves its slot
// unfinished by failing after its context has ended, so ctx must not reach it.
func (p period) take(ctx context.Context, do func(context.Context, time.Time, func(context.Context) error) (bool, error)) (grant, error) {
	running, cutShort := context.WithCancelCause(context.WithoutCancel(ctx))
	detach := context.AfterFunc(ctx, func() { cutShort(context.Cause(ctx)) })
	holds, outcome, done := make(chan *coord.Hold), make(chan error), make(chan error)
	go func() {
		_, err := do(running, p.slot, func(under context.Context) error {
			if !detach() {
				<-under.Done()
				return errUnfinished
			}
			holds <- coord.HoldFrom(under)
			err := <-outcome
			if err != nil {
				cutShort(err)
				<-under.Done()
			}
			return err
		})
		detach()
		cutShort(nil)
		done <- err
	}()

	select {
	case h := <-holds:
		return grant{h, func(finished bool) error {
			if !finished {
				loss := h.Err()
				outcome <- errUnfinished
				<-done //nolint:errcheck // it is errUnfinished
				return loss
			}
			outcome <- nil
			if err := <-done; err != nil {
				return fmt.Errorf("%w: %w", errUnrecorded, err)
			}
			return nil
		}}, nil
	case err := <-done:
		return grant{}, cmp.Or(err, errNotDue)
	}
}
