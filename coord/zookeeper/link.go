package zookeeper

import (
	"context"
	"fmt"
	"math"
	"net"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/interlock/interlock/coord/zookeeper/internal/wire"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/workers"
)

// A link runs one zk.Conn for exactly one session, and gives its blocking
// methods a context.
type link struct {
	conn    *zk.Conn
	stopped <-chan zk.Event // closed once the library's goroutines have ended
	dialer  *dialer
	events  driver.Events
	watches *watches
	standIn *wire.StandIn
	calls   *workers.Pool
	pipes   wire.Pipes

	alive  context.Context // ends when the session is over or abandoned
	cancel context.CancelFunc

	granted time.Duration // fixed by the first handshake

	mu     sync.Mutex
	socket *wire.Socket  // the latest to complete a handshake
	ready  chan struct{} // closed while connected
}

func newLink(w *watches) *link {
	l := &link{watches: w, ready: make(chan struct{}), standIn: wire.NewStandIn()}
	l.alive, l.cancel = context.WithCancel(context.Background())
	l.calls = workers.New(l.alive)
	l.pipes.Go = l.calls.Go
	return l
}

// open returns once a server has granted a session, or all have failed to.
func (l *link) open(ctx context.Context, st store, sc driver.SessionConfig) error {
	l.events = sc.Events
	l.dialer = newDialer(ctx, st, sc)
	ready := l.ready
	var err error
	l.conn, l.stopped, err = zk.Connect(st.cfg.Hosts, min(sc.TTL, math.MaxInt32*time.Millisecond),
		zk.WithHostProvider(anyHost{}), zk.WithDialer(l.dial), zk.WithEventCallback(l.notice),
		zk.WithLogger(silent{}), zk.WithLogInfo(false),
		// The server hangs up on a larger request, so the library must refuse it first.
		zk.WithMaxConnBufferSize(st.cfg.MaxBuffer))
	if err != nil {
		l.cancel()
		return fmt.Errorf("zookeeper: %w", err)
	}
	select {
	case <-ready:
		return nil
	case err = <-l.dialer.exhausted:
	case <-ctx.Done():
		err = l.dialer.explain(ctx.Err())
	}
	l.close()
	return err
}

// dial is the library's dialer. Once the session is over it yields the
// stand-in, since the library would go on to open a new session.
func (l *link) dial(_, _ string, _ time.Duration) (net.Conn, error) {
	s, err := l.dialer.next(l.alive)
	if err != nil {
		return l.standIn.Dial(), nil //nolint:nilerr // next fails only when alive has ended
	}
	s.Wanted, s.Pipes = l.watches.arm, &l.pipes
	return s, nil
}

// notice receives the library's events, on its I/O goroutines.
func (l *link) notice(ev zk.Event) {
	switch {
	case l.alive.Err() != nil:
	case ev.Type != zk.EventSession:
		l.latest().Notice(ev)
		l.watches.fire(ev)
	case ev.State == zk.StateHasSession:
		l.connected(l.dialer.current)
	case ev.State == zk.StateDisconnected:
		l.disconnected()
	case ev.State == zk.StateExpired:
		l.expire()
	}
}

func (l *link) connected(s *wire.Socket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.socket == nil:
		l.granted = s.Granted
	case s.Granted < l.granted:
		// This server has a lower maxSessionTimeout, which voids the deadlines
		// that holders rely on.
		l.expire()
		return
	}
	l.socket = s
	l.dialer.established(l.granted)
	l.watches.begin(s)
	close(l.ready)
}

func (l *link) disconnected() {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case <-l.ready:
		l.ready = make(chan struct{})
	default:
	}
}

func (l *link) expire() {
	l.finish()
	l.events.Expired()
}

// finish cuts the session off from the servers for good.
func (l *link) finish() { l.cancel() }

func (l *link) close() {
	l.finish()
	l.standIn.Await()
	l.calls.Wait()
	l.conn.Close()
	for range l.stopped {
	}
	l.standIn.Wait()
}

// latest returns the last socket to complete a handshake.
func (l *link) latest() *wire.Socket {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.socket
}

// dropIfSilent gives up the connection if it has delivered nothing since then.
func (l *link) dropIfSilent(since time.Time) {
	if s := l.latest(); s.LastHeard().Before(since) {
		_ = s.Close()
	}
}

// await waits for a connection. The library cannot withdraw a request, so none
// is handed to it during an outage.
func (l *link) await(ctx context.Context) error {
	l.mu.Lock()
	ready := l.ready
	l.mu.Unlock()
	select {
	case <-ready:
	case <-l.alive.Done():
	case <-ctx.Done():
		return l.dialer.explain(ctx.Err())
	}
	if l.alive.Err() != nil {
		return driver.ErrExpired
	}
	return ctx.Err()
}

// call runs work, which concerns path, and returns early if ctx ends. The work
// then goes on until the server answers or the connection fails.
func call[T any](ctx context.Context, l *link, path string, work func() (T, error)) (T, error) {
	if err := l.await(ctx); err != nil {
		return *new(T), err
	}
	return start(ctx, l, path, work)
}

// start is call without the wait for a connection. It always runs work.
func start[T any](ctx context.Context, l *link, path string, work func() (T, error)) (T, error) {
	var (
		result T
		err    error
		done   = make(chan struct{})
	)
	l.calls.Go(func() {
		defer close(done)
		result, err = work()
	})
	select {
	case <-done:
		if err != nil {
			return *new(T), classify(path, err)
		}
		return result, nil
	case <-ctx.Done():
		return *new(T), ctx.Err()
	}
}

// do is call for work without a result.
func (l *link) do(ctx context.Context, path string, work func() error) error {
	_, err := call(ctx, l, path, func() (struct{}, error) { return struct{}{}, work() })
	return err
}

// anyHost leaves the choice of server to the dialer. It never ends a pass over
// the hosts, because the library would then sleep for a second.
type anyHost struct{}

func (anyHost) Init([]string) error  { return nil }
func (anyHost) Len() int             { return 1 }
func (anyHost) Next() (string, bool) { return "", false }
func (anyHost) Connected()           {}

type silent struct{}

func (silent) Printf(string, ...any) {}
