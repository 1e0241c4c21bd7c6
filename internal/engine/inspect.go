package engine

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/session"
	"github.com/interlock/interlock/internal/engine/telemetry"
)

// sideBySide is how many entries or names one call reads at a time.
const sideBySide = 16

// ownPrefix starts the names that the library uses for itself, which are never listed.
const ownPrefix = "/.interlock-"

// An Entry is one holder or waiter, as others see it.
type Entry struct {
	Name, ID string
	Label    driver.Label // only its Kind for another library's entry
	Recipe   entry.Recipe
	Foreign  bool
	Holding  bool
	// MayBeStale is set on a store whose failover can bring back an entry that its owner has removed.
	MayBeStale bool

	// These are set by Describe.
	Identity  string
	Token     int64
	Since     time.Time
	HeldSince time.Time
	TraceID   string
	Payload   []byte
	client    string // "" unless its owner answers requests

	topic  driver.Topic
	stored driver.Entry
}

// Entries returns the holders of a name, then its waiters in order. kind is the
// caller's own, or Unknown.
func (t Target) Entries(ctx context.Context, kind driver.Kind) (entries []Entry, err error) {
	if err := t.Check(); err != nil {
		return nil, err
	}
	err = t.Client.sessions.Do(ctx, func(ctx context.Context, store driver.Session) error {
		entries, err = t.list(ctx, store, kind)
		return err
	})
	return entries, err
}

func (t Target) list(ctx context.Context, store driver.Session, kind driver.Kind) ([]Entry, error) {
	listed, err := store.List(ctx, t.queue(), kind)
	if err != nil {
		return nil, err
	}
	var override int
	_, promotes := driver.As[driver.Promoter](store)
	if !promotes && slices.ContainsFunc(listed, func(e driver.Entry) bool { return entry.RoleOf(e).Kind == driver.Permit }) {
		override, err = session.ReadSize(ctx, store, t.Name)
	}

	_, forgetsRemovals := driver.As[driver.Inventory](store)
	entries := make([]Entry, len(listed))
	var ahead entry.Tally
	for i, e := range listed {
		r := entry.RoleOf(e)
		holding := ahead.Admits(r, override) || r.Kind == driver.Party
		if r.Kind == driver.Permit {
			holding = e.Promoted || !promotes && (holding || entry.SaysHeld(e.Data))
		}
		entries[i] = newEntry(t.queue(), e, holding)
		entries[i].MayBeStale = forgetsRemovals
		ahead.Add(r)
	}
	return entries, err
}

func newEntry(topic driver.Topic, e driver.Entry, holding bool) Entry {
	r := entry.RoleOf(e)
	label, _ := driver.ParseID(e.ID)
	label.Kind = r.Kind
	return Entry{Name: topic.Name, ID: e.ID, Label: label, Recipe: r.Recipe(), Foreign: r.Foreign, Holding: holding, topic: topic, stored: e}
}

// WatchEntries yields the entries of a name, and again whenever they change,
// until ctx ends or a fault cannot heal. That error is its last pair.
func (t Target) WatchEntries(ctx context.Context, kind driver.Kind) iter.Seq2[[]Entry, error] {
	read := func(ctx context.Context) ([]Entry, error) { return t.Entries(ctx, kind) }
	return observe(ctx, t, t.queue(), read, Unchanged)
}

// Unchanged reports whether two listings show the same entries with the same data.
func Unchanged(a, b []Entry) bool {
	return slices.EqualFunc(a, b, func(x, y Entry) bool { return x.ID == y.ID && bytes.Equal(x.stored.Data, y.stored.Data) })
}

// Agreeing returns the entries that one with the given label could share a queue
// with, or ErrMismatch if the first is not among them.
func Agreeing(entries []Entry, label driver.Label) ([]Entry, error) {
	disagreement := func(e Entry) error { return entry.LabelRole(label).Disagreement(entry.RoleOf(e.stored), 0) }
	if len(entries) > 0 && disagreement(entries[0]) != nil {
		return nil, disagreement(entries[0])
	}
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return disagreement(e) != nil }), nil
}

