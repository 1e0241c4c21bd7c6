package session

import (
	"context"
	"time"
)

// Go runs fn on a goroutine of the session, unless that is over. fn must return
// soon after the session's context ends.
func (s *Session) Go(fn func()) {
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	s.spawn(fn)
}

// spawn runs fn, without the mutex, on a goroutine that retire waits for.
func (s *Session) spawn(fn func()) {
	if !s.retired {
		s.tasks.Go(fn)
	}
}

// after runs fn under the mutex after d, unless the session is lost by then.
func (s *Session) after(d time.Duration, fn func()) *time.Timer {
	return time.AfterFunc(d, func() {
		s.m.mu.Lock()
		defer s.m.mu.Unlock()
		if s.lost == nil {
			fn()
		}
	})
}

// unlocked runs fn with the mutex, which is held, released.
func (s *Session) unlocked(fn func()) {
	s.m.mu.Unlock()
	defer s.m.mu.Lock()
	fn()
}

// Sleep waits for d and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func stop(t *time.Timer) {
	if t != nil {
		t.Stop()
	}
}

// signal wakes the receiver of a channel of capacity one.
func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
