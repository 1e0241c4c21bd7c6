// Package batch merges concurrent writes into one request, as a database's
// group commit does. A write that meets an idle sender goes out at once.
package batch

import (
	"context"
	"slices"
	"sync"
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

	mu       sync.Mutex
	inFlight int
	queued   []*group[T]
}

type group[T any] struct {
	ops   []T
	keys  map[string]bool
	bytes int
	turn  chan struct{} // closed when the group may be sent
	done  chan struct{} // closed when err is set
	err   error
}

// NewSender returns a Sender that makes requests with send, which may store
// each write's result in its op.
func NewSender[T any](limits Limits, send func(context.Context, []T) error) *Sender[T] {
	return &Sender[T]{limits: limits, send: send}
}

// Do sends w and returns the error of the request that carried it. Unless that
// is nil, the op may still be in use and the write may still be applied.
func (s *Sender[T]) Do(ctx context.Context, w Write[T]) error {
	s.mu.Lock()
	if s.inFlight < s.limits.InFlight {
		s.inFlight++
		s.mu.Unlock()
		defer s.passTurn()
		return s.send(ctx, []T{w.Op})
	}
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
		g = &group[T]{keys: map[string]bool{}, turn: make(chan struct{}), done: make(chan struct{})}
		s.queued = append(s.queued, g)
	}
	g.ops, g.bytes = append(g.ops, w.Op), g.bytes+w.Bytes
	g.keys[w.Key] = w.Key != ""
	return g, first
}

func (s *Sender[T]) awaitTurn(ctx context.Context, g *group[T]) error {
	select {
	case <-g.turn:
		return nil
	case <-ctx.Done():
	}
	s.mu.Lock()
	i := slices.Index(s.queued, g)
	if i >= 0 {
		s.queued = slices.Delete(s.queued, i, i+1)
	}
	s.mu.Unlock()
	if i < 0 { // the turn came just now
		s.passTurn()
	}
	return ctx.Err()
}

func (s *Sender[T]) passTurn() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queued) == 0 {
		s.inFlight--
		return
	}
	close(s.queued[0].turn)
	s.queued = slices.Delete(s.queued, 0, 1)
}