// Unused returns ErrMismatch if the name has entries, for a recipe that has none.
func (t Target) Unused(ctx context.Context, recipe entry.Recipe) error {
	entries, err := t.Entries(ctx, driver.Unknown)
	if len(entries) > 0 {
		return entry.Mismatch(recipe, entry.RoleOf(entries[0].stored))
	}
	return err
}

// Describe returns those of entries that still exist, with all their fields set.
func (t Target) Describe(ctx context.Context, entries []Entry) ([]Entry, error) {
	entries = slices.Clone(entries)
	return t.each(ctx, entries, func(ctx context.Context, store driver.Session, e *Entry) (err error) {
		stored := e.stored
		if stored.Data == nil || stored.Token == 0 { // the listing left them out
			if stored, err = store.Read(ctx, e.topic, stored); err != nil {
				return err
			}
		}
		m := entry.MetaOf(stored)
		e.Identity, e.Since, e.HeldSince = m.Identity, timeOf(m.Since), timeOf(m.Held)
		e.Payload, e.client = entry.PayloadOf(stored), m.Client
		if e.Token = stored.Token; m.Downgraded {
			e.Token = m.Token
		}
		e.TraceID = telemetry.TraceID(m.Trace)
		return nil
	})
}

// timeOf returns the time that a field of an entry's Meta stands for.
func timeOf(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros)
}

// each applies fn to entries, side by side, and returns those that were not gone.
func (t Target) each(ctx context.Context, entries []Entry, fn func(context.Context, driver.Session, *Entry) error) ([]Entry, error) {
	var group errgroup.Group
	group.SetLimit(sideBySide)
	for i := range entries {
		group.Go(func() error {
			err := t.Client.sessions.Do(ctx, func(ctx context.Context, store driver.Session) error { return fn(ctx, store, &entries[i]) })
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
	// A release that is on its way to the store usually arrives within this time.
	const settle = 20 * time.Millisecond
	all := func(listed []Entry) int { return len(listed) }
	entries, err := t.describeFront(ctx, all)
	if _, doubtful := mayHaveHandedOver(entries); doubtful && session.Sleep(ctx, settle) {
		return t.describeFront(ctx, all)
	}
	return entries, err
}

// describeFront returns the first entries of a name, described. count says how many.
func (t Target) describeFront(ctx context.Context, count func(listed []Entry) int) ([]Entry, error) {
	for {
		listed, err := t.Entries(ctx, driver.Unknown)
		if err != nil {
			return nil, err
		}
		entries, err := t.Describe(ctx, listed[:min(count(listed), len(listed))])
		switch {
		case err != nil || len(listed) == 0 || !listed[0].Holding || len(entries) > 0 && entries[0].Holding:
			return entries, err
		case len(entries) > 0 && entries[0].Recipe != entry.Semaphore: // every holder has left since, so the next one holds
			entries[0].Holding = true
			return entries, nil
		}
	}
}

// List yields what Inspect gives for each name at or below prefix, by name.
func (c *Client) List(ctx context.Context, prefix string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		names, err := c.Names(ctx, prefix)
		for batch := range slices.Chunk(names, sideBySide) {
			queues := make([][]Entry, len(batch))
			var group errgroup.Group
			for i, name := range batch {
				group.Go(func() (err error) {
					queues[i], err = Target{Client: c, Name: name}.Inspect(ctx)
					return err
				})
			}
			if err = group.Wait(); err != nil {
				break
			}
			for _, e := range slices.Concat(queues...) {
				if !yield(e, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(Entry{}, err)
		}
	}
}

// Names returns the names at or below prefix that have entries, sorted.
func (c *Client) Names(ctx context.Context, prefix string) ([]string, error) {
	return c.names(ctx, prefix, driver.Session.Names)
}

// names returns what find does, sorted, and without the library's own names.
func (c *Client) names(ctx context.Context, prefix string, find func(driver.Session, context.Context, string) ([]string, error)) (names []string, err error) {
	if prefix, err = driver.CleanRoot(prefix); err == nil {
		err = NewTarget(c, pingName).Err
	}
	if err != nil {
		return nil, err
	}
	err = c.sessions.Do(ctx, func(ctx context.Context, store driver.Session) error {
		names, err = find(store, ctx, prefix)
		return err
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return strings.HasPrefix(name, ownPrefix) }), nil
}
