// Package codec turns users' values into stored bytes and back.
package codec

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"reflect"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/record"
)

// Custom has the methods of coord.Codec.
type Custom[T any] interface {
	Encode(T) ([]byte, error)
	Decode([]byte) (T, error)
}

// A Choice is a Custom of some type, carried by an option that has no type
// parameter. The zero Choice is the default encoding.
type Choice struct{ custom any }

// Choose returns the Choice of c.
func Choose[T any](c Custom[T]) Choice { return Choice{c} }

// Given reports whether c is not the default.
func (c Choice) Given() bool { return c.custom != nil }

// A Codec encodes values of one type within the size limit.
type Codec[T any] struct {
	custom Custom[T]
	limit  int
}

// For returns the chosen codec, and t made bad if that is for another type or would store nothing.
func For[T any](t engine.Target, choice Choice) (Codec[T], engine.Target) {
	if choice.custom == nil {
		if typ := reflect.TypeFor[T](); t.Err == nil && storesNothing(typ, nil) {
			t.Err = fmt.Errorf("%w: nothing of a %v would be stored; export its fields, or give it a marshaler or a codec", driver.ErrInvalid, typ)
		}
		return Codec[T]{standard[T]{}, t.MaxValue()}, t
	}
	custom, ok := choice.custom.(Custom[T])
	if !ok && t.Err == nil {
		t.Err = fmt.Errorf("%w: the codec %T does not encode %v", driver.ErrInvalid, choice.custom, reflect.TypeFor[T]())
	}
	return Codec[T]{custom, t.MaxValue()}, t
}

// Encode returns the bytes to store for v, or ErrInvalid.
func (c Codec[T]) Encode(v T) ([]byte, error) {
	data, err := c.custom.Encode(v)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: encoding a %v: %w", driver.ErrInvalid, reflect.TypeFor[T](), err)
	case len(data) > c.limit:
		return nil, errs.TooLarge(len(data), c.limit)
	}
	return data, nil
}

// Decode returns the value that data stands for, or ErrMismatch.
func (c Codec[T]) Decode(data []byte) (T, error) {
	v, err := c.custom.Decode(bytes.Clone(data))
	if err != nil {
		var zero T
		return zero, fmt.Errorf("%w: the stored value is not a %v: %w", driver.ErrMismatch, reflect.TypeFor[T](), err)
	}
	return v, nil
}

// Value returns the value of a cell, which is the zero T if it was never written.
func (c Codec[T]) Value(s record.State, err error) (v T, _ error) {
	if err != nil || !s.Exists {
		return v, err
	}
	return c.Decode(s.Data)
}

// Watch yields the values of a cell, and its errors.
func (c Codec[T]) Watch(ctx context.Context, cell engine.Cell) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for state, err := range cell.Watch(ctx) {
			value, err := c.Value(state, err)
			if !yield(value, errs.Wrap("watch", cell.Name, err)) {
				return
			}
		}
	}
}

// standard stores strings and byte slices raw, and all else as JSON.
type standard[T any] struct{}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem() == reflect.TypeFor[byte]()
}

func (standard[T]) Encode(v T) ([]byte, error) {
	switch rv := reflect.ValueOf(&v).Elem(); {
	case rv.Kind() == reflect.String:
		return []byte(rv.String()), nil
	case isBytes(rv.Type()):
		return rv.Bytes(), nil
	}
	return json.Marshal(&v)
}

func (standard[T]) Decode(data []byte) (v T, err error) {
	switch rv := reflect.ValueOf(&v).Elem(); {
	case rv.Kind() == reflect.String:
		rv.SetString(string(data))
	case isBytes(rv.Type()):
		rv.SetBytes(data)
	default:
		err = json.Unmarshal(data, &v)
	}
	return v, err
}
