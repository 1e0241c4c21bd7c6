// Package record keeps small persistent values whose writes apply at most once.
package record

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/session"
	"github.com/interlock/interlock/internal/lane"
)

// A Use says what a record is for. It is stored, so that uses cannot mix.
type Use string

// The uses.
const (
	Value   Use = "value"
	Guarded Use = "guarded"
	Latch   Use = "latch"
	Size    Use = "size"
	Barrier Use = "barrier"
	IDs     Use = "ids" // some of those that a latch has counted
	Once    Use = "once"
	Cron    Use = "cron"
)

// A Cell is one record.
type Cell struct {
	*Cells
	topic driver.Topic
	use   Use
	// transient says that no harm is done if the store forgets what is written.
	transient bool
}

// Cells are the records of one client.
type Cells struct {
	sessions *session.Manager
	lines    lines
}

// NewCells returns the records that sessions reach.
func NewCells(sessions *session.Manager) *Cells { return &Cells{sessions: sessions} }

// Cell returns the record of the given use under a name.
func (cs *Cells) Cell(name string, use Use) Cell {
	space := driver.Values
	switch use {
	case Size:
		space = driver.Sizes
	case Barrier:
		space = driver.Barriers
	}
	return Cell{Cells: cs, topic: driver.Topic{Space: space, Name: name}, use: use}
}

// Topic returns what to watch for changes of c.
func (c Cell) Topic() driver.Topic { return c.topic }

// A Guard is a hold on the cell's name through the same client.
type Guard interface {
	// LiveEntry returns its entry, and false once it has ended.
	LiveEntry() (driver.Entry, bool)
}

// A State is what a cell held at one time.
type State struct {
	Exists bool
	Data   []byte
	// Life changes when the cell is deleted and written again.
	Life string

	stored string
	stamp  stamp
}

// Same reports whether no value was written or deleted between two states.
func Same(a, b State) bool { return a.stored == b.stored || !a.Exists && !b.Exists }

// ErrUnchanged is what the function of an Update returns to write nothing and succeed.
var ErrUnchanged = errors.New("unchanged")

// Load returns the latest state.
func (c Cell) Load(ctx context.Context) (State, error) {
	var record driver.Record
	err := c.sessions.Do(ctx, func(ctx context.Context, store driver.Session) (err error) {
		record, err = store.Get(ctx, c.topic)
		return err
	})
	if err != nil || record.Stamp == "" {
		return State{}, err
	}
	if c.use == Barrier { // never rewritten, and its stamp may be the driver's
		return State{Exists: true, Life: record.Stamp, stored: record.Stamp}, nil
	}
	st, ok := parseStamp(record.Stamp)
	switch {
	case !ok:
		return State{}, fmt.Errorf("%w: the stored %s has the unknown stamp %.40q", errs.ErrMismatch, c.use, record.Stamp)
	case st.use != c.use:
		return State{}, fmt.Errorf("%w: the name holds a %.20q, not a %q", errs.ErrMismatch, st.use, c.use)
	}
	return State{Exists: st.writes > 0, Data: record.Data, Life: st.life, stored: record.Stamp, stamp: st}, nil
}

// Update stores what fn makes of the latest state, calling it again if another
// write came first. With a guard, the store applies the write only while that
// hold's entry is live, and fn is called once.
func (c Cell) Update(ctx context.Context, guard Guard, fn func(State) ([]byte, error)) error {
	var turn *turn
	if guard == nil { // a guard has had its turn
		turn = c.lines.await(ctx, c.topic) // if ctx ends, the read says why
		defer turn.pass()
	}
	return c.change(ctx, guard, func(old State) error {
		inTime := turn.passIfSlow()
		data, err := fn(old)
		inTime()
		switch {
		case err != nil:
			return err
		case len(data) > driver.MaxData:
			return errs.TooLarge(len(data), driver.MaxValue)
		}
		if old.stored == "" && c.use != Barrier {
			if old, err = c.blank(ctx, guard); err != nil {
				return err
			}
		}
		if old.stored == "" {
			old.stamp = stamp{use: c.use, life: NewID()}
		}
		return c.write(ctx, guard, old, old.stamp.next(), append([]byte{}, data...))
	})
}

// Delete removes the cell, if it exists.
func (c Cell) Delete(ctx context.Context, guard Guard) error {
	return c.DeleteIf(ctx, guard, func(State) (bool, error) { return true, nil })
}

// DeleteIf removes the cell if doomed says so of the very state that is removed.
func (c Cell) DeleteIf(ctx context.Context, guard Guard, doomed func(State) (bool, error)) error {
	return c.change(ctx, guard, func(old State) error {
		if old.stored == "" {
			return nil
		}
		if yes, err := doomed(old); !yes || err != nil {
			return err
		}
		return c.write(ctx, guard, old, stamp{}, nil)
	})
}

// Writable returns why the store would refuse to write the cell, or nil. It asks by a
// write that cannot apply, so that work whose result could not be kept is not begun.
func (c Cell) Writable(ctx context.Context) error {
	never := func() string { return stamp{use: c.use, life: NewID()}.String() }
	err := c.sessions.Do(ctx, func(ctx context.Context, store driver.Session) error {
		return c.swap(ctx, store, nil, driver.Swap{Old: never(), New: driver.Record{Stamp: never(), Data: []byte{}}})
	})
	if errors.Is(err, driver.ErrConflict) {
		return nil
	}
	return err
}

