package barrier

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/codec"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/hold"
	"github.com/interlock/interlock/internal/engine/telemetry"
)

// ErrBroken says that a party gave up, died or was cut off after its round filled.
var ErrBroken = errors.New("barrier broken")

// A Double lets a fixed number of parties start a piece of work together and end
// it together. It serves one round at a time, in order of arrival, and can be
// used again at once. It is safe for concurrent use.
type Double struct {
	target  engine.Target
	parties int
	probe   *telemetry.Probe
}

// NewDouble returns the double barrier called name, for rounds of 1 to 1024
// parties. Disagreeing on that number with a party ahead is [coord.ErrMismatch].
func NewDouble(c *coord.Client, name string, parties int, opts ...Option) *Double {
	t := engine.NewTarget((*engine.Client)(c), name).InRange("the number of parties", parties, engine.MaxSize)
	t = t.Without("WithCodec", codecOf(opts).Given(), "Double")
	return &Double{t, parties, t.Probe(entry.Double)}
}

// A Member is one party of a round that has filled. It must call Leave.
type Member struct {
	round   *round
	ctx     context.Context
	end     context.CancelCauseFunc
	leaving context.CancelFunc // tells the round's goroutine of Leave
	left    atomic.Bool
	done    chan struct{} // closed when that goroutine has ended
}

// Enter waits until a round that includes the caller has filled, or until ctx
// ends, which bounds the wait only. If a party goes just as the round fills, the
// rest either all wait on or all get [ErrBroken].
func (d *Double) Enter(ctx context.Context) (*Member, error) { return d.enter(ctx, nil) }

func (d *Double) enter(ctx context.Context, payload []byte) (m *Member, err error) {
	span := d.probe.Start(ctx)
	defer func() {
		span.End(err)
		err = errs.Wrap("enter", d.target.Name, err)
	}()
	r, err := d.join(span.Context(), payload)
	if err != nil {
		return nil, err
	}
	m = &Member{round: r, done: make(chan struct{})}
	m.ctx, m.end = context.WithCancelCause(context.WithoutCancel(ctx))
	var working context.Context
	working, m.leaving = context.WithCancel(context.Background())
	err = d.target.Client.Sessions().Go(func() {
		defer close(m.done)
		defer r.withdraw()
		if err := r.attend(m.ctx, working); err != nil {
			m.end(broken(err))
			return
		}
		m.end(coord.ErrReleased)
		r.disband()
	})
	if err != nil {
		r.withdraw()
		return nil, err
	}
	return m, nil
}

// Context returns a context that ends when the round breaks, with [ErrBroken] as
// its cause, or when all have left. It has the values of the context of Enter,
// and the loss of a hold that this carried breaks the round.
func (m *Member) Context() context.Context { return m.ctx }

// Leave waits until every party of the round has called it, and returns
// [ErrBroken] if that cannot happen. If ctx ends first, Leave breaks the round.
// A second call returns [coord.ErrReleased].
func (m *Member) Leave(ctx context.Context) error {
	d := m.round.Double
	if m.left.Swap(true) {
		return errs.Wrap("leave", d.target.Name, coord.ErrReleased)
	}
	span := d.probe.Start(ctx)
	if ctx.Err() == nil {
		m.leaving()
	}
	select {
	case <-m.done:
	case <-ctx.Done():
		m.end(broken(errs.Ended(ctx)))
		if errors.Is(context.Cause(ctx), coord.ErrReleased) && !errors.Is(context.Cause(m.ctx), ErrBroken) {
			m.awaitRest(ctx)
		}
		hold.Await(m.done, hold.TidyTime)
	}
	err := context.Cause(m.ctx)
	if !errors.Is(err, ErrBroken) {
		err = nil
	}
	span.End(err)
	return errs.Wrap("leave", d.target.Name, err)
}

// awaitRest waits until the others have seen the round end. ctx derives from the
// member's and ended with it, because all have left, so only its deadline counts.
func (m *Member) awaitRest(ctx context.Context) {
	var expiry <-chan time.Time
	if deadline, ok := ctx.Deadline(); ok {
		expiry = time.After(time.Until(deadline))
	}
	select {
	case <-m.done:
	case <-expiry:
	}
}

func broken(cause error) error {
	if errors.Is(cause, ErrBroken) {
		return cause
	}
	return fmt.Errorf("%w: %w", ErrBroken, cause)
}

// Gather waits until parties callers have each brought a value, and returns the
// same slice of them to all, in order of arrival. It is one round of the [Double]
// called name, and fails as Enter and Leave do.
func Gather[T any](ctx context.Context, c *coord.Client, name string, parties int, mine T, opts ...Option) ([]T, error) {
	d := NewDouble(c, name, parties)
	var enc codec.Codec[T]
	var payload []byte
	if enc, d.target = codec.For[T](d.target, codecOf(opts)); d.target.Err == nil {
		payload, d.target.Err = enc.Encode(mine)
	}
	m, err := d.enter(ctx, payload)
	if err != nil {
		return nil, err
	}

	// Nobody withdraws a value until all have left, so until all have read it.
	arrivals, err := m.round.arrivals(ctx)
	if err == nil && len(arrivals) < parties {
		err = errPartyGone
	}
	if err != nil {
		m.end(broken(err))
	}
	if err := m.Leave(ctx); err != nil {
		return nil, err
	}
	values := make([]T, parties)
	for i := range arrivals {
		if values[i], err = enc.Decode(arrivals[i].Payload); err != nil {
			return nil, errs.Wrap("gather", d.target.Name, err)
		}
	}
	return values, nil
}
