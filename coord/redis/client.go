package redis

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// A scope owns goroutines and clients, which all stop when its context ends.
type scope struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
}

var errClosed = errors.New("redis: the connection was closed")

func newScope(parent context.Context) *scope {
	s := new(scope)
	s.ctx, s.cancel = context.WithCancelCause(parent)
	return s
}

func (s *scope) close() {
	s.cancel(errClosed)
	s.running.Wait()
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
			return conn, nil
		},
		Protocol: 2, MaxRetries: -1, ReadTimeout: -1, WriteTimeout: -1, ContextTimeoutEnabled: true,
		PoolSize: senders, PipelinePoolSize: -1, ReadBufferSize: 8 << 10, WriteBufferSize: 8 << 10,
		DisableIdentity: true, MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
	s.closeAtEnd(client.Close)
	return client
}

func (s *scope) closeAtEnd(closer func() error) {
	s.running.Go(func() {
		<-s.ctx.Done()
		_ = closer()
	})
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
