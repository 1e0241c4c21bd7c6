package sqlsuite

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/interlock/interlock/internal/driver"
)

// longTTL outlasts any check, so its sessions need no heartbeat.
const longTTL = 10 * time.Minute

var (
	lock  = queueOf("/lock")
	value = driver.Topic{Space: driver.Values, Name: "/lock"}
)

func queueOf(name string) driver.Topic { return driver.Topic{Space: driver.Queue, Name: name} }

func newClaim() driver.Claim {
	return driver.Claim{ID: driver.Label{Kind: driver.Mutex}.NewID(), WantList: true}
}

// A client is a session whose methods fail the check on an error.
type client struct {
	driver.Session
	e      *env
	events *recorder
	close  func() // idempotent
}

func (e *env) connect(ttl time.Duration, addrs ...string) (*client, error) {
	store, err := driver.Open(e.url(addrs...))
	if err != nil {
		return nil, err
	}
	c := &client{e: e, events: new(recorder)}
	c.Session, err = store.Connect(e.ctx, driver.SessionConfig{TTL: ttl, Events: c.events, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	c.close = sync.OnceFunc(c.Close)
	e.Cleanup(c.close)
	return c, nil
}

func (e *env) client(addrs ...string) *client {
	e.Helper()
	c, err := e.connect(longTTL, addrs...)
	e.ok(err)
	return c
}

func (c *client) claim(ctx context.Context, t driver.Topic, claim driver.Claim) error {
	_, _, err := c.Enqueue(ctx, t, claim)
	return err
}

func (c *client) enqueue(t driver.Topic) driver.Entry {
	c.e.Helper()
	own, _, err := c.Enqueue(c.e.ctx, t, newClaim())
	c.e.ok(err)
	return own
}

func (c *client) list(t driver.Topic) []driver.Entry {
	c.e.Helper()
	entries, err := c.List(c.e.ctx, t, driver.Unknown)
	c.e.ok(err)
	return entries
}

// sees checks that the queue holds just the given entries, in order.
func (c *client) sees(t driver.Topic, want ...driver.Entry) {
	c.e.Helper()
	if got := c.list(t); !slices.EqualFunc(got, want, sameEntry) {
		c.e.Fatalf("%.40q holds %v, want %v", t.Name, ids(got), ids(want))
	}
}

func sameEntry(a, b driver.Entry) bool {
	return a.ID == b.ID && a.Token == b.Token && a.Data != nil && string(a.Data) == string(b.Data)
}

func ids(entries []driver.Entry) (ids []string) {
	for _, entry := range entries {
		ids = append(ids, entry.ID)
	}
	return ids
}

// watch watches t and reads it, as the engine does.
func (c *client) watch(t driver.Topic) {
	c.e.Helper()
	c.e.ok(c.Watch(c.e.ctx, t))
	if t.Space == driver.Queue {
		c.list(t)
		return
	}
	_, err := c.Get(c.e.ctx, t)
	c.e.ok(err)
}

// hears waits for an event and forgets it.
func (c *client) hears(verb string, t driver.Topic, ids ...string) {
	c.e.Helper()
	want := newEvent(verb, t, ids...)
	c.e.eventually("the event "+verb+" of "+t.Name, func() bool { return c.events.take(want) })
}

// An event is one call of [driver.Events].
type event struct {
	verb  string
	topic driver.Topic
	ids   string // sorted
}

func newEvent(verb string, t driver.Topic, ids ...string) event {
	return event{verb, t, strings.Join(slices.Sorted(slices.Values(ids)), " ")}
}

type recorder struct {
	mu   sync.Mutex
	seen map[event]bool
}

func (r *recorder) add(ev event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.seen == nil {
		r.seen = map[event]bool{}
	}
	r.seen[ev] = true
}

func (r *recorder) take(ev event) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer delete(r.seen, ev)
	return r.seen[ev]
}

func (r *recorder) Removed(t driver.Topic, ids ...string) { r.add(newEvent("removed", t, ids...)) }
func (r *recorder) Rewritten(t driver.Topic, id string)   { r.add(newEvent("rewritten", t, id)) }
func (r *recorder) Doubt(t driver.Topic, id string)       { r.add(newEvent("doubt", t, id)) }
func (r *recorder) Changed(t driver.Topic)                { r.add(newEvent("changed", t)) }
func (r *recorder) Reset()                                { r.add(event{verb: "reset"}) }
func (r *recorder) Lapsed(driver.Lapse)                   {}
func (r *recorder) Expired()                              { r.add(event{verb: "expired"}) }
