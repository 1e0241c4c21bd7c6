package hold

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/interlock/interlock/internal/engine/errs"
)

// turnSearch is how often a wait for a re-entry's turn looks for a cycle of such waits.
const turnSearch = 2 * time.Second

// A turnWaiter waits to re-enter a hold that another goroutine has re-entered.
type turnWaiter struct {
	holds  Stack
	number int64 // in order of arrival
}

var turnWaiters atomic.Int64

// takeInner waits until no other re-entry is directly below outer, and reports false if outer ends first.
func (a *Attempt) takeInner(ctx context.Context, outer *Hold) (bool, error) {
	f, sh := outer.family, outer.share
	f.mu.Lock()
	if sh.inner == nil {
		sh.inner = make(chan struct{}, 1)
	}
	f.mu.Unlock()
	if takeIfFree(sh.inner) {
		return true, nil
	}
	defer outer.check() // the wait may outlast the session
	busy := func() error { return errs.LockedBy(a.Identity) }
	if a.Mode == Try || a.IgnoreDeadlocks {
		return TakeLocal(ctx, outer.ctx, a.Mode, sh.inner, busy)
	}

	me := &turnWaiter{a.Enclosing, turnWaiters.Add(1)}
	defer f.enlist(sh, me)()
	// The end of the hold ends the wait, and so does a cycle.
	waiting, giveWay := context.WithCancelCause(outer.ctx)
	defer giveWay(nil)
	var search func()
	search = func() {
		switch {
		case waiting.Err() != nil:
		case me.closesCycle():
			giveWay(fmt.Errorf("%w: goroutines of %q each wait to re-enter a lock that the next has re-entered", errs.ErrCycle, a.Identity))
		default:
			time.AfterFunc(turnSearch, search)
		}
	}
	defer time.AfterFunc(turnSearch, search).Stop()
	took, err := TakeLocal(ctx, waiting, Wait, sh.inner, busy)
	if cause := context.Cause(waiting); !took && errors.Is(cause, errs.ErrCycle) {
		return false, cause
	}
	return took, err
}

func (f *family) enlist(sh *share, w *turnWaiter) (leave func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if sh.waiters == nil {
		sh.waiters = map[*turnWaiter]struct{}{}
	}
	sh.waiters[w] = struct{}{}
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(sh.waiters, w)
	}
}

// keptWaiting returns those whose turn cannot come while h lasts, in order of arrival.
func (h *Hold) keptWaiting() (waiters []*turnWaiter) {
	h.family.mu.Lock()
	defer h.family.mu.Unlock()
	for sh := h.share; sh.parent != nil; sh = sh.parent {
		if sh.tookInner {
			waiters = slices.AppendSeq(waiters, maps.Keys(sh.parent.waiters))
		}
	}
	slices.SortFunc(waiters, func(a, b *turnWaiter) int { return int(a.number - b.number) })
	return waiters
}

// Stuck yields the live holds of s, innermost first, and then those of the goroutines that
// wait for a re-entry's turn behind them. None is released while the owner of s waits.
func (s Stack) Stuck() iter.Seq[*Hold] {
	return s.stuck(func(*turnWaiter) bool { return true })
}

// stuck is Stuck through only the waiters that follow accepts.
func (s Stack) stuck(follow func(*turnWaiter) bool) iter.Seq[*Hold] {
	return func(yield func(*Hold) bool) {
		met := map[*Hold]bool{}
		for pending := []Stack{s}; len(pending) > 0; pending = pending[1:] {
			for h := range pending[0].Live() {
				if met[h] {
					continue
				}
				if met[h] = true; !yield(h) {
					return
				}
				for _, w := range h.keptWaiting() {
					if follow(w) {
						pending = append(pending, w.holds)
					}
				}
			}
		}
	}
}

// closesCycle reports whether w came last in a cycle of waits for turns. Every cycle has
// one such waiter, so exactly one gives way.
func (w *turnWaiter) closesCycle() (found bool) {
	w.holds.stuck(func(other *turnWaiter) bool {
		found = found || other == w
		return other.number < w.number
	})(func(*Hold) bool { return !found })
	return found
}

func takeIfFree(lock chan struct{}) bool {
	select {
	case lock <- struct{}{}:
		return true
	default:
		return false
	}
}

// TakeLocal takes a lock among goroutines, in order of arrival. It is a channel
// of capacity one, full while taken. busy explains a failure to get it. If the
// lock's owner ends first, TakeLocal reports false and no error.
func TakeLocal(ctx, owner context.Context, mode Mode, lock chan struct{}, busy func() error) (bool, error) {
	if takeIfFree(lock) {
		return true, nil
	}
	if mode == Try {
		return false, busy()
	}
	select {
	case lock <- struct{}{}:
		if ctx.Err() == nil {
			return true, nil
		}
		<-lock
	case <-owner.Done():
		return false, nil
	case <-ctx.Done():
	}
	return false, errs.Also(errs.Ended(ctx), busy())
}
