package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/session"
)

// After a listing of over briskUpTo entries a client rests for entryRest for each, and
// for twice the time that the listing took. So a crowd that keeps changing costs it a
// bounded share of its time, which leaves room for its heartbeats.
const (
	briskUpTo = 32
	entryRest = 50 * time.Microsecond
)

// A Census tells one goroutine who is in a queue. All those of a client on one name share
// their listings, so a crowd of parties costs no more than one. It must be stopped.
type Census struct {
	*taker
	watcher *session.Watcher
}

// A Roll is a queue at one instant. It is shared, and is not to be changed.
type Roll struct {
	Entries    []Entry
	ids, notes map[string]bool
	derived    sync.Map
}

// Derive returns what compute gives. Callers with the same roll and key share one result.
func Derive[K comparable, T any](r *Roll, key K, compute func() T) T {
	type keyForT struct{ key K }
	result, _ := r.derived.LoadOrStore(keyForT{key}, sync.OnceValue(compute))
	return result.(func() T)()
}

// Has reports whether an entry has the given ID.
func (r *Roll) Has(id string) bool { return r.ids[id] }

// HasNote reports whether an entry has the given note.
func (r *Roll) HasNote(note string) bool { return r.notes[note] }

// takers are a client's.
type takers struct {
	mu    sync.Mutex // guards their users too
	byKey map[takerKey]*taker
}

type takerKey struct {
	name string
	kind driver.Kind
}

// A taker makes the listings of one queue.
type taker struct {
	target   Target
	kind     driver.Kind
	users    int
	listings *sharedRead[*Roll]

	describing chan struct{} // full during Describe; guards described
	described  []Entry       // what it last returned, less those whose data a request may have replaced
}

// Census starts one of t, which must be good. kind is the caller's own.
func (t Target) Census(kind driver.Kind) *Census {
	ts, key := &t.Client.takers, takerKey{t.Name, kind}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.byKey == nil {
		ts.byKey = map[takerKey]*taker{}
	}
	if ts.byKey[key] == nil {
		tk := &taker{target: t, kind: kind, describing: make(chan struct{}, 1)}
		tk.listings, ts.byKey[key] = newSharedRead(t.Client.sessions, tk.list), tk
	}
	ts.byKey[key].users++
	return &Census{ts.byKey[key], t.Client.sessions.Watch(t.queue())}
}

// Stop ends the census.
func (c *Census) Stop() {
	c.watcher.Stop()
	ts := &c.target.Client.takers
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if c.users--; c.users == 0 {
		delete(ts.byKey, takerKey{c.target.Name, c.kind})
	}
}

// Until calls reached with the queue as it is after the call, and again when that may have
// changed, until it reports true or an error.
func (c *Census) Until(ctx context.Context, reached func(*Roll) (bool, error)) error {
	for {
		roll, err := c.listings.do(ctx)
		if err != nil {
			return err
		}
		if ok, err := reached(roll); ok || err != nil {
			return err
		}
		if err := c.watcher.Next(ctx); err != nil {
			return err
		}
	}
}

func (tk *taker) list(ctx context.Context) (roll *Roll, rest time.Duration, err error) {
	begun := time.Now()
	entries, err := tk.target.Entries(ctx, tk.kind)
	roll = &Roll{Entries: entries, ids: make(map[string]bool, len(entries)), notes: make(map[string]bool, len(entries))}
	for _, e := range entries {
		roll.ids[e.ID], roll.notes[e.Label.Note] = true, true
	}
	if len(entries) > briskUpTo { // a listing that waited out an outage earns no long rest
		rest = time.Duration(len(entries))*entryRest + min(2*time.Since(begun), time.Second)
	}
	return roll, rest, err
}

// Describe is [Target.Describe] for entries whose payloads never change. It does not read
// those again that the client's last call described. The result is not to be changed.
func (c *Census) Describe(ctx context.Context, entries []Entry) ([]Entry, error) {
	select {
	case c.describing <- struct{}{}:
		defer func() { <-c.describing }()
	case <-ctx.Done():
		return nil, c.target.Client.sessions.Unanswered(ctx, time.Now())
	}
	if sameIDs(c.described, entries) {
		return c.described, nil
	}
	known := make(map[string]Entry, len(entries))
	for _, e := range c.described {
		known[e.ID] = e
	}
	read, err := c.target.Describe(ctx, slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return known[e.ID].ID != "" }))
	if err != nil {
		return nil, err
	}
	for _, e := range read {
		known[e.ID] = e
	}
	var all []Entry
	for _, e := range entries {
		if described, exists := known[e.ID]; exists {
			all = append(all, described)
		}
	}
	c.described = slices.DeleteFunc(slices.Clone(all), func(e Entry) bool { return e.client == "" })
	return all, nil
}

func sameIDs(a, b []Entry) bool {
	same := len(a) == len(b)
	for i := 0; same && i < len(a); i++ {
		same = a[i].ID == b[i].ID
	}
	return same
}
