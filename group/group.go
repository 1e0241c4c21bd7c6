// Package group tells who is up: each process joins with a value, such as its address,
// and anyone can list the members or watch them.
//
// # On failure
//
// Membership is a [coord.Hold]. A member that is cut off has its context ended with
// [coord.ErrLost] before the others see it go, and [Group.Run] then joins again. A dead
// member is listed until its session expires. Watchers ride out outages.
package group

import (
	"context"
	"iter"
	"slices"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/codec"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/hold"
)

// An Option configures a [Group].
type Option struct{ codec codec.Choice }

// WithCodec stores members' values with c, whose type must be the group's.
func WithCodec[T any](c coord.Codec[T]) Option { return Option{codec.Choose[T](c)} }

// A Group is those who have joined under one name. It is safe for concurrent use.
type Group[T any] struct {
	lock  engine.Lock
	codec codec.Codec[T]
}

// A Member is one who has joined.
type Member[T any] struct {
	Value    T
	Err      error  // why Value did not decode, or nil
	Identity string // of its client
	Token    int64  // of its hold; a later member has a higher one
}

// New returns the group called name.
func New[T any](c *coord.Client, name string, opts ...Option) *Group[T] {
	var choice codec.Choice
	for _, o := range opts {
		if o.codec.Given() {
			choice = o.codec
		}
	}
	enc, target := codec.For[T](engine.NewTarget((*engine.Client)(c), name), choice)
	return &Group[T]{engine.NewLock(target, entry.Group.Label(driver.Reader, 1)), enc}
}

// Join adds self as a member until the hold is released or lost. Each call adds one.
// It waits only for the store, until ctx ends.
func (g *Group[T]) Join(ctx context.Context, self T) (*coord.Hold, error) {
	h, err := g.join(ctx, self)
	return (*coord.Hold)(h), err
}

func (g *Group[T]) join(ctx context.Context, self T) (*hold.Hold, error) {
	lock := g.lock
	if lock.Check() == nil {
		lock.Payload, lock.Err = g.codec.Encode(self)
	}
	return lock.Acquire(ctx, hold.Wait)
}

// Run joins as self and calls work, whose context ends with ctx or when membership is
// lost. After a loss, Run waits for work to return, joins and calls it again. When work
// returns otherwise, Run leaves and returns its result. [coord.Client.Shutdown] ends the
// context of work with [coord.ErrClosed].
func (g *Group[T]) Run(ctx context.Context, self T, work func(context.Context) error) error {
	return g.lock.Serve(ctx, func(ctx context.Context) (*hold.Hold, error) { return g.join(ctx, self) }, work)
}

// Members returns the members in order of joining. The caller need not be one.
func (g *Group[T]) Members(ctx context.Context) ([]Member[T], error) {
	entries, err := g.lock.Entries(ctx, driver.Reader)
	if err == nil {
		entries, err = engine.Agreeing(entries, g.lock.Label)
	}
	if err == nil {
		entries, err = g.lock.Describe(ctx, entries)
	}
	return g.decode(entries), errs.Wrap("members of", g.lock.Name, err)
}

// Watch yields the members, and again when they have changed. It may skip states but
// never goes back. When ctx ends or a fault cannot heal, the last pair says so.
func (g *Group[T]) Watch(ctx context.Context) iter.Seq2[[]Member[T], error] {
	return func(yield func([]Member[T], error) bool) {
		if err := g.watch(ctx, func(members []Member[T]) bool { return yield(members, nil) }); err != nil {
			yield(nil, errs.Wrap("watch", g.lock.Name, err))
		}
	}
}

func (g *Group[T]) watch(ctx context.Context, yield func([]Member[T]) bool) error {
	if err := g.lock.Check(); err != nil {
		return err
	}
	ctx, cancel := g.lock.Waiting(ctx)
	defer cancel()
	census := g.lock.Census(driver.Reader)
	defer census.Stop()
	var last *[]engine.Entry
	return census.Until(ctx, func(roll *engine.Roll) (stop bool, err error) {
		entries, err := engine.Agreeing(roll.Entries, g.lock.Label)
		if err == nil {
			entries, err = census.Describe(ctx, entries)
		}
		if err != nil || last != nil && slices.EqualFunc(*last, entries, sameMember) {
			return false, err
		}
		last = &entries
		return !yield(g.decode(entries)), nil
	})
}

func sameMember(a, b engine.Entry) bool { return a.ID == b.ID && a.Identity == b.Identity }

func (g *Group[T]) decode(entries []engine.Entry) (members []Member[T]) {
	for _, e := range entries {
		value, err := g.codec.Decode(e.Payload)
		members = append(members, Member[T]{value, err, e.Identity, e.Token})
	}
	return members
}