// Clear makes a cell empty, and then removes it as far as the store allows. Reads of a
// size may come from a cache, so even its removal must start with a write that the store checks.
func (c Cell) Clear(ctx context.Context) error {
	c.transient = true
	if err := c.Update(ctx, nil, func(State) ([]byte, error) { return nil, nil }); err != nil {
		return err
	}
	_ = c.DeleteIf(ctx, nil, func(old State) (bool, error) { return len(old.Data) == 0, nil })
	return nil
}

// errOvertaken says that another write came first. It never leaves this file.
var errOvertaken = errors.New("another write came first")

func (c Cell) change(ctx context.Context, guard Guard, try func(old State) error) error {
	for conflicts := 0; ; conflicts++ {
		old, err := c.Load(ctx)
		if err != nil {
			return err
		}
		switch err := try(old); {
		case errors.Is(err, ErrUnchanged):
			return nil
		case !errors.Is(err, errOvertaken):
			return err
		case guard != nil:
			return fmt.Errorf("%w: an earlier holder's delayed write came first", errs.ErrLost)
		}
		// A pause lets contenders drift apart. But a client that writes without a break can
		// be overtaken only by one that reads when it does, straight after a conflict.
		if conflicts%2 == 1 {
			session.Sleep(ctx, rand.N(time.Millisecond<<min(conflicts, 4)))
		}
	}
}

// blank makes sure that a record exists, without giving it a value, so that the
// first real write has a stamp to swap too. Unlike "no record", a stamp never
// comes back, so a write on top of it can be repeated and looked up.
func (c Cell) blank(ctx context.Context, guard Guard) (State, error) {
	var st stamp
	err := c.sessions.Do(ctx, func(ctx context.Context, store driver.Session) error {
		st = stamp{use: c.use, life: NewID()} // one for each attempt, so that none comes back
		return c.swap(ctx, store, guard, driver.Swap{New: driver.Record{Stamp: st.String(), Data: []byte{}}})
	})
	if !errors.Is(err, driver.ErrConflict) {
		return State{stored: st.String(), stamp: st}, err
	}
	now, err := c.Load(ctx)
	if err == nil && (now.Exists || now.stored == "") {
		err = errOvertaken
	}
	return now, err
}

// A guard that is live now is of the same session as store, since a session starts only after the last was lost.
func (c Cell) swap(ctx context.Context, store driver.Session, guard Guard, swap driver.Swap) error {
	if swap.Transient = c.transient; guard == nil {
		return store.Swap(ctx, c.topic, swap)
	}
	err := driver.ErrGone
	if own, live := guard.LiveEntry(); live {
		swap.Guard = &own
		err = store.Swap(ctx, c.topic, swap)
	}
	if errors.Is(err, driver.ErrGone) {
		return driver.Permanent(errs.ErrEntryRemoved)
	}
	return err
}

// write replaces old, or deletes it if next is the zero stamp. When an answer
// is lost, it reads the record to find out what happened.
func (c Cell) write(ctx context.Context, guard Guard, old State, next stamp, data []byte) error {
	swap := driver.Swap{Old: old.stored}
	if next != (stamp{}) {
		swap.New = driver.Record{Stamp: next.String(), Data: data}
	}
	inDoubt := false
	fail := func(err error) error {
		if inDoubt {
			return errs.Also(errs.ErrUnknown, err)
		}
		return err
	}
	for retry := c.sessions.NewRetry(); ; retry.Pause(ctx) {
		s, err := c.sessions.Session(ctx, session.UntilClose)
		if err != nil {
			return fail(err)
		}
		err = s.Call(ctx, lane.Other, func(ctx context.Context, store driver.Session) error { return c.swap(ctx, store, guard, swap) })
		switch {
		case err == nil:
			return nil
		case errors.Is(err, errs.ErrNotSent), errors.Is(err, driver.ErrExpired):
			continue
		case !driver.IsDefinite(err):
			inDoubt = true
		case !inDoubt && errors.Is(err, driver.ErrConflict):
			return errOvertaken
		case !inDoubt:
			return err
		}

		now, loadErr := c.Load(ctx)
		switch {
		case loadErr != nil:
			return fail(loadErr)
		case now.stored != old.stored || old.stored == "":
			return outcomeOf(old, next, now)
		case driver.IsPermanent(err):
			return fail(err)
		}
	}
}

// outcomeOf tells what became of a write of next over old, which is no longer stored.
func outcomeOf(old State, next stamp, now State) error {
	switch deleting := next == (stamp{}); {
	case deleting && now.Life == old.Life:
		return errOvertaken
	case deleting, old.stored == "" && now.Exists:
		return nil // whoever deleted it or set the barrier, it was done during the call
	}
	switch included, known := now.stamp.includes(next); {
	case !known:
		return errs.ErrUnknown
	case !included:
		return errOvertaken
	}
	return nil
}
