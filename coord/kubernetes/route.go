package kubernetes

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/interlock/interlock/internal/driver"
)

var errRouteLeft = errors.New("the API server stopped answering")

// A route is one login and the connections that use it. client-go's own transports are
// shared by the process, so their connections could be neither given up nor closed.
type route struct {
	server  *url.URL
	client  http.Client
	answers atomic.Int64 // so far
	ctx     context.Context
	cancel  context.CancelCauseFunc

	mu    sync.Mutex
	conns map[*conn]struct{}
}

func serverOf(cfg *rest.Config) (*url.URL, error) {
	host := cfg.Host
	if !strings.Contains(host, "://") {
		if host = "http://" + host; rest.IsConfigTransportTLS(*cfg) {
			host = "https://" + cfg.Host
		}
	}
	server, err := url.Parse(host)
	if err != nil || server.Host == "" {
		return nil, invalid("the API server's address is no URL")
	}
	return server, nil
}

// newRoute reads the token and the certificates again.
func (s *store) newRoute(ctx context.Context, login driver.Credentials) (_ *route, err error) {
	cfg := *s.first
	if s.routed.Swap(true) {
		if latest, err := s.reload(); err == nil && latest.Host == cfg.Host { // another host would have other locks
			cfg = *latest
		}
	}
	r := &route{conns: map[*conn]struct{}{}}
	if r.server, err = serverOf(&cfg); err != nil {
		return nil, err
	}
	if login != nil {
		cfg = *rest.AnonymousClientConfig(&cfg)
		if _, cfg.BearerToken, err = login(ctx, net.JoinHostPort(r.server.Hostname(), port(r.server))); err != nil {
			return nil, err
		}
	}
	if cfg.UserAgent == "" {
		cfg.UserAgent = "interlock"
	}
	transport := cfg.Transport
	if transport == nil {
		transport, err = r.newTransport(&cfg)
	}
	if err == nil {
		r.client.Transport, err = rest.HTTPWrappersForConfig(&cfg, transport)
	}
	if err != nil { // a file may be missing only while it is replaced
		return nil, driver.LoginRefused(errors.New("kubernetes: the login cannot be used: " + withoutLogins(err)))
	}
	r.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse } // the token would follow
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	return r, nil
}

func port(server *url.URL) string {
	switch {
	case server.Port() != "":
		return server.Port()
	case server.Scheme == "https":
		return "443"
	}
	return "80"
}

func (r *route) newTransport(cfg *rest.Config) (*http.Transport, error) {
	secure, err := rest.TLSConfigFor(cfg)
	t := &http.Transport{
		Proxy: cfg.Proxy, TLSClientConfig: secure, TLSHandshakeTimeout: 10 * time.Second, DisableCompression: cfg.DisableCompression,
		ForceAttemptHTTP2: true, MaxIdleConnsPerHost: maxCalls, IdleConnTimeout: 90 * time.Second,
	}
	if t.Proxy == nil {
		t.Proxy = http.ProxyFromEnvironment
	}
	dial := cfg.Dial
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := r.bind(ctx)
		defer cancel()
		c, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return r.track(c)
	}
	return t, err
}

// bind returns a context that ends with ctx or the route.
func (r *route) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(r.ctx, func() { cancel(errRouteLeft) })
	return ctx, func() { stop(); cancel(nil) }
}

// A conn is a connection that its route can close.
type conn struct {
	net.Conn
	route *route
}

func (r *route) track(raw net.Conn) (net.Conn, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.conns == nil {
		_ = raw.Close()
		return nil, errRouteLeft
	}
	c := &conn{raw, r}
	r.conns[c] = struct{}{}
	return c, nil
}

func (c *conn) Close() error {
	c.route.mu.Lock()
	delete(c.route.conns, c)
	c.route.mu.Unlock()
	return c.Conn.Close()
}

// close fails the requests in flight.
func (r *route) close() {
	r.cancel(errRouteLeft)
	r.mu.Lock()
	conns := r.conns
	r.conns = nil
	r.mu.Unlock()
	for c := range conns {
		_ = c.Conn.Close()
	}
}
