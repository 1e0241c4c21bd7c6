// Package countdown provides a latch that opens after a number of events, across machines.
//
// # On failure
//
// The count lives in the store, so it survives the death of whoever counted, and
// the latch stays open for late waiters until it is deleted. Waiters ride out
// outages. CountDown returns nil if it counted once, [coord.ErrUnknown] if it may
// have, and any other error if it did not. Work that can be repeated after a crash
// should use [Latch.CountDownOnce].
package countdown

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/record"
	"github.com/interlock/interlock/internal/engine/telemetry"
)

// maxIDs keeps a latch that does not spill within the size of a value.
const maxIDs = 10_000

// An Option configures a [Latch]. There are none yet.
type Option struct{ _ struct{} }

// A Latch is a count that only falls, and stops at zero. It is safe for concurrent use.
type Latch struct {
	cell  engine.Cell
	count int
	probe *telemetry.Probe
}

// New returns the latch called name, which opens after count events, at least
// one. A latch that is stored with another count gives [coord.ErrMismatch].
func New(c *coord.Client, name string, count int, _ ...Option) *Latch {
	t := engine.NewTarget((*engine.Client)(c), name).InRange("the count", count, math.MaxInt32)
	return &Latch{t.Cell(record.Latch), count, t.Probe(entry.Countdown)}
}

// CountDown counts one event. On an open latch it does nothing.
func (l *Latch) CountDown(ctx context.Context) error {
	return errs.Wrap("count down", l.cell.Name, l.countDown(ctx, ""))
}

// CountDownOnce counts the event called id, unless it was counted before, so it is
// always safe to repeat. id must not be empty. A latch remembers 10,000 of them.
func (l *Latch) CountDownOnce(ctx context.Context, id string) error {
	if id == "" {
		return errs.Wrap("count down", l.cell.Name, fmt.Errorf("%w: the id is empty", coord.ErrInvalid))
	}
	sum := sha256.Sum256([]byte(id))
	digest := base64.RawURLEncoding.EncodeToString(sum[:16])
	err := l.countDown(ctx, digest)
	for errors.Is(err, coord.ErrUnknown) && ctx.Err() == nil {
		again := l.countDown(ctx, digest)
		if again != nil && !errors.Is(again, coord.ErrUnknown) {
			break // the first may still have counted
		}
		err = again
	}
	return errs.Wrap("count down", l.cell.Name, err)
}

func (l *Latch) countDown(ctx context.Context, digest string) error {
	var last stored
	var lastLife, spilledIn string // the second is set if this call wrote to buckets
	err := l.cell.Update(ctx, nil, func(old record.State) (data []byte, err error) {
		if last, err = l.decode(old, nil); err != nil {
			return nil, err
		}
		counted := last.Left == 0 || slices.Contains(last.IDs, digest)
		if lastLife = old.Life; !counted && digest != "" && last.Spilled > 0 {
			if counted, err = l.buckets(l.count).have(ctx, old.Life, digest); err != nil {
				return nil, err
			}
		}
		switch {
		case counted:
			return nil, record.ErrUnchanged
		case last.Left == 1 || digest == "":
		case last.Spilled+len(last.IDs) == maxIDs:
			return nil, fmt.Errorf("%w: the latch already remembers its limit of %d ids", coord.ErrInvalid, maxIDs)
		case last.Spills && len(last.IDs) >= recentIDs:
			spilledIn = old.Life
			if err := l.buckets(l.count).add(ctx, old.Life, last.IDs); err != nil {
				return nil, err
			}
			last.Spilled, last.IDs = last.Spilled+len(last.IDs), []string{digest}
		default:
			last.IDs = append(last.IDs, digest)
		}
		last.Left--
		return last.encode()
	})
	// Whoever opens the latch sweeps, and so does one who may have spilled after that or after a Delete.
	if last.Left == 0 && last.Spilled > 0 || spilledIn != "" && (last.Left == 0 || lastLife != spilledIn) {
		_ = l.buckets(l.count).sweep(ctx) // the count stands, and Delete sweeps again
	}
	return err
}

// Count returns the number of events still awaited.
func (l *Latch) Count(ctx context.Context) (int, error) {
	r, err := l.decode(l.cell.Load(ctx))
	return r.Left, errs.Wrap("count", l.cell.Name, err)
}

// Wait returns nil once the count is zero, and [coord.ErrClosed] if the latch is
// deleted before this waiter has seen that. Otherwise it waits until ctx ends.
func (l *Latch) Wait(ctx context.Context) error {
	span := l.probe.Start(ctx)
	err := l.wait(ctx, span)
	span.End(err)
	return errs.Wrap("wait for", l.cell.Name, err)
}

func (l *Latch) wait(ctx context.Context, span *telemetry.Span) error {
	first, err := l.create(ctx)
	if r, err := l.decode(first, err); err != nil || r.Left == 0 {
		return err
	}
	span.Blocked()
	return l.cell.Await(ctx, func(now record.State) (bool, error) {
		if now.Life != first.Life {
			return false, fmt.Errorf("%w: the latch was deleted", coord.ErrClosed)
		}
		r, err := l.decode(now, nil)
		return r.Left == 0, err
	})
}

// create stores the latch if need be, so that a waiter can tell when it is deleted.
func (l *Latch) create(ctx context.Context) (record.State, error) {
	for {
		state, err := l.cell.Load(ctx)
		if err != nil || state.Exists {
			return state, err
		}
		err = l.cell.Update(ctx, nil, func(old record.State) ([]byte, error) {
			if old.Exists {
				return nil, record.ErrUnchanged
			}
			return begun(l.count).encode()
		})
		if err != nil && !errors.Is(err, coord.ErrUnknown) {
			return state, err
		}
	}
}

// Delete removes the latch, whatever its count. Its waiters fail with
// [coord.ErrClosed], and the next use starts afresh.
func (l *Latch) Delete(ctx context.Context) error {
	count := l.count
	err := l.cell.DeleteIf(ctx, nil, func(old record.State) (bool, error) {
		if r, err := parse(old); err == nil {
			count = max(count, r.Count)
		}
		return true, nil
	})
	if err == nil && count > recentIDs {
		err = l.buckets(count).sweep(ctx)
	}
	return errs.Wrap("delete", l.cell.Name, err)
}

func (l *Latch) decode(state record.State, err error) (stored, error) {
	if err != nil {
		return stored{}, err
	}
	if !state.Exists {
		return begun(l.count), nil
	}
	r, err := parse(state)
	if err == nil && r.Count != l.count {
		return stored{}, fmt.Errorf("%w: this latch has count %d, but the stored one has count %d", coord.ErrMismatch, l.count, r.Count)
	}
	return r, err
}
