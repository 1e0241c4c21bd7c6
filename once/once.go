// Package once runs a function in one process, and gives its result to the callers in all.
//
// [Do] keeps the result, as sync.Once does. [Flight] shares it only among callers that
// overlap, as singleflight does.
//
// # On failure
//
// The function runs under a [coord.Hold], so never twice at once. If it fails or panics, or
// its caller gives up or dies, nothing is stored and a waiter runs it next. It may therefore
// begin more than once, and should be safe to repeat. A run that has lost its hold cannot
// publish its result, and its caller gets [coord.ErrLost].
package once

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/codec"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/hold"
	"github.com/interlock/interlock/internal/engine/record"
)

// ErrShared marks the error of another caller's run, of which only the text is kept. See [ShareErrors].
var ErrShared = errors.New("the shared run failed")

// An Option configures a call of [Do] or [Flight].
type Option struct{ apply func(*options) }

type options struct {
	codec       codec.Choice
	keepFor     *time.Duration
	shareErrors bool
}

// WithCodec stores the result with c, whose type must be the result's.
func WithCodec[T any](c coord.Codec[T]) Option {
	return Option{func(o *options) { o.codec = codec.Choose[T](c) }}
}

// KeepFor makes a result that this call of Do stores last for d, which must be positive.
// The first caller after that runs afresh. Each judges the time by its own clock.
func KeepFor(d time.Duration) Option { return Option{func(o *options) { o.keepFor = &d }} }

// ShareErrors gives an error of this caller's run to those who were waiting, as [ErrShared],
// so that they do not each try in turn. Later callers run afresh. A run that panics, or
// fails after its context has ended, is not shared.
func ShareErrors() Option { return Option{func(o *options) { o.shareErrors = true }} }

func configure(opts []Option) (o options) {
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&o)
		}
	}
	return o
}

// Do returns the result that is stored under name. If there is none, one caller runs fn and
// stores its result, and the others wait for that. The context of fn ends with ctx or when its
// hold is lost. An error of fn is returned as it is. A result may have 256 KiB,
// or 64 KiB on Kubernetes.
func Do[T any](ctx context.Context, c *coord.Client, name string, fn func(context.Context) (T, error), opts ...Option) (T, error) {
	o := configure(opts)
	t := engine.NewTarget((*engine.Client)(c), name)
	if t.Err == nil && o.keepFor != nil && *o.keepFor <= 0 {
		t.Err = fmt.Errorf("%w: KeepFor is %v; it must be positive", coord.ErrInvalid, *o.keepFor)
	}
	call := newCall(t, entry.Once, o, fn)
	cell := call.lock.Cell(record.Once)
	if result, found, err := load(ctx, cell); found || err != nil {
		return call.decode(result, err)
	}
	return call.decode(call.share(ctx, func(ctx context.Context, h *hold.Hold) ([]byte, error) {
		result, found, err := load(ctx, cell)
		if err == nil && !found {
			err = cell.Writable(ctx)
		}
		if found || err != nil {
			return result, err
		}
		if result, err = call.run(ctx); err != nil {
			return nil, err
		}
		return result, store(ctx, cell, h, result, o.keepFor)
	}))
}

// Forget removes the result that Do stored under name, after any run that is under way.
func Forget(ctx context.Context, c *coord.Client, name string) error {
	label := entry.Once.Label(driver.Mutex, 1)
	label.Note = "forget" // so that no result is left for it
	lock := engine.NewLock(engine.NewTarget((*engine.Client)(c), name), label)
	lock.NonReentrant = true
	return lock.DeleteUnder(ctx, record.Once)
}

// Flight runs fn in one of the callers that overlap, in any process, and gives them all its
// result. A later caller runs afresh, and nothing stays in the store. Otherwise it is as [Do].
func Flight[T any](ctx context.Context, c *coord.Client, name string, fn func(context.Context) (T, error), opts ...Option) (T, error) {
	o := configure(opts)
	call := newCall(engine.NewTarget((*engine.Client)(c), name).Without("KeepFor", o.keepFor != nil, "Flight"), entry.Flight, o, fn)
	return call.decode(call.share(ctx, func(ctx context.Context, _ *hold.Hold) ([]byte, error) { return call.run(ctx) }))
}

// header is the line of JSON before a stored result.
type header struct {
	Until int64 `json:"until,omitempty"` // in Unix microseconds
}

func load(ctx context.Context, cell engine.Cell) (result []byte, found bool, err error) {
	state, err := cell.Load(ctx)
	if err != nil || !state.Exists {
		return nil, false, err
	}
	var h header
	line, result, _ := bytes.Cut(state.Data, []byte("\n"))
	if json.Unmarshal(line, &h) != nil {
		return nil, false, fmt.Errorf("%w: the stored result is not readable", coord.ErrMismatch)
	}
	return result, h.Until == 0 || cell.Client.Now().UnixMicro() < h.Until, nil
}

func store(ctx context.Context, cell engine.Cell, guard *hold.Hold, result []byte, keepFor *time.Duration) error {
	var h header
	if keepFor != nil {
		h.Until = cell.Client.Now().Add(*keepFor).UnixMicro()
	}
	ctx, cancel := guard.Finishing(ctx)
	defer cancel()
	return cell.Update(ctx, guard, func(record.State) ([]byte, error) {
		line, err := json.Marshal(h)
		return entry.WithPayload(line, result), err
	})
}
