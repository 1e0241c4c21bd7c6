package coord

import (
	"context"
	"iter"

	"github.com/interlock/interlock/internal/codec"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/record"
)

// A Codec stores values of type T in a format of the user's choice. Without one,
// values whose underlying type is string or []byte are stored raw and all others
// as JSON. An encoded value may have 256 KiB at most, or 64 KiB on Kubernetes.
type Codec[T any] interface {
	Encode(T) ([]byte, error)
	Decode([]byte) (T, error)
}

// A ValueOption configures a [Value].
type ValueOption struct{ codec codec.Choice }

// WithCodec stores a [Value] with c, whose type must be the value's.
func WithCodec[T any](c Codec[T]) ValueOption { return ValueOption{codec.Choose[T](c)} }

// A Value is a persistent variable shared through the store, and updated without
// a lock: a write applies only if nobody wrote since the read. A stored value
// that does not decode as T gives [ErrMismatch], and is never overwritten.
type Value[T any] struct {
	cell  engine.Cell
	codec codec.Codec[T]
}

// NewValue returns the value called name.
func NewValue[T any](c *Client, name string, opts ...ValueOption) *Value[T] {
	var choice codec.Choice
	for _, o := range opts {
		choice = o.codec
	}
	enc, target := codec.For[T](c.target(name), choice)
	return &Value[T]{target.Cell(record.Value), enc}
}

// Load returns the latest value, or the zero T if it was never written.
func (v *Value[T]) Load(ctx context.Context) (T, error) {
	value, err := v.codec.Value(v.cell.Load(ctx))
	return value, errs.Wrap("load", v.cell.Name, err)
}

// Update stores what fn makes of the latest value, and returns it. If another
// write comes first it calls fn again, so fn should have no side effects. An
// error from fn writes nothing, and is returned as it is.
func (v *Value[T]) Update(ctx context.Context, fn func(T) (T, error)) (T, error) {
	var value, zero T
	var fnErr error
	err := v.cell.Update(ctx, nil, func(old record.State) (_ []byte, err error) {
		if value, err = v.codec.Value(old, nil); err != nil {
			return nil, err
		}
		if value, fnErr = fn(value); fnErr != nil {
			return nil, fnErr
		}
		return v.codec.Encode(value)
	})
	switch {
	case fnErr != nil:
		return zero, fnErr
	case err != nil:
		return zero, errs.Wrap("update", v.cell.Name, err)
	}
	return value, nil
}

// Watch yields the latest value, and then later ones. It may skip values but
// never goes back, and it rides out outages. A value that does not decode is
// yielded as an error. When ctx ends or the client closes, the last pair says so.
func (v *Value[T]) Watch(ctx context.Context) iter.Seq2[T, error] { return v.codec.Watch(ctx, v.cell) }

// Delete removes the value from the store. It then loads as the zero T.
func (v *Value[T]) Delete(ctx context.Context) error {
	return errs.Wrap("delete", v.cell.Name, v.cell.Delete(ctx, nil))
}
