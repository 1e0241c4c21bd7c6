package conformance

import (
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/interlock/interlock/internal/driver"
)

// These hold each driver to the comments of package driver, with no engine between.
func driverChecks() []check {
	return []check{
		{"Driver_QueueKeepsOrderAndTokensRise", quick, driverKeepsOrder},
		{"Driver_RewriteComparesTheData", quick, driverRewrites},
		{"Driver_EndRemovesEntriesForGood", quick, driverEnds},
		{"Driver_SwapComparesStampAndGuard", quick, driverSwaps},
		{"Driver_ReportsChanges", quick, driverReportsChanges},
		{"Driver_NamesAreThoseBelowThePrefix", quick, driverNames},
		{"Driver_PagesThroughAQueue", quick, driverPages},
		{"Driver_WatchesOneEntry", quick, driverWatchesOneEntry},
	}
}

// A bare session is used without an engine. It is never renewed, so a check must be brief.
type bare struct {
	driver.Session
	e *env

	mu    sync.Mutex
	heard []news
}

// news says that something may have happened to an entry, or to any if id is "".
type news struct {
	topic   driver.Topic
	id      string
	changed bool
}

func (e *env) bare() *bare {
	e.Helper()
	store, b := got(driver.Open(e.url())).must(e), &bare{e: e}
	cfg := driver.SessionConfig{TTL: 2 * calmTTL, Events: b, Logger: slog.New(slog.DiscardHandler), Accept: store.Location().Accept}
	b.Session = got(store.Connect(e.ctx, cfg)).must(e)
	e.Cleanup(func() {
		_ = b.End(e.within(patience))
		b.Close()
		store.Close()
	})
	return b
}

func (b *bare) hear(n news) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.heard = append(b.heard, n)
}

func (b *bare) Removed(t driver.Topic, ids ...string) {
	for _, id := range ids {
		b.hear(news{topic: t, id: id})
	}
}

func (b *bare) Doubt(t driver.Topic, id string)     { b.hear(news{topic: t, id: id}) }
func (b *bare) Rewritten(t driver.Topic, id string) { b.Doubt(t, id) }
func (b *bare) Changed(t driver.Topic)              { b.hear(news{topic: t, changed: true}) }
func (*bare) Reset()                                {}
func (*bare) Lapsed(driver.Lapse)                   {}
func (*bare) Expired()                              {}

// reports checks that act leads to the given news.
func (b *bare) reports(want news, act func() error) {
	b.e.Helper()
	b.mu.Lock()
	b.heard = nil
	b.mu.Unlock()
	b.e.ok(act())
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		b.mu.Lock()
		heard := slices.Contains(b.heard, want) || slices.Contains(b.heard, news{topic: want.topic, changed: want.changed})
		b.mu.Unlock()
		if heard {
			return
		}
		b.e.that(time.Since(start) < patience, "no event stands for %+v", want)
	}
}

func (e *env) topic(space driver.Space, below string) driver.Topic {
	return driver.Topic{Space: space, Name: got(driver.CleanName(e.name + below)).must(e)}
}

func (b *bare) enqueue(t driver.Topic, data string) driver.Entry {
	b.e.Helper()
	own, listing, err := b.Enqueue(b.e.ctx, t, driver.Claim{ID: driver.Label{Kind: driver.Mutex}.NewID(), Data: []byte(data), WantList: true})
	b.e.ok(err)
	b.e.that(len(listing) > 0 && listing[len(listing)-1].ID == own.ID, "the listing %+v does not end with the new entry", listing)
	return got(b.Read(b.e.ctx, t, own)).must(b.e)
}

func (b *bare) lists(t driver.Topic, want ...driver.Entry) {
	b.e.Helper()
	b.e.sameEntries(got(b.List(b.e.ctx, t, driver.Unknown)).must(b.e), want)
}

func (e *env) sameEntries(listing, want []driver.Entry) {
	e.Helper()
	e.that(slices.EqualFunc(listing, want, func(x, y driver.Entry) bool { return x.ID == y.ID }), "the entries are %+v, want %+v", listing, want)
}

func (b *bare) pager() driver.Pager {
	pager, ok := driver.As[driver.Pager](b.Session)
	if !ok {
		b.e.Skip("this store reads whole queues only")
	}
	return pager
}

