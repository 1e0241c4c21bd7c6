// Package batch merges concurrent writes into one request, as a database's
// group commit does. A write that meets an idle sender goes out at once.
package batch

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
)

// Limits bound the requests that a Sender makes.
type Limits struct {
	InFlight int // requests under way before writes start to queue
	Writes   int // writes in one request
	Bytes    int // bytes in one request, unless a single write has more
}

// A Write is one caller's part of a request.
type Write[T any] struct {
	// Key, unless empty, keeps the write out of a request that has the same key.
	Key   string
	Bytes int
	Op    T
}

// A Sender groups writes. It has no goroutines: one of the callers sends for all.
type Sender[T any] struct {
	limits Limits
	send   func(context.Context, []T) error

	turns *semaphore.Weighted

	mu       sync.Mutex
	inFlight int
	crowded  bool // the last request had company
	queued   []*group[T]
}

type group[T any] struct {
	ops   []T
	keys  map[string]bool
	bytes int
	done  chan struct{} // closed when err is set
	err   error
}

// NewSender returns a Sender that makes requests with send, which may store
// each write's result in its op.
func NewSender[T any](limits Limits, send func(context.Context, []T) error) *Sender[T] {
	return &Sender[T]{limits: limits, send: send, turns: semaphore.NewWeighted(int64(limits.InFlight))}
}

// Do sends w and returns the error of the request that carried it. Unless that
// is nil, the op may still be in use and the write may still be applied.
func (s *Sender[T]) Do(ctx context.Context, w Write[T]) error {
	s.mu.Lock()
	g, first := s.join(w)
	s.mu.Unlock()

	if !first {
		select {
		case <-g.done:
			return g.err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer close(g.done)
	if g.err = s.awaitTurn(ctx, g); g.err == nil {
		defer s.passTurn()
		g.err = s.send(ctx, g.ops)
	}
	return g.err
}

// join adds w to the oldest queued group that can take it, or to a new one.
func (s *Sender[T]) join(w Write[T]) (g *group[T], first bool) {
	for _, q := range s.queued {
		if len(q.ops) < s.limits.Writes && q.bytes+w.Bytes <= s.limits.Bytes && !q.keys[w.Key] {
			g = q
			break
		}
	}
	if first = g == nil; first {
		g = &group[T]{keys: map[string]bool{}, done: make(chan struct{})}
		s.queued = append(s.queued, g)
	}
	g.ops, g.bytes = append(g.ops, w.Op), g.bytes+w.Bytes
	g.keys[w.Key] = w.Key != ""
	return g, first
}

// awaitTurn takes a place among the requests in flight, and closes g to further writes.
func (s *Sender[T]) awaitTurn(ctx context.Context, g *group[T]) error {
	err := s.turns.Acquire(ctx, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	// One answer wakes many callers, whose next writes are only moments away.
	for seen := 0; err == nil && s.crowded && seen < len(g.ops) && len(g.ops) < s.limits.Writes; {
		seen = len(g.ops)
		s.mu.Unlock()
		runtime.Gosched()
		s.mu.Lock()
	}
	s.queued = slices.DeleteFunc(s.queued, func(q *group[T]) bool { return q == g })
	s.crowded = len(g.ops) > 1 || s.inFlight > 0
	if err == nil {
		s.inFlight++
	}
	return err
}

func (s *Sender[T]) passTurn() {
	s.mu.Lock()
	s.inFlight--
	s.mu.Unlock()
	s.turns.Release(1)
}
