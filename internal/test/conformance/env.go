package conformance

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/hold"
	"github.com/interlock/interlock/internal/test/faultproxy"
	"github.com/interlock/interlock/internal/test/testserver"
)

const (
	// calmTTL is the TTL of checks in which no session should expire.
	calmTTL = 15 * time.Second
	// patience bounds what should happen at once. It allows for a loaded machine,
	// but is under calmTTL, so a waiter saved only by its safety check fails.
	patience = 10 * time.Second
	// moment is how long a check looks out for something that must not happen.
	moment = 150 * time.Millisecond
	// settle is how long a check lets background work die down.
	settle = 1500 * time.Millisecond
	// jitter is what timers and hand-overs between goroutines add to a call that runs to its own limit.
	jitter = 100 * time.Millisecond
	// promptly is how soon a call returns once its context has ended.
	promptly = hold.TidyTime + jitter

	root = "suite"
)

var checksStarted atomic.Int64

// An env is what one check works with. Only the check's own goroutine may call
// the methods that can fail it.
type env struct {
	*testing.T
	store   Store
	cluster *testserver.Cluster // nil on mem://
	memory  string              // the name of the check's own store there
	ctx     context.Context     // ends with the check
	name    string              // used by no other check, nor is any that starts with it
	ttl     time.Duration       // of the clients opened from now on

	calls     sync.WaitGroup
	holds     sync.Map // of *coord.Hold
	inspector *coord.Client
}

func newEnv(t *testing.T, s Store, cluster *testserver.Cluster, n needs) *env {
	ctx, cancel := context.WithTimeout(t.Context(), sized(5*time.Minute, 2*time.Hour))
	e := &env{T: t, store: s, cluster: cluster, ctx: ctx, ttl: calmTTL}
	e.name = fmt.Sprintf("/check%d-lock", checksStarted.Add(1))
	e.memory = e.name[1:]
	if n&expiry != 0 {
		e.ttl = s.TTL
	}
	t.Cleanup(func() {
		cancel()
		ended := make(chan struct{})
		go func() {
			e.calls.Wait()
			close(ended)
		}()
		receive(e, ended, "calls to end after their clients were closed")
	})
	return e
}

// named returns another name of this check. It sorts after e.name.
func (e *env) named(suffix any) string { return fmt.Sprint(e.name, "-", suffix) }

// lifetime is the longest that a silent session lasts.
func (e *env) lifetime() time.Duration { return e.ttl + e.store.Slack + e.store.Poll }

func (e *env) url(addrs ...string) string {
	if e.cluster == nil {
		return "mem://" + e.memory
	}
	if e.store.HearsWholeRoot {
		return e.cluster.URL(root+"/"+e.memory, addrs...)
	}
	return e.cluster.URL(root, addrs...)
}

func (e *env) open(url string, opts ...coord.Option) *coord.Client {
	e.Helper()
	c := got(patiently(e.ctx, func() (*coord.Client, error) {
		return coord.Open(e.ctx, url, append([]coord.Option{coord.WithSessionTTL(e.ttl)}, opts...)...)
	})).must(e)
	e.Cleanup(func() { e.close(c) })
	return c
}

// close ends a check's client. It releases the check's holds first, as Close would wait for that.
func (e *env) close(c *coord.Client) {
	e.holds.Range(func(h, _ any) bool {
		_ = (*hold.Hold)(h.(*coord.Hold)).ReleaseWithin(0)
		return true
	})
	_ = c.Close()
}

// keep notes a call's result for close, if it is a hold.
func keep[T any](e *env, value T) {
	if h, ok := any(value).(*coord.Hold); ok && h != nil {
		e.holds.Store(h, nil)
	}
}

// patiently tries again when Open gives up, which with a short TTL it does
// sooner than a loaded machine may connect.
func patiently(ctx context.Context, open func() (*coord.Client, error)) (*coord.Client, error) {
	deadline := time.Now().Add(patience)
	for {
		c, err := open()
		if !errors.Is(err, coord.ErrUnavailable) || ctx.Err() != nil || time.Now().After(deadline) {
			return c, err
		}
	}
}

// client opens a client that goes straight to the store.
func (e *env) client(opts ...coord.Option) *coord.Client {
	e.Helper()
	return e.open(e.url(), opts...)
}

func (e *env) clients(n int) []*coord.Client {
	e.Helper()
	clients := make([]*coord.Client, n)
	for i := range clients {
		clients[i] = e.client()
	}
	return clients
}

// A link is one client's way to the store.
type link struct {
	route  testserver.Route // empty on mem://
	client *coord.Client
	uncut  func()
}

// faulty opens a client whose link to the store can be broken.
func (e *env) faulty(opts ...coord.Option) (*coord.Client, *link) {
	e.Helper()
	if e.cluster == nil {
		l := &link{client: e.client(opts...)}
		e.Cleanup(l.heal)
		return l.client, l
	}
	l := &link{route: e.route(e.cluster.Addrs()...)}
	l.client = e.open(e.url(l.route.Addrs()...), opts...)
	e.Cleanup(l.heal)
	return l.client, l
}

func (e *env) route(addrs ...string) testserver.Route {
	e.Helper()
	route, err := testserver.NewRoute(addrs...)
	e.ok(err)
	e.Cleanup(route.Close)
	return route
}

// cut closes the link's connections and refuses new ones.
func (l *link) cut() { l.fail((*faultproxy.Proxy).Cut) }

