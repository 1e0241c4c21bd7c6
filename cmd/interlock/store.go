package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/interlock/interlock/coord"
	_ "github.com/interlock/interlock/coord/consul"
	_ "github.com/interlock/interlock/coord/etcd"
	_ "github.com/interlock/interlock/coord/kubernetes"
	_ "github.com/interlock/interlock/coord/memory"
	_ "github.com/interlock/interlock/coord/mysql"
	_ "github.com/interlock/interlock/coord/postgres"
	_ "github.com/interlock/interlock/coord/redis"
	_ "github.com/interlock/interlock/coord/zookeeper"
)

const (
	storeVariable = "INTERLOCK_STORE"
	// serveAddress is not etcd's own port, so that a forgotten --store never
	// writes to a cluster that has other uses.
	serveAddress = "127.0.0.1:23790"
	serveURL     = "etcd://" + serveAddress

	requestTime = 10 * time.Second // how long ls and break bear with a silent store
	closeTime   = time.Second
)

// A storeFlag is the value of --store.
type storeFlag struct {
	url   string
	given bool
}

func (f *storeFlag) addTo(cmd *cobra.Command) {
	cmd.Flags().Var(f, "store", "the store's `URL` (default $"+storeVariable+", else "+serveURL+")")
}

// Set accepts anything, because the flag library would quote a bad URL.
func (f *storeFlag) Set(url string) error { f.url, f.given = url, true; return nil }
func (f *storeFlag) String() string       { return "" }
func (f *storeFlag) Type() string         { return "string" }

// resolve returns the store's URL and where it came from, which is "" for the default.
func (f *storeFlag) resolve() (url, source string) {
	if f.given {
		return f.url, "--store"
	}
	if url, set := os.LookupEnv(storeVariable); set {
		return url, "$" + storeVariable
	}
	return serveURL, ""
}

func (f *storeFlag) open(ctx context.Context, opts ...coord.Option) (*coord.Client, error) {
	c, err := f.connect(ctx, opts...)
	if err != nil {
		return nil, f.failure(err)
	}
	url, _ := f.resolve()
	if scheme, _, _ := strings.Cut(url, "://"); strings.EqualFold(strings.TrimSpace(scheme), "mem") {
		say("warning: a mem:// store is private to this process, so its locks keep nobody out")
	}
	return c, nil
}

// connect is open with the library's own errors, and no warning.
func (f *storeFlag) connect(ctx context.Context, opts ...coord.Option) (*coord.Client, error) {
	url, source := f.resolve()
	if url = strings.TrimSpace(url); url == "" { // as from a secret that failed to load, which must not choose other locks
		return nil, fmt.Errorf("%.0w%s is empty; give a URL with its scheme, or leave it out to use %s", coord.ErrInvalid, source, serveURL)
	}
	return coord.Open(ctx, url, opts...)
}

// failure gives an error of the store its exit code and advice.
func (f *storeFlag) failure(err error) error {
	switch _, source := f.resolve(); {
	case errors.Is(err, coord.ErrInvalid):
		return err
	case errors.Is(err, coord.ErrUnsafe): // which names the fix
		return exitf(exitUnsafe, "%s", explain(err))
	case source == "":
		return exitf(exitUnavailable, "%s; start 'interlock serve', or name a store with --store or $%s", explain(err), storeVariable)
	case errors.Is(err, coord.ErrDenied):
		return exitf(exitUnavailable, "%s; check the login in %s, and its rights", explain(err), source)
	default:
		return exitf(exitUnavailable, "%s; check the server and %s", explain(err), source)
	}
}

// hangUp closes c without waiting long for a store that does not answer. What
// it leaves there expires with the session.
func hangUp(c *coord.Client) {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_ = c.Close()
	}()
	select {
	case <-closed:
	case <-time.After(closeTime):
	}
}

// untilSilent returns a context that ends once requestTime passes without a call of answered.
func untilSilent(ctx context.Context) (_ context.Context, answered, cancel func()) {
	ctx, end := context.WithCancelCause(ctx)
	timer := time.AfterFunc(requestTime, func() { end(coord.ErrUnavailable) })
	return ctx, func() { timer.Reset(requestTime) }, func() { timer.Stop(); end(nil) }
}

// withPatience returns a context that ends after limit, and then blames the store.
func withPatience(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, coord.ErrUnavailable)
}
