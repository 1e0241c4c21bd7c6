package redis

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/interlock/interlock/internal/driver"
)

// A scope owns goroutines and clients, which all stop when its context ends.
type scope struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
	clients []io.Closer // added by one goroutine at a time
}

var errClosed = errors.New("redis: the connection was closed")

func newScope(parent context.Context) *scope {
	s := new(scope)
	s.ctx, s.cancel = context.WithCancelCause(parent)
	return s
}

// close stops the goroutines by closing their sockets, and only then closes the
// clients: go-redis prints to stderr if it is closed while in use.
func (s *scope) close() {
	s.cancel(errClosed)
	s.running.Wait()
	for _, client := range slices.Backward(s.clients) {
		_ = client.Close()
	}
}

// client returns a client of one server that makes one attempt per command and
// leaves timeouts to contexts. It takes its dialer and login from lender.
func (s *scope) client(lender goredis.Options, addr string) *goredis.Client {
	client := goredis.NewClient(&goredis.Options{
		Network: lender.Network, Addr: addr, DB: lender.DB, ClientName: lender.ClientName, OnConnect: lender.OnConnect,
		Username: lender.Username, Password: lender.Password,
		CredentialsProvider: lender.CredentialsProvider, CredentialsProviderContext: lender.CredentialsProviderContext,
		StreamingCredentialsProvider: lender.StreamingCredentialsProvider,

		// When a dial fails, go-redis prints to stderr and soon pauses for a second.
		// So the failure is handed over as a connection that reports it on first use.
		Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(s.ctx, cancel)()
			conn, err := lender.Dialer(ctx, network, addr)
			if err != nil {
				return failedConn{err}, nil
			}
			return scopedConn{conn, context.AfterFunc(s.ctx, func() { _ = conn.Close() })}, nil
		},
		Protocol: 2, MaxRetries: -1, ReadTimeout: -1, WriteTimeout: -1, ContextTimeoutEnabled: true,
		PoolSize: maxWires, PipelinePoolSize: -1, ConnMaxIdleTime: 30 * time.Second,
		ReadBufferSize: 8 << 10, WriteBufferSize: 8 << 10,
		DisableIdentity: true, MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
	s.clients = append(s.clients, client)
	return client
}

// withLogin returns o with the login that ask gives for addr, if there is an ask.
func withLogin(o goredis.Options, ask driver.Credentials, addr string) goredis.Options {
	if ask == nil {
		return o
	}
	o.StreamingCredentialsProvider = nil
	o.CredentialsProviderContext = func(ctx context.Context) (user, password string, err error) {
		if user, password, err = ask(ctx, addr); err != nil {
			err = noLoginError{err}
		}
		return user, password, err
	}
	return o
}

// noLoginError passes for a server's reply, since it is no fault of the connections that are open.
type noLoginError struct{ error }

func (noLoginError) RedisError() {}

// A scopedConn is closed when its scope ends, if not before.
type scopedConn struct {
	net.Conn
	leaveScope func() bool
}

func (c scopedConn) Close() error {
	c.leaveScope()
	return c.Conn.Close()
}

// dialOnce returns o with a dialer that refuses to reconnect.
func dialOnce(o goredis.Options) goredis.Options {
	var used atomic.Bool
	dial := o.Dialer
	o.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if used.Swap(true) {
			return nil, net.ErrClosed
		}
		return dial(ctx, network, addr)
	}
	return o
}

// A failedConn stands for a connection that could not be made.
type failedConn struct{ err error }

func (c failedConn) Read([]byte) (int, error)       { return 0, c.err }
func (c failedConn) Write([]byte) (int, error)      { return 0, c.err }
func (failedConn) Close() error                     { return nil }
func (failedConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (failedConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (failedConn) SetDeadline(time.Time) error      { return nil }
func (failedConn) SetReadDeadline(time.Time) error  { return nil }
func (failedConn) SetWriteDeadline(time.Time) error { return nil }
