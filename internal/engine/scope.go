package engine

import (
	"context"
	"errors"
	"iter"
	"reflect"
	"slices"

	"go.opentelemetry.io/otel/trace"
)

type holdKey struct{}

// HoldFrom returns the innermost hold that ctx carries, or nil.
func HoldFrom(ctx context.Context) *Hold {
	h, _ := ctx.Value(holdKey{}).(*Hold)
	return h
}

// Detach returns ctx without its holds.
func Detach(ctx context.Context) context.Context {
	return context.WithValue(ctx, holdKey{}, (*Hold)(nil))
}

func (h *Hold) carriedBy(ctx context.Context) context.Context {
	if h.span.SpanContext().IsValid() {
		ctx = trace.ContextWithSpan(ctx, h.span)
	}
	return context.WithValue(ctx, holdKey{}, h)
}

// Scope returns a context that carries h and ends with ctx or with h.
func (h *Hold) Scope(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.err != nil {
		cancel(h.err)
	} else {
		h.scopes = append(h.scopes, cancel)
	}
	return h.carriedBy(ctx), func() { cancel(nil) }
}

// enclosingHolds returns the live holds that ctx carries, outermost first, or
// why nothing may be acquired with ctx.
func enclosingHolds(ctx context.Context) ([]*Hold, error) {
	innermost := HoldFrom(ctx)
	if innermost == nil {
		return nil, Ended(ctx)
	}
	_ = innermost.Err() // brings every hold up to date
	live := make([]*Hold, 0, len(innermost.enclosing)+1)
	for _, h := range append(append(live, innermost.enclosing...), innermost) {
		switch err := h.ended(); {
		case err == nil:
			live = append(live, h)
		case errors.Is(err, ErrLost):
			return nil, also(ctx.Err(), err)
		}
	}
	return live, Ended(ctx)
}

// leaves yields the holds on tickets among holds and their members, innermost first.
func leaves(holds []*Hold) iter.Seq[*Hold] {
	return func(yield func(*Hold) bool) { walk(holds, yield) }
}

func walk(holds []*Hold, yield func(*Hold) bool) bool {
	for _, h := range slices.Backward(holds) {
		if h.group != nil && !walk(h.group.Members(), yield) || h.group == nil && !yield(h) {
			return false
		}
	}
	return true
}

// TokenOf returns the token of l's hold among h, its members and the holds that
// enclose it, or 0. Only a live hold counts, unless h itself has ended.
func (h *Hold) TokenOf(l Locker) int64 {
	locks, _ := ShapeOf(l)
	over := h.ended() != nil
	for leaf := range leaves(append(slices.Clip(h.enclosing), h)) {
		if (len(locks) == 1 && leaf.lock.Same(locks[0]) || leaf.cameFrom(l)) && (over || leaf.ended() == nil) {
			return leaf.token
		}
	}
	return 0
}

// From records the Locker that gave h, so that TokenOf knows even an opaque one.
func (h *Hold) From(l Locker) {
	if reflect.ValueOf(l).Comparable() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.locker = l
	}
}

func (h *Hold) cameFrom(l Locker) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return l != nil && reflect.ValueOf(l).Comparable() && h.locker == l
}

// Run calls fn with a context that carries h and ends with ctx or with h, and
// releases h when fn returns or panics. lost is nil unless h was lost.
func (h *Hold) Run(ctx context.Context, fn func(context.Context) error) (err, lost error) {
	ctx, cancel := h.Scope(ctx)
	defer func() {
		if released := h.Release(); errors.Is(released, ErrLost) {
			lost = released
		}
		cancel()
	}()
	return fn(ctx), nil
}

// Do calls fn under a lock, and joins a loss to its error.
func Do(ctx context.Context, acquire AcquireFunc, fn func(context.Context) error) error {
	h, err := acquire(ctx, Wait)
	if err != nil {
		return err
	}
	return WithLoss(h.Run(ctx, fn))
}

// WithLoss joins to err the reason why a hold ended, if that was a loss.
func WithLoss(err, ended error) error {
	if errors.Is(err, ErrLost) || !errors.Is(ended, ErrLost) {
		return err
	}
	return also(err, ended)
}
