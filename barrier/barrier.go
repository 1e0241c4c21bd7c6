// Package barrier holds processes back until a condition is met: until someone
// removes a [Barrier], or until enough parties reach a [Double] or a [Gather].
//
// # On failure
//
// A set Barrier is stored, and outlives whoever set it. Its waiters ride out
// outages, and nothing but its removal lets them pass.
//
// A party that gives up or dies before its round fills does not count. If one
// does so afterwards, the rest get [ErrBroken], at the latest when its session
// expires. Rounds leave nothing in the store.
//
// On ZooKeeper a Barrier is shared with Curator's DistributedBarrier. It is then
// the node of its name, so no other name may lie below it.
package barrier

import (
	"context"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/codec"
	"github.com/interlock/interlock/internal/engine"
)

// An Option configures a [Barrier], a [Double] or a [Gather].
type Option struct{ codec codec.Choice }

// WithCodec stores the values of a [Gather] with c, whose type must be theirs.
func WithCodec[T any](c coord.Codec[T]) Option { return Option{codec.Choose[T](c)} }

// A Barrier is a gate that is open unless it is set. It is safe for concurrent use.
type Barrier struct {
	cell  engine.Cell
	probe *engine.Probe
}

// New returns the barrier called name.
func New(c *coord.Client, name string, _ ...Option) *Barrier {
	t := engine.NewTarget((*engine.Client)(c), name)
	return &Barrier{t.Cell(engine.BarrierCell), t.Probe(engine.RecipeBarrier)}
}

// Set closes the barrier, unless it is closed already. After [coord.ErrUnknown]
// it may still be open: call Set again.
func (b *Barrier) Set(ctx context.Context) error {
	err := b.cell.Unused(ctx, engine.RecipeBarrier)
	if err == nil {
		err = b.cell.Update(ctx, nil, func(old engine.State) ([]byte, error) {
			if old.Exists {
				return nil, engine.ErrUnchanged
			}
			return []byte("set"), nil
		})
	}
	return engine.Wrap("set", b.cell.Name, err)
}

// Remove opens the barrier, unless it is open already.
func (b *Barrier) Remove(ctx context.Context) error {
	return engine.Wrap("remove", b.cell.Name, b.cell.Delete(ctx, nil))
}

// Wait returns nil once the barrier is open, or has been since the call, however
// soon it was set again. Otherwise it waits until ctx ends.
func (b *Barrier) Wait(ctx context.Context) error {
	span := b.probe.Start(ctx)
	err := b.wait(ctx, span)
	span.End(err)
	return engine.Wrap("wait for", b.cell.Name, err)
}

func (b *Barrier) wait(ctx context.Context, span *engine.Span) error {
	first, err := b.cell.Load(ctx)
	if err != nil {
		return err
	}
	if !first.Exists {
		return b.cell.Unused(ctx, engine.RecipeBarrier)
	}
	span.Blocked()
	return b.cell.Await(ctx, func(now engine.State) (bool, error) { return now.Life != first.Life, nil })
}
