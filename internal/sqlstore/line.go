package sqlstore

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/lane"
)

// farewellTime is how long a closing link may spend on saying goodbye, which
// keeps warnings out of the server's log.
const farewellTime = 20 * time.Millisecond

var errDropped = errors.New("the connection to the database was given up")

// A line is a link that can be given up as a whole, which fails its calls.
type line struct {
	link     Link
	sockets  *Sockets
	life     context.Context
	pooled   *lane.Limiter // for turns on the pool
	reserved *lane.Limiter // for turns on the reserved connection

	mu    sync.Mutex
	end   context.CancelFunc
	tasks sync.WaitGroup
}

func (s *session) newLine() (*line, error) {
	life, end := context.WithCancel(context.Background())
	sockets, w := &Sockets{life: life, open: map[*socket]struct{}{}}, &s.store.witness
	link, err := s.store.NewLink(LinkConfig{
		SessionConfig: s.cfg, Sockets: sockets, Serial: int(s.store.links.Add(1) - 1), Unflushed: s.unflushed.Load,
		SawTime: func(micros int64) { w.Pushed(s.cfg.Events, micros) }, Secret: w.signingSecret,
	})
	if err != nil {
		end()
		return nil, err
	}
	return &line{link: link, sockets: sockets, life: life, end: end, pooled: lane.New(link.Connections()), reserved: lane.New(1)}, nil
}

// do makes a call through the pool, or else on the reserved connection. So neither a
// pool that its owner has used up nor a login that no longer works keeps a lock taken.
func (l *line) do(ctx context.Context, c Call) (answer Answer, err error) {
	bound, cancel := within(ctx, l.life)
	defer cancel()
	class := lane.Other
	if driver.IsUrgent(ctx) {
		class = lane.News
	}
	if err = l.pooled.Acquire(bound, class); err == nil {
		defer l.pooled.Release(class)
		answer, err = l.link.Do(bound, c)
	}
	if errors.Is(err, ErrNoConnection) && !errors.Is(err, ErrReadOnly) && bound.Err() == nil {
		answer, err = l.doReserved(bound, class, c)
	}
	if !driver.IsDefinite(err) && ctx.Err() == nil && l.life.Err() != nil {
		err = errDropped
	}
	return answer, err
}

// doFirst makes a call on the reserved connection, ahead of those that wait for it.
func (l *line) doFirst(ctx context.Context, c Call) (Answer, error) {
	return l.doReserved(ctx, lane.Release, c)
}

// doReserved lets the call run on if ctx ends, since cutting it short would break the
// connection. So after an error c.Row may still be called.
func (l *line) doReserved(ctx context.Context, class lane.Class, c Call) (Answer, error) {
	if err := l.reserved.Acquire(ctx, class); err != nil {
		return Answer{}, err
	}
	var answer Answer
	call := l.start(func() (err error) {
		defer l.reserved.Release(class)
		answer, err = l.link.DoReserved(l.life, c)
		return err
	})
	select {
	case <-call.done:
		return answer, call.err
	case <-ctx.Done():
		return Answer{}, ctx.Err()
	}
}

func (l *line) stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.end()
}

func (l *line) close() {
	l.stop()
	impatience := time.AfterFunc(farewellTime, l.sockets.cut)
	defer impatience.Stop()
	l.tasks.Wait()
	l.link.Close()
	l.sockets.cut()
}

// A task is work that may outlast its caller. A renewal does, so that a slow
// handshake is not begun again and again.
type task struct {
	sent time.Time
	done chan struct{}
	err  error // set before done is closed
}

func (l *line) start(work func() error) *task {
	t := &task{sent: time.Now(), done: make(chan struct{})}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.life.Err() != nil {
		t.err = errDropped
		close(t.done)
		return t
	}
	l.tasks.Go(func() {
		defer close(t.done)
		t.err = work()
	})
	return t
}

func (t *task) underWay() bool {
	if t == nil {
		return false
	}
	select {
	case <-t.done:
		return false
	default:
		return true
	}
}
