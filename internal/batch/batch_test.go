package batch

import (
	"context"
	"errors"
	"reflect"
	"testing"
	"testing/synctest"

	"github.com/interlock/interlock/internal/test/faketime"
)

// heldSender returns a sender whose requests each wait for a result, and the requests so far.
func heldSender(limits Limits) (*Sender[string], chan<- error, *[][]string) {
	results, sent := make(chan error), new([][]string)
	return NewSender(limits, func(_ context.Context, ops []string) error {
		*sent = append(*sent, ops)
		return <-results
	}), results, sent
}

func start(ctx context.Context, s *Sender[string], op, key string, size int) <-chan error {
	done := make(chan error, 1)
	go func() { done <- s.Do(ctx, Write[string]{Key: key, Bytes: size, Op: op}) }()
	synctest.Wait()
	return done
}

func TestWritesMergeWithinLimits(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		s, results, sent := heldSender(Limits{InFlight: 1, Writes: 3, Bytes: 10})
		ctx := t.Context()
		start(ctx, s, "alone", "k", 1)
		start(ctx, s, "a", "k", 1)
		start(ctx, s, "same key", "k", 1)
		merged := start(ctx, s, "b", "", 1)
		start(ctx, s, "large", "", 10)
		start(ctx, s, "c", "", 1)
		start(ctx, s, "fourth", "", 1)

		failure := errors.New("refused")
		for _, result := range []error{nil, failure, nil, nil} {
			results <- result
		}
		synctest.Wait()
		want := [][]string{{"alone"}, {"a", "b", "c"}, {"same key", "fourth"}, {"large"}}
		if !reflect.DeepEqual(*sent, want) {
			t.Errorf("sent %q, want %q", *sent, want)
		}
		if err := <-merged; !errors.Is(err, failure) {
			t.Errorf("a merged write got %v, want its request's error", err)
		}
	})
}

func TestGivingUpFreesTheTurn(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		s, results, sent := heldSender(Limits{InFlight: 1, Writes: 1, Bytes: 10})
		ctx, cancel := context.WithCancel(t.Context())
		start(t.Context(), s, "first", "", 1)
		abandoned := start(ctx, s, "abandoned", "", 1)
		last := start(t.Context(), s, "last", "", 1)
		cancel()
		if err := <-abandoned; !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want the context's error", err)
		}
		results <- nil
		results <- nil
		if err, want := <-last, [][]string{{"first"}, {"last"}}; err != nil || !reflect.DeepEqual(*sent, want) {
			t.Errorf("sent %q, %v; want %q", *sent, err, want)
		}
	})
}