// blackhole keeps the link's connections open and passes nothing.
func (l *link) blackhole() { l.fail(func(p *faultproxy.Proxy) { p.Blackhole(faultproxy.Both) }) }

// deafen passes the client's requests but none of the replies.
func (l *link) deafen() { l.fail(func(p *faultproxy.Proxy) { p.Blackhole(faultproxy.ToClient) }) }

func (l *link) fail(fault func(*faultproxy.Proxy)) {
	if len(l.route) == 0 {
		l.uncut = memory.Cut(l.client)
	}
	l.route.Each(fault)
}

// delay slows the link down. It does nothing on mem://.
func (l *link) delay(oneWay, jitter time.Duration) {
	l.route.Each(func(p *faultproxy.Proxy) { p.Delay(oneWay, jitter) })
}

func (l *link) heal() {
	if l.uncut != nil {
		l.uncut()
		l.uncut = nil
	}
	l.route.Each((*faultproxy.Proxy).Heal)
}

// sent returns what the client has sent so far.
func (l *link) sent() (total faultproxy.Counters) {
	l.route.Each(func(p *faultproxy.Proxy) {
		c := p.Counters()
		total.Writes += c.Writes
		total.BytesToServer += c.BytesToServer
	})
	return total
}

// admin returns a client of the check that takes no locks and meets no faults.
func (e *env) admin() *coord.Client {
	e.Helper()
	if e.inspector == nil {
		e.inspector = e.client(coord.WithSessionTTL(calmTTL))
	}
	return e.inspector
}

// awaitLasting waits until the holder in that place of name's queue has stored since when it holds.
func (e *env) awaitLasting(name string, place int) {
	e.Helper()
	e.eventually(patience, func() error {
		if e.inspect(name)[place].HeldSince.IsZero() {
			return errors.New("the hold does not say since when")
		}
		return nil
	})
}

// awaitReady waits until the store grants locks, through a grace period if need be.
func (e *env) awaitReady() {
	e.Helper()
	e.eventually(driver.MinGrace+patience, func() error { return e.admin().Ping(e.ctx) })
}

func (e *env) inspect(name string) []coord.Entry {
	e.Helper()
	return got(e.admin().Inspect(e.ctx, name)).must(e)
}

// awaitEntries waits until name has n holders and waiters.
func (e *env) awaitEntries(name string, n int) {
	e.Helper()
	e.awaitEntriesWithin(patience, name, n)
}

func (e *env) awaitEntriesWithin(limit time.Duration, name string, n int) {
	e.Helper()
	e.eventually(limit, func() error {
		if entries := e.inspect(name); len(entries) != n {
			return fmt.Errorf("%s has %d entries, want %d: %+v", name, len(entries), n, entries)
		}
		return nil
	})
}

// lock takes l, which must be free or about to be.
func (e *env) lock(l coord.Locker) *coord.Hold {
	e.Helper()
	return e.lockUnder(e.ctx, l)
}

func (e *env) lockUnder(ctx context.Context, l coord.Locker) *coord.Hold {
	e.Helper()
	return e.request(ctx, l).must(e)
}

// request starts to wait for l.
func (e *env) request(ctx context.Context, l coord.Locker) *call[*coord.Hold] {
	return start(e, func() (*coord.Hold, error) { return l.Lock(ctx) })
}

// queue starts to wait for l, and returns once e.name has one more entry.
func (e *env) queue(l coord.Locker) *call[*coord.Hold] {
	e.Helper()
	return e.queueUnder(e.ctx, l)
}

func (e *env) queueUnder(ctx context.Context, l coord.Locker) *call[*coord.Hold] {
	e.Helper()
	before := len(e.inspect(e.name))
	waiter := e.request(ctx, l)
	e.awaitEntries(e.name, before+1)
	return waiter
}

// busy checks that l cannot be had now.
func (e *env) busy(l coord.Locker) {
	e.Helper()
	got(l.TryLock(e.ctx)).fails(e, coord.ErrLocked)
}

func (e *env) release(holds ...*coord.Hold) {
	e.Helper()
	for _, h := range holds {
		e.ok(h.Release())
	}
}

// live checks that h is still held.
func (e *env) live(h *coord.Hold) {
	e.Helper()
	if h.Err() != nil || h.Context().Err() != nil {
		e.Fatalf("the hold has ended: Err is %v, cause is %v", h.Err(), context.Cause(h.Context()))
	}
}

// lost waits until h ends, which must be by loss.
func (e *env) lost(h *coord.Hold) {
	e.Helper()
	e.ended(h.Context(), coord.ErrLost)
	e.is(h.Err(), coord.ErrLost)
}

// ended waits until ctx ends, and checks its cause.
func (e *env) ended(ctx context.Context, cause error) {
	e.Helper()
	receiveWithin(e, e.ttl+patience, ctx.Done(), "a context to end")
	e.is(context.Cause(ctx), cause)
}

// evict removes the holders of e.name.
func (e *env) evict() {
	e.Helper()
	got(e.admin().BreakNow(e.ctx, e.name)).must(e)
}

// within returns a context that ends after d.
func (e *env) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(e.ctx, d)
	e.Cleanup(cancel)
	return ctx
}

// cancelled returns a context that has ended.
func (e *env) cancelled() context.Context {
	ctx, cancel := context.WithCancel(e.ctx)
	cancel()
	return ctx
}
