package hold

import (
	"context"
	"errors"
	"iter"
	"reflect"
	"slices"
	"time"

	"github.com/interlock/interlock/internal/engine/errs"
)

type holdKey struct{}

// From returns the innermost hold that ctx carries, or nil.
func From(ctx context.Context) *Hold {
	h, _ := ctx.Value(holdKey{}).(*Hold)
	return h
}

// Detach returns ctx without its holds.
func Detach(ctx context.Context) context.Context {
	return context.WithValue(ctx, holdKey{}, (*Hold)(nil))
}

func (h *Hold) carriedBy(ctx context.Context) context.Context {
	return context.WithValue(h.span.Parent(ctx), holdKey{}, h)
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

// A Stack is the holds that were live in a context, outermost first.
type Stack []*Hold

// Enclosing returns the holds that ctx carries, or why nothing may be acquired with ctx.
func Enclosing(ctx context.Context) (Stack, error) {
	innermost := From(ctx)
	if innermost == nil {
		return nil, errs.Ended(ctx)
	}
	_ = innermost.Err() // brings every hold up to date
	outers := innermost.outers()
	live := make([]*Hold, 0, len(outers)+1)
	for _, h := range append(append(live, outers...), innermost) {
		switch err := h.ended(); {
		case err == nil:
			live = append(live, h)
		case errors.Is(err, errs.ErrLost):
			return nil, errs.Also(ctx.Err(), err)
		}
	}
	return live, errs.Ended(ctx)
}

// InUse reports whether s has a hold that its owner may be working under, as
// opposed to that of a multilock which is still gathering its members.
func (s Stack) InUse() bool {
	return slices.ContainsFunc(s, func(h *Hold) bool { return h.group == nil || h.group.Sealed() })
}

// Live yields the holds on grants, among s and their members, that have not ended, innermost first.
func (s Stack) Live() iter.Seq[*Hold] {
	return func(yield func(*Hold) bool) {
		walk(s, func(h *Hold) bool { return h.ended() != nil || yield(h) })
	}
}

func walk(holds []*Hold, yield func(*Hold) bool) bool {
	for _, h := range slices.Backward(holds) {
		if h.group != nil && !walk(h.group.Members(), yield) || h.group == nil && !yield(h) {
			return false
		}
	}
	return true
}

// A Locker is a coord.Locker, whose type this package cannot name.
type Locker any

// TokenOf returns the token of the hold that is on key or came from l, among h, its
// members and the holds that enclose it, or 0. Only a live hold counts, unless h
// itself has ended.
func (h *Hold) TokenOf(key Key, l Locker) (token int64) {
	over := h.ended() != nil
	walk(append(slices.Clip(h.outers()), h), func(leaf *Hold) (more bool) {
		if (leaf.lock.Key == key || leaf.cameFrom(l)) && (over || leaf.ended() == nil) {
			token = leaf.Token()
		}
		return token == 0
	})
	return token
}

// SetLocker records the Locker that gave h, so that TokenOf knows even an opaque one.
func (h *Hold) SetLocker(l Locker) {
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
		if released := h.Release(); errors.Is(released, errs.ErrLost) {
			lost = released
		}
		cancel()
	}()
	return fn(ctx), nil
}

// Finishing returns a context in which to record work that was done under h. It ends
// with h, or a little after ctx, which may have ended as the work did.
func (h *Hold) Finishing(ctx context.Context) (context.Context, context.CancelFunc) {
	finishing, cancel := context.WithCancelCause(h.ctx)
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(releaseTime, func() { cancel(context.Cause(ctx)) }) })
	return finishing, func() { stop(); cancel(nil) }
}