func driverKeepsOrder(e *env) {
	a, b, queue := e.bare(), e.bare(), e.topic(driver.Queue, "")
	first, second := a.enqueue(queue, "\x00first\xff"), b.enqueue(queue, "")
	a.enqueue(e.topic(driver.Queue, "/nested"), "")
	b.lists(queue, first, second)
	equal(e, string(got(b.Read(e.ctx, queue, driver.Entry{ID: first.ID})).must(e).Data), "\x00first\xff")
	e.that(second.Data != nil, "empty data is read as nil")

	e.ok(b.Remove(e.ctx, queue, first))
	e.is(a.Remove(e.ctx, queue, first), driver.ErrGone)
	got(a.Read(e.ctx, queue, first)).fails(e, driver.ErrGone)
	e.ok(b.Remove(e.ctx, queue, driver.Entry{ID: second.ID}))
	third := a.enqueue(queue, "")
	e.that(0 < first.Token && first.Token < second.Token && second.Token < third.Token, "the tokens are %d, %d, %d", first.Token, second.Token, third.Token)
}

func driverRewrites(e *env) {
	a, b, queue := e.bare(), e.bare(), e.topic(driver.Queue, "")
	first, second := a.enqueue(queue, "one"), a.enqueue(queue, "")
	e.ok(b.Rewrite(e.ctx, queue, first, []byte("two")))
	e.is(b.Rewrite(e.ctx, queue, first, []byte("three")), driver.ErrConflict)
	read := got(a.Read(e.ctx, queue, first)).must(e)
	e.that(string(read.Data) == "two" && read.Token == first.Token, "the entry went from %+v to %+v", first, read)
	first.Data = nil
	e.ok(b.Rewrite(e.ctx, queue, first, []byte("three")))
	b.lists(queue, first, second)

	e.ok(a.End(e.ctx)) // the entry is still its own
	e.is(b.Rewrite(e.ctx, queue, first, []byte("four")), driver.ErrGone)
}

func driverEnds(e *env) {
	a, b, queue := e.bare(), e.bare(), e.topic(driver.Queue, "")
	a.enqueue(queue, "")
	kept := b.enqueue(queue, "")
	sent := time.Now()
	e.that(!got(a.Renew(e.ctx)).must(e).After(time.Now()) && a.TTL() > time.Since(sent), "a renewal counts from the future")
	e.ok(a.End(e.ctx))
	e.ok(a.End(e.ctx))
	got(a.Renew(e.ctx)).fails(e, driver.ErrExpired)
	_, _, err := a.Enqueue(e.ctx, queue, driver.Claim{ID: driver.Label{Kind: driver.Mutex}.NewID(), Data: []byte{}})
	e.is(err, driver.ErrExpired)
	b.lists(queue, kept)
}

func driverSwaps(e *env) {
	a, b, value, queue := e.bare(), e.bare(), e.topic(driver.Values, ""), e.topic(driver.Queue, "")
	one, two := driver.Record{Stamp: "one", Data: []byte("\x00\n\xff")}, driver.Record{Stamp: "two", Data: []byte{}}
	holds := func(want driver.Record) {
		e.Helper()
		stored := got(b.Get(e.ctx, value)).must(e)
		e.that(stored.Stamp == want.Stamp && string(stored.Data) == string(want.Data), "the record is %+v, want %+v", stored, want)
	}
	holds(driver.Record{})
	e.is(a.Swap(e.ctx, value, driver.Swap{Old: "none", New: one}), driver.ErrConflict)
	e.ok(a.Swap(e.ctx, value, driver.Swap{New: one}))
	e.is(b.Swap(e.ctx, value, driver.Swap{New: two}), driver.ErrConflict)
	holds(one)

	guard := a.enqueue(queue, "")
	e.ok(a.Swap(e.ctx, value, driver.Swap{Old: one.Stamp, New: two, Guard: &guard}))
	e.ok(b.Remove(e.ctx, queue, guard))
	e.is(a.Swap(e.ctx, value, driver.Swap{Old: two.Stamp, Guard: &guard}), driver.ErrGone)
	e.is(a.Swap(e.ctx, value, driver.Swap{Old: one.Stamp, Guard: &guard}), driver.ErrGone)
	holds(two)
	e.ok(b.Swap(e.ctx, value, driver.Swap{Old: two.Stamp}))
	holds(driver.Record{})
}

