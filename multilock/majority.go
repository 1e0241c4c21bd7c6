package multilock

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/hold"
	"github.com/interlock/interlock/mutex"
)

// A contender that has some members but no majority gives them up after a
// random time, which starts near firstPatience and doubles up to mostPatience.
// Whoever gives up first settles a split vote.
const (
	firstPatience = 50 * time.Millisecond
	mostPatience  = time.Second
)

// Majority returns the lock on over half of locks, each on a store of its own,
// as in Redlock. It can be acquired and kept while a minority is down, and is lost
// with the majority. While held, it goes on taking the members that it lacks.
//
// Waiters are not served in order. Each member's token fences only among the
// holds that have that member. A store that restarts without its data grants nothing
// for a grace period, so two majorities cannot overlap in it.
func Majority(locks ...*mutex.Mutex) *MultiLock {
	flat, err := flatten(locks)
	if err != nil {
		return invalid(err)
	}
	for i, l := range flat {
		if slices.ContainsFunc(flat[:i], l.Same) {
			return invalid(fmt.Errorf("%w: %q on one client would vote twice", coord.ErrInvalid, l.Name))
		}
		flat[i] = new(*l)
		flat[i].Cohort = 1
	}
	return &MultiLock{acquire: traced(flat, func(ctx, waitCtx context.Context, mode hold.Mode) (*hold.Group, error) {
		g, err := hold.NewGroup(ctx)
		if err == nil {
			v := &vote{group: g, locks: flat, news: make(chan struct{}, 1), won: make(chan struct{})}
			err = v.run(waitCtx, mode)
		}
		if err != nil {
			return nil, fmt.Errorf("interlock: majority: %w", err)
		}
		return g, nil
	})}
}

// A vote is one acquire of a Majority, and the upkeep of its hold.
type vote struct {
	group *hold.Group
	locks []*engine.Lock
	news  chan struct{}
	won   chan struct{}

	mu       sync.Mutex
	refusals []error
}

func (v *vote) run(ctx context.Context, mode hold.Mode) error {
	g := v.group
	g.Tolerate()
	// Members are sought for as long as the group lasts, beside it and not under it.
	seekCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	ended := g.Hold().Context()
	context.AfterFunc(ended, cancel)
	need := len(v.locks)/2 + 1
	engine.NewVote(g, v.locks, need).Seek(func(acquire hold.AcquireFunc) { v.seek(seekCtx, acquire, mode) })

	var split <-chan time.Time
	for patience := firstPatience; ; {
		select {
		case <-v.news:
		case <-split:
			for _, h := range g.Members() {
				g.Drop(h)
			}
			split, patience = nil, min(2*patience, mostPatience)
		case <-ctx.Done():
		case <-ended.Done():
		}
		if err := errors.Join(errs.Ended(ctx), context.Cause(ended)); err != nil {
			g.Abandon()
			return v.explain(err)
		}
		if g.Require(need) {
			close(v.won)
			return nil
		}
		if refusals := v.refused(); len(refusals) > len(v.locks)-need || errors.Is(errors.Join(refusals...), errs.ErrCycle) {
			g.Abandon()
			return errors.Join(refusals...)
		}
		if split == nil && mode == hold.Wait && len(g.Members()) > 0 {
			split = time.After(patience + rand.N(patience))
		}
	}
}

// seek keeps a lock among the members, until ctx ends or acquire fails for good.
func (v *vote) seek(ctx context.Context, acquire hold.AcquireFunc, mode hold.Mode) {
	for {
		h, err := acquire(ctx, mode)
		if err == nil {
			v.group.Add(h)
		}
		v.report(err)
		switch {
		case err == nil:
			select {
			case <-h.Context().Done():
			case <-ctx.Done():
			}
			if v.group.Hold().Err() != nil {
				return
			}
			v.group.Drop(h)
		case mode == hold.Wait:
			return
		default: // a try waits for the rest only once it has won
			select {
			case <-v.won:
				mode = hold.Wait
			case <-ctx.Done():
				return
			}
		}
	}
}

func (v *vote) report(err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if err != nil {
		v.refusals = append(v.refusals, err)
	}
	select {
	case v.news <- struct{}{}:
	default:
	}
}

func (v *vote) refused() []error {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.refusals)
}

// explain adds to err what the members' abandoned waits knew.
func (v *vote) explain(err error) error {
	refusals := v.refused()
	for _, known := range []error{coord.ErrLocked, coord.ErrUnavailable} {
		if i := slices.IndexFunc(refusals, func(e error) bool { return errors.Is(e, known) }); i >= 0 {
			err = fmt.Errorf("%w: %w (%s)", err, known, refusals[i].Error())
		}
	}
	return err
}
