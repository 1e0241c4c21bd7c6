package engine

import (
	"context"
	"sync"
	"time"

	"github.com/interlock/interlock/internal/engine/session"
)

// A sharedRead serves many callers with one read, which begins after each of their calls.
type sharedRead[T any] struct {
	sessions *session.Manager
	// read also says how long to rest before the next.
	read func(context.Context) (value T, rest time.Duration, err error)

	reading   chan struct{} // full during a read and the rest before it; guards notBefore
	notBefore time.Time

	mu   sync.Mutex
	next *reading[T] // that has not begun, or nil
}

// A reading is abandoned when the last of its callers gives up.
type reading[T any] struct {
	callers int
	abandon context.CancelFunc
	done    chan struct{}
	value   T
	err     error
}

func newSharedRead[T any](sessions *session.Manager, read func(context.Context) (T, time.Duration, error)) *sharedRead[T] {
	return &sharedRead[T]{sessions: sessions, read: read, reading: make(chan struct{}, 1)}
}

func (s *sharedRead[T]) do(ctx context.Context) (none T, err error) {
	start := time.Now()
	r, err := s.join()
	if err != nil {
		return none, err
	}
	defer s.leave(r)
	select {
	case <-r.done:
		return r.value, r.err
	case <-ctx.Done():
		return none, s.sessions.Unanswered(ctx, start)
	}
}

func (s *sharedRead[T]) join() (*reading[T], error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		ctx, abandon := context.WithCancel(context.Background())
		r := &reading[T]{abandon: abandon, done: make(chan struct{})}
		if err := s.sessions.Go(func() { s.run(ctx, r) }); err != nil {
			abandon()
			return nil, err
		}
		s.next = r
	}
	s.next.callers++
	return s.next, nil
}

func (s *sharedRead[T]) leave(r *reading[T]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.callers--; r.callers == 0 {
		s.close(r)
		r.abandon()
	}
}

// close leaves later callers to another reading than r. The mutex is held.
func (s *sharedRead[T]) close(r *reading[T]) {
	if s.next == r {
		s.next = nil
	}
}

func (s *sharedRead[T]) run(ctx context.Context, r *reading[T]) {
	defer close(r.done)
	s.reading <- struct{}{}
	defer func() { <-s.reading }()
	session.Sleep(ctx, time.Until(s.notBefore))
	s.mu.Lock()
	s.close(r)
	s.mu.Unlock()

	var rest time.Duration
	if r.value, rest, r.err = s.read(ctx); r.err == nil {
		s.notBefore = time.Now().Add(rest)
	}
}
