package once

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/codec"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/hold"
)

// A call is one of Do or Flight.
type call[T any] struct {
	lock        engine.Lock
	codec       codec.Codec[T]
	fn          func(context.Context) (T, error)
	shareErrors bool
	stores      bool  // the store has accepted a result before it is shared
	failure     error // of fn, or of the encoding of its result
}

func newCall[T any](t engine.Target, recipe entry.Recipe, o options, fn func(context.Context) (T, error)) *call[T] {
	enc, t := codec.For[T](t, o.codec)
	c := &call[T]{lock: engine.NewLock(t, recipe.Label(driver.Mutex, 1)), codec: enc, fn: fn, shareErrors: o.shareErrors, stores: recipe == entry.Once}
	c.lock.NonReentrant = true
	return c
}

func (c *call[T]) run(ctx context.Context) (result []byte, err error) {
	value, err := c.fn(ctx)
	if err == nil {
		result, err = c.codec.Encode(value)
		err = errs.Wrap("run", c.lock.Name, err)
	}
	c.failure = err
	return result, err
}

// decode gives each caller a value of its own, so that all see the same and none can change another's.
func (c *call[T]) decode(result []byte, err error) (value T, _ error) {
	if err == nil {
		value, err = c.codec.Decode(result)
	} else if c.failure != nil {
		return value, err
	}
	return value, errs.Wrap("run", c.lock.Name, err)
}

// An outcome is what waiters are told: a mark, and then the result or the text of an error.
type outcome []byte

const (
	resultMark, errorMark = 'r', 'e'
	maxErrorText          = 4 << 10
)

func (o outcome) open() ([]byte, error) {
	if o[0] != resultMark {
		return nil, fmt.Errorf("%w: %s", ErrShared, strings.ToValidUTF8(string(o[1:]), "\uFFFD"))
	}
	return o[1:], nil
}

// A flight is one caller's wait in the store, which others of its client share.
//
// This is not x/sync's singleflight, which would give them that caller's failure, or the end
// of its context, where one of them has to take over. Nor could it keep from a late caller a
// result that was already on its way here.
type flight struct {
	key      flightKey
	question *engine.Question
	done     chan struct{}
	outcome  outcome // nil if there is none to share
}

type flightKey struct {
	client      *engine.Client
	name, stake string
	label       driver.Label
}

var flights sync.Map // of *flight, by flightKey

// land ends the flight with o, unless it has ended.
func (f *flight) land(o outcome) {
	if flights.CompareAndDelete(f.key, f) {
		f.outcome = o
		close(f.done)
	}
}

// A produceFunc returns the result, under the lock.
type produceFunc func(context.Context, *hold.Hold) ([]byte, error)

// share returns what produce gives, in this caller or in one that overlaps it.
func (c *call[T]) share(ctx context.Context, produce produceFunc) ([]byte, error) {
	if err := c.lock.Check(); err != nil {
		return nil, err
	}
	key := flightKey{c.lock.Client, c.lock.Name, engine.Stake(ctx), c.lock.Label}
	for {
		mine := &flight{key: key, question: c.lock.Question(), done: make(chan struct{})}
		found, joined := flights.LoadOrStore(key, mine)
		if !joined {
			return c.lead(ctx, mine, produce)
		}
		if o, err := c.follow(ctx, found.(*flight)); err != nil {
			return nil, err
		} else if o != nil {
			return o.open()
		}
	}
}

// follow returns the outcome of another local caller's flight, or nil if it has none for this one.
func (c *call[T]) follow(ctx context.Context, f *flight) (outcome, error) {
	ctx, cancel := c.lock.Waiting(ctx)
	defer cancel()
	glimpse, err := f.question.Glimpse(ctx)
	if err != nil {
		return nil, err
	}
	select {
	case <-f.done:
	case <-ctx.Done():
		return nil, errs.Ended(ctx)
	}
	if f.outcome == nil || !f.question.SettledAfter(glimpse) {
		return nil, nil
	}
	return f.outcome, nil
}

// lead waits for an outcome from another process, or for the lock and then makes one. It
// lands the flight before it releases the lock, after which the outcome may be out of date.
func (c *call[T]) lead(ctx context.Context, f *flight, produce produceFunc) (result []byte, err error) {
	defer f.land(nil)
	answer, h, err := f.question.Ask(ctx)
	if err != nil {
		return nil, err
	} else if h == nil {
		f.land(answer)
		return outcome(answer).open()
	}
	err, _ = h.Run(ctx, func(ctx context.Context) (err error) {
		var o outcome
		defer func() { f.land(o) }()
		switch result, err = produce(ctx, h); {
		case err == nil:
			o = append(outcome{resultMark}, result...)
		case c.failure != nil && c.shareErrors && ctx.Err() == nil:
			o = append(outcome{errorMark}, err.Error()[:min(len(err.Error()), maxErrorText)]...)
		default:
			return errs.WithLoss(err, h.Err())
		}
		ctx, cancel := h.Finishing(ctx)
		defer cancel()
		// A waiter that is not reached runs next, or finds the stored result, which no later loss undoes.
		if lost := c.lock.Answer(ctx, h, o); errors.Is(lost, coord.ErrLost) && (err != nil || !c.stores) {
			o, err = nil, errs.WithLoss(err, lost)
		}
		return err
	})
	return result, err
}