func driverReportsChanges(e *env) {
	watcher, actor, value, queue := e.bare(), e.bare(), e.topic(driver.Values, ""), e.topic(driver.Queue, "")
	e.ok(watcher.Watch(e.ctx, value))
	for _, swap := range []driver.Swap{{New: driver.Record{Stamp: "one", Data: []byte{}}}, {Old: "one"}} {
		got(watcher.Get(e.ctx, value)).must(e)
		watcher.reports(news{topic: value, changed: true}, func() error { return actor.Swap(e.ctx, value, swap) })
	}

	entry := actor.enqueue(queue, "one")
	for _, act := range []func() error{
		func() error { return actor.Rewrite(e.ctx, queue, entry, []byte("two")) },
		func() error { return actor.End(e.ctx) },
	} {
		if follower, ok := driver.As[driver.Follower](watcher.Session); ok {
			got(follower.Follow(e.ctx, queue, entry)).must(e)
		} else {
			e.ok(watcher.Watch(e.ctx, queue))
			watcher.lists(queue, entry)
		}
		watcher.reports(news{topic: queue, id: entry.ID}, act)
	}
}

func driverNames(e *env) {
	a := e.bare()
	var want []string
	for _, below := range []string{"/p", "/p/q", "/p/q/r s%é"} {
		a.enqueue(e.topic(driver.Queue, below), "")
		want = append(want, e.topic(driver.Queue, below).Name)
	}
	a.enqueue(e.topic(driver.Queue, "/pq"), "")
	emptied := e.topic(driver.Queue, "/p/emptied")
	e.ok(a.Remove(e.ctx, emptied, a.enqueue(emptied, "")))
	equal(e, slices.Compact(slices.Sorted(slices.Values(got(a.Names(e.ctx, want[0])).must(e)))), want)
}

func driverPages(e *env) {
	a, queue := e.bare(), e.topic(driver.Queue, "")
	pager := a.pager()
	var all []driver.Entry
	for range 8 {
		all = append(all, a.enqueue(queue, `{"v":1,"client":"c"}`))
	}
	page := func(r driver.Range) []driver.Entry { return got(pager.Page(e.ctx, queue, r)).must(e) }
	e.sameEntries(page(driver.Range{}), all)
	e.sameEntries(page(driver.Range{Limit: 3}), all[:3])
	e.sameEntries(page(driver.Range{After: all[2].Token, Limit: 2}), all[3:5])
	e.sameEntries(page(driver.Range{After: all[7].Token}), nil)
	e.sameEntries(got(pager.Ahead(e.ctx, queue, all[5], 3)).must(e), all[2:5])
	e.sameEntries(got(pager.Ahead(e.ctx, queue, all[1], 3)).must(e), all[:1])
	e.ok(a.Remove(e.ctx, queue, all[7]))
	got(pager.Ahead(e.ctx, queue, all[7], 3)).fails(e, driver.ErrGone)

	for range 4 { // they must not use up the limit
		a.enqueue(e.topic(driver.Queue, "/nested"), "")
	}
	claim := driver.Claim{ID: driver.Label{Kind: driver.Mutex}.NewID(), Data: []byte{}, WantList: true, Range: driver.Range{Limit: 2}}
	own, listing, err := a.Enqueue(e.ctx, queue, claim)
	e.ok(err)
	e.sameEntries(listing, all[:2])
	e.that(own.ID == claim.ID && own.Token > all[7].Token, "an entry beyond its listing is %+v", own)
	e.sameEntries(page(driver.Range{After: all[5].Token, Limit: 2}), []driver.Entry{all[6], own})
}

func driverWatchesOneEntry(e *env) {
	watcher, actor, queue := e.bare(), e.bare(), e.topic(driver.Queue, "")
	watcher.pager()
	for _, remove := range []func(driver.Entry) error{
		func(entry driver.Entry) error { return actor.Remove(e.ctx, queue, entry) },
		func(driver.Entry) error { return actor.End(e.ctx) },
	} {
		entry := actor.enqueue(queue, `{"v":1,"client":"c"}`)
		single := driver.Topic{Space: driver.Queue, Name: queue.Name, Entry: entry.ID}
		e.ok(watcher.Watch(e.ctx, single))
		watcher.reports(news{topic: single, changed: true}, func() error { return remove(entry) })
	}
}
