package engine

import (
	"context"
	"iter"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/hold"
	"github.com/interlock/interlock/internal/engine/record"
)

// A Cell is a [record.Cell] under a Target, which may be bad.
type Cell struct {
	Target
	record record.Cell
}

// Cell returns the record of the given use under t's name.
func (t Target) Cell(use record.Use) Cell {
	if t.Client == nil {
		return Cell{Target: t}
	}
	return Cell{t, t.Client.cells.Cell(t.Name, use)}
}

// DeleteUnder takes l, and removes the record of the given use under its name.
func (l *Lock) DeleteUnder(ctx context.Context, use record.Use) error {
	h, err := l.Acquire(ctx, hold.Wait)
	if err != nil {
		return err
	}
	err, _ = h.Run(ctx, func(ctx context.Context) error { return l.Cell(use).Delete(ctx, h) })
	return errs.Wrap("delete", l.Name, err)
}

// Load is [record.Cell.Load].
func (c Cell) Load(ctx context.Context) (record.State, error) {
	if err := c.Check(); err != nil {
		return record.State{}, err
	}
	return c.record.Load(ctx)
}

// Update is [record.Cell.Update].
func (c Cell) Update(ctx context.Context, guard record.Guard, fn func(record.State) ([]byte, error)) error {
	if err := c.Check(); err != nil {
		return err
	}
	return c.record.Update(ctx, guard, fn)
}

// Delete is [record.Cell.Delete].
func (c Cell) Delete(ctx context.Context, guard record.Guard) error {
	if err := c.Check(); err != nil {
		return err
	}
	return c.record.Delete(ctx, guard)
}

// DeleteIf is [record.Cell.DeleteIf].
func (c Cell) DeleteIf(ctx context.Context, guard record.Guard, doomed func(record.State) (bool, error)) error {
	if err := c.Check(); err != nil {
		return err
	}
	return c.record.DeleteIf(ctx, guard, doomed)
}

// Writable is [record.Cell.Writable].
func (c Cell) Writable(ctx context.Context) error {
	if err := c.Check(); err != nil {
		return err
	}
	return c.record.Writable(ctx)
}

// Watch yields the latest state, and then later ones, until ctx ends or a fault
// cannot heal. That error is its last pair.
func (c Cell) Watch(ctx context.Context) iter.Seq2[record.State, error] {
	return observe(ctx, c.Target, c.record.Topic(), c.Load, record.Same)
}

// Await calls done with the latest state and later ones, until it reports true or an error.
func (c Cell) Await(ctx context.Context, done func(record.State) (bool, error)) (err error) {
	c.Watch(ctx)(func(now record.State, watchErr error) bool {
		finished := false
		if err = watchErr; err == nil {
			finished, err = done(now)
		}
		return !finished && err == nil
	})
	return err
}

// observe yields what read returns at first, and whenever a change of the topic alters it.
func observe[T any](ctx context.Context, t Target, topic driver.Topic, read func(context.Context) (T, error), same func(a, b T) bool) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var last, none T
		if err := t.Check(); err != nil {
			yield(none, err)
			return
		}
		ctx, cancel := t.Waiting(ctx)
		defer cancel()
		w := t.Client.sessions.Watch(topic)
		defer w.Stop()
		for first := true; ; first = false {
			now, err := none, w.Next(ctx)
			if err == nil {
				now, err = read(ctx)
			}
			if err != nil {
				yield(none, err)
				return
			}
			if (first || !same(last, now)) && !yield(now, nil) {
				return
			}
			last = now
		}
	}
}
