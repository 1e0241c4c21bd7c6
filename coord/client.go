package coord

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/engine/errs"
)

// A Client is a connection to one store. It is safe for concurrent use, and a
// process needs only one for each store.
type Client opaqueClient

// The public types are defined as the engine's, so that a recipe converts a pointer and
// nothing extra is exported. These names keep the engine out of the documentation.
type (
	opaqueClient = engine.Client
	opaqueOption = engine.Option
)

// Open connects to the store at url, whose driver must be imported:
//
//	zk://h1:2181,h2:2181/root    coord/zookeeper
//	etcd://h1:2379,h2:2379/root  coord/etcd
//	redis://h:6379/0             coord/redis
//	consul://h:8500/root         coord/consul
//	postgres://u@h/db            coord/postgres
//	mysql://u@h/db               coord/mysql
//	k8s://namespace/root         coord/kubernetes
//	mem://name                   coord/memory
//
// user:password@ is the store's own login, and the password never appears in an
// error, log or span. ctx bounds only the connecting. Open gives up with
// [ErrUnavailable] after a third of the TTL, or a second if that is longer.
func Open(ctx context.Context, url string, opts ...Option) (*Client, error) {
	store, err := driver.Open(url)
	if err != nil {
		return nil, fmt.Errorf("interlock: open: %w", err)
	}
	c, err := engine.Open(ctx, store, opts...)
	return (*Client)(c), err
}

// New is [Open] without the wait, for a service that must start while its store is
// down. It does no I/O and fails only with [ErrInvalid]. The client connects in the
// background, and calls wait for that as they do in an outage.
func New(url string, opts ...Option) (*Client, error) {
	store, err := driver.Open(url)
	if err != nil {
		return nil, fmt.Errorf("interlock: open: %w", err)
	}
	c, err := engine.New(store, opts...)
	return (*Client)(c), err
}

// TTL returns the session lifetime that the store granted. Until it has granted
// one, that is the lifetime asked for.
func (c *Client) TTL() time.Duration { return (*engine.Client)(c).Sessions().TTL() }

// Ping returns nil if a free lock could be had now, which suits a readiness probe.
// It takes and releases one, so it fails as TryLock does: in an outage, in a grace
// period, and once [Client.Shutdown] has begun.
func (c *Client) Ping(ctx context.Context) error {
	if err := (*engine.Client)(c).Ping(ctx); err != nil {
		return fmt.Errorf("interlock: ping: %w", err)
	}
	return nil
}

// Shutdown closes the client gracefully, as on SIGTERM. It ends waits and refuses
// new acquires with [ErrClosed], except those made under a live hold. It asks the
// holders to release, through [Hold.ReleaseRequested], and ends the callbacks of
// every Run. When all have released or ctx ends, it calls [Client.Close], and returns
// ctx.Err() if that cut a hold short.
func (c *Client) Shutdown(ctx context.Context) error {
	return (*engine.Client)(c).Sessions().Shutdown(ctx)
}

// Close ends pending calls with [ErrClosed] and holds with both [ErrLost] and
// ErrClosed. So that their work can stop, it keeps the holds' entries until they are
// released, for a sixth of the TTL and 5 s at most. It takes at most one TTL, leaves
// no goroutine, and may be called again. The error is always nil: whatever an
// unreachable store still has expires with the session.
func (c *Client) Close() error {
	(*engine.Client)(c).Sessions().Close()
	return nil
}

func (c *Client) target(name string) engine.Target {
	return engine.NewTarget((*engine.Client)(c), name)
}

// An Entry is one holder of a name, or one waiter.
type Entry struct {
	// Name is the lock's, in the form "/a/b".
	Name string
	// Recipe is the package that it belongs to, such as "mutex" or "semaphore".
	Recipe string
	// Identity is its client's [WithIdentity]. For another library's entry it is
	// the entry's data, or failing that its key.
	Identity string
	Holding  bool
	// Token is the fencing token that it has, or will have once granted.
	Token int64
	// Since is when it asked, by its own clock. It is zero for another library's entry.
	Since time.Time
	// HeldSince is when it was granted, by its own clock. It is zero for waiters,
	// leaders, barriers and other libraries' or older clients' holders, and may be
	// for a hold of under two seconds.
	HeldSince time.Time
	// Shared says that it is a reader or has permits, and so may hold beside others.
	Shared bool
	// TraceID is the trace, in hex, in which it asked, or "".
	TraceID string
}

// Inspect returns the holders of name, and then its waiters in order, including
// those of other libraries.
func (c *Client) Inspect(ctx context.Context, name string) ([]Entry, error) {
	found, err := c.target(name).Inspect(ctx)
	return entriesOf(found), errs.Wrap("inspect", name, err)
}

// List yields the holders and waiters of every name at or below prefix, which may be
// empty: by name, and then as [Client.Inspect] orders them. An error is its last pair.
func (c *Client) List(ctx context.Context, prefix string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for e, err := range (*engine.Client)(c).List(ctx, prefix) {
			if !yield(entryOf(e), errs.Wrap("list", cmp.Or(prefix, "/"), err)) {
				return
			}
		}
	}
}

func entriesOf(found []engine.Entry) (entries []Entry) {
	for _, e := range found {
		entries = append(entries, entryOf(e))
	}
	return entries
}

func entryOf(e engine.Entry) Entry {
	return Entry{
		Name: e.Name, Recipe: e.Recipe.Package(), Identity: e.Identity, Holding: e.Holding, Token: e.Token,
		Since: e.Since, HeldSince: e.HeldSince, TraceID: e.TraceID,
		Shared: e.Label.Kind == driver.Reader || e.Label.Kind == driver.Permit,
	}
}

// Break takes name from its present holders, never from their successors, and
// returns nil once their entries are gone. It tells them first: a holder's context
// ends with [ErrLost], and its entry stays until it is released, or for a fifth of
// its TTL. A holder that does not answer in two seconds is removed, and so at once is
// another library's or an older client's; only fencing keeps those apart from the next.
func (c *Client) Break(ctx context.Context, name string) error {
	_, err := c.target(name).Break(ctx)
	return errs.Wrap("break", name, err)
}

// BreakNow removes the present holders of name without telling them first, and
// returns them. They get [ErrLost] within a second, but the lock passes on at once,
// so only fencing keeps them apart from the next holder. Prefer [Client.Break].
func (c *Client) BreakNow(ctx context.Context, name string) ([]Entry, error) {
	removed, err := c.target(name).BreakNow(ctx)
	return entriesOf(removed), errs.Wrap("break", name, err)
}

// RequestRelease asks the present holders of name to let go, as Curator's Revoker
// does. They see it in [Hold.ReleaseRequested], and keep the lock until they
// release it. A leader cannot be asked this way, nor can another library's holder
// on etcd: that is [ErrInvalid].
func (c *Client) RequestRelease(ctx context.Context, name string) error {
	return errs.Wrap("request release of", name, c.target(name).RequestRelease(ctx))
}
