package engine

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/internal/driver"
)

// An Entry is one holder or waiter, as others see it.
type Entry struct {
	ID      string
	Label   driver.Label // only its Kind for another library's entry
	Recipe  Recipe
	Foreign bool
	Holding bool

	// These are set by Describe.
	Identity string
	Token    int64
	Since    time.Time
	TraceID  string
	Payload  []byte

	topic  driver.Topic
	stored driver.Entry
}

// Entries returns the holders of a name, then its waiters in order. kind is the
// caller's own, or Unknown.
func (t Target) Entries(ctx context.Context, kind driver.Kind) (entries []Entry, err error) {
	if t.Err != nil {
		return nil, t.Err
	}
	err = t.Client.do(ctx, func(ctx context.Context, s *session) error {
		entries, err = s.entries(ctx, t, kind)
		return err
	})
	return entries, err
}

func (s *session) entries(ctx context.Context, t Target, kind driver.Kind) ([]Entry, error) {
	listed, err := s.store.List(ctx, t.topic(driver.Queue), kind, driver.Latest)
	if err != nil {
		return nil, err
	}
	var leases []driver.Entry
	var override int
	switch permits := slices.ContainsFunc(listed, func(e driver.Entry) bool { return roleOf(e).kind == driver.Permit }); {
	case permits && s.curator != nil:
		leases, err = s.store.List(ctx, t.topic(driver.Leases), driver.Permit, driver.Causal)
	case permits:
		override, err = s.readOverride(ctx, t.Name)
	}

	entries := make([]Entry, 0, len(listed))
	leased := map[string]bool{}
	for _, e := range leases {
		leased[e.ID] = true
		entries = append(entries, newEntry(t.topic(driver.Leases), e, true))
	}
	var ahead tally
	for _, e := range listed {
		r := roleOf(e)
		if leased[e.ID] {
			continue
		}
		holding := ahead.admits(r, r.limit(override)) || r.kind == driver.Party
		if r.kind == driver.Permit {
			holding = s.curator == nil && (holding || bytes.Contains(e.Data, surplusMark))
		}
		entries = append(entries, newEntry(t.topic(driver.Queue), e, holding))
		ahead.add(r)
	}
	return entries, err
}

func newEntry(topic driver.Topic, e driver.Entry, holding bool) Entry {
	r := roleOf(e)
	label, _ := driver.ParseID(e.ID)
	label.Kind = r.kind
	return Entry{ID: e.ID, Label: label, Recipe: r.recipe(), Foreign: r.foreign, Holding: holding, topic: topic, stored: e}
}

// WatchEntries yields the entries of a name, and again whenever they change,
// until ctx ends or a fault cannot heal. That error is its last pair.
func (t Target) WatchEntries(ctx context.Context, kind driver.Kind) iter.Seq2[[]Entry, error] {
	read := func(ctx context.Context) ([]Entry, error) { return t.Entries(ctx, kind) }
	return observe(ctx, t, driver.Queue, read, Unchanged)
}

// Unchanged reports whether two listings show the same entries with the same data.
func Unchanged(a, b []Entry) bool {
	return slices.EqualFunc(a, b, func(x, y Entry) bool { return x.ID == y.ID && bytes.Equal(x.stored.Data, y.stored.Data) })
}

// Accepts returns ErrMismatch if an entry with the given label could not queue behind entries.
func Accepts(entries []Entry, label driver.Label) error {
	var met roles
	for _, e := range entries {
		met.add(roleOf(e.stored))
	}
	return met.accept(labelRole(label), 0)
}

// Unused returns ErrMismatch if the name has entries, for a recipe that has none.
func (t Target) Unused(ctx context.Context, recipe Recipe) error {
	entries, err := t.Entries(ctx, driver.Unknown)
	if len(entries) > 0 {
		return mismatch(recipe, roleOf(entries[0].stored))
	}
	return err
}

// Describe returns those of entries that still exist, with all their fields set.
func (t Target) Describe(ctx context.Context, entries []Entry) ([]Entry, error) {
	entries = slices.Clone(entries)
	return t.each(ctx, entries, func(ctx context.Context, s *session, e *Entry) error {
		stored, err := s.fill(ctx, e.topic, e.stored)
		if err != nil {
			return err
		}
		m := metaOf(stored)
		e.Identity, e.Since, e.Payload = m.Identity, m.since(), payloadOf(stored)
		if e.Token = stored.Token; m.Downgraded {
			e.Token = m.Token
		}
		if sc := spanContext(m.Trace); sc.IsValid() {
			e.TraceID = sc.TraceID().String()
		}
		return nil
	})
}

// each applies fn to entries, side by side, and returns those that were not gone.
func (t Target) each(ctx context.Context, entries []Entry, fn func(context.Context, *session, *Entry) error) ([]Entry, error) {
	var group errgroup.Group
	group.SetLimit(16)
	for i := range entries {
		group.Go(func() error {
			err := t.Client.do(ctx, func(ctx context.Context, s *session) error { return fn(ctx, s, &entries[i]) })
			if errors.Is(err, driver.ErrGone) {
				entries[i].ID = ""
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(entries, func(e Entry) bool { return e.ID == "" }), nil
}

// Inspect returns the described holders of a name, then its waiters in order.
func (t Target) Inspect(ctx context.Context) ([]Entry, error) {
	for {
		listed, err := t.Entries(ctx, driver.Unknown)
		if err != nil {
			return nil, err
		}
		// If every holder has left since the listing, somebody else holds now.
		entries, err := t.Describe(ctx, listed)
		if err != nil || len(entries) == 0 || entries[0].Holding || !listed[0].Holding {
			return entries, err
		}
		if entries[0].Recipe != RecipeSemaphore {
			entries[0].Holding = true
			return entries, nil
		}
	}
}

// Names returns the names at or below prefix that have entries, sorted.
func (c *Client) Names(ctx context.Context, prefix string) (names []string, err error) {
	if prefix, err = driver.CleanRoot(prefix); err != nil {
		return nil, err
	}
	err = c.do(ctx, func(ctx context.Context, s *session) error {
		names, err = s.store.Names(ctx, prefix)
		return err
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

// WatchQueue returns a Watcher of the name's entries.
func (t Target) WatchQueue() *Watcher { return t.watcher(driver.Queue) }
