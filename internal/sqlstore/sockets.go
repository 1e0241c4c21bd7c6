package sqlstore

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
)

// A DialFunc opens a connection, as [net.Dialer.DialContext] does.
type DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// Sockets tracks the connections of one link, so that they can be cut whatever
// the client library is waiting for.
type Sockets struct {
	life  context.Context // ends all dialing
	signs atomic.Int64    // of the server's life: connections made, and reads that brought bytes

	mu   sync.Mutex
	open map[*socket]struct{}
}

// Track returns dial with its connections tracked.
func (s *Sockets) Track(dial DialFunc) DialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		ctx, cancel := within(ctx, s.life)
		defer cancel()
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.life.Err() != nil {
			return nil, errors.Join(errDropped, conn.Close())
		}
		s.signs.Add(1)
		tracked := &socket{conn, s}
		s.open[tracked] = struct{}{}
		if raw, ok := conn.(syscall.Conn); ok {
			return rawSocket{tracked, raw}, nil
		}
		return tracked, nil
	}
}

func (s *Sockets) cut() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for tracked := range s.open {
		_ = tracked.Conn.Close()
	}
	clear(s.open)
}

type socket struct {
	net.Conn
	owner *Sockets
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if n > 0 {
		s.owner.signs.Add(1)
	}
	return n, err
}

func (s *socket) Close() error {
	s.owner.mu.Lock()
	delete(s.owner.open, s)
	s.owner.mu.Unlock()
	return s.Conn.Close()
}

// A rawSocket lets the MySQL client see that an idle connection was closed.
type rawSocket struct {
	*socket
	raw syscall.Conn
}

func (s rawSocket) SyscallConn() (syscall.RawConn, error) { return s.raw.SyscallConn() }

// within returns a context that ends with ctx or with life.
func within(ctx, life context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(life, cancel)
	if life.Err() != nil {
		cancel()
	}
	return ctx, func() {
		stop()
		cancel()
	}
}
