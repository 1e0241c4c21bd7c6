package engine_test

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/interlock/interlock/internal/driver"
)

// A flakyStore fails, delays and reorders as a storm decides, within what the
// driver contract allows.
type flakyStore struct {
	driver.Store
	storm *storm
}

func (f flakyStore) Connect(ctx context.Context, cfg driver.SessionConfig) (driver.Session, error) {
	r := &relay{storm: f.storm, to: cfg.Events, asked: map[interest]bool{}, last: make(chan struct{})}
	close(r.last)
	cfg.Events = r
	inner, err := f.Store.Connect(ctx, cfg)
	if err != nil {
		return nil, err
	}
	s := &flaky{Session: inner, Reaper: inner.(driver.Reaper), storm: f.storm, relay: r}
	var session driver.Session = s
	if f.storm.follows {
		session = flakyFollower{s}
	} else if f.storm.pages {
		session = flakyPager{s, inner.(driver.Pager)}
	}
	if f.storm.pooled {
		session = flakyPool{session, s}
	}
	if f.storm.pooled && f.storm.follows {
		session = flakyPromoter{session, s}
	}
	return session, nil
}

// A flakyPool says that it owns every entry that it ever asked for, as a store
// does whose failover has undone their removals.
type flakyPool struct {
	driver.Session
	flaky *flaky
}

func (p flakyPool) Unwrap() driver.Session { return p.Session }

func (flakyPool) Connections() int { return 3 }

func (p flakyPool) Owned(context.Context) (map[driver.Topic][]string, error) {
	owned := map[driver.Topic][]string{}
	return owned, p.flaky.send(func() error {
		for in := range p.flaky.claimed.Range {
			owned[in.(interest).topic] = append(owned[in.(interest).topic], in.(interest).id)
		}
		return nil
	})
}

type flakyPromoter struct {
	driver.Session
	flaky *flaky
}

func (p flakyPromoter) Unwrap() driver.Session { return p.Session }

func (p flakyPromoter) Promote(ctx context.Context, t driver.Topic, e driver.Entry) (own driver.Entry, err error) {
	err = p.flaky.send(func() (err error) {
		p.flaky.storm.promoted.Store(e.ID, true)
		if err = p.flaky.Session.Rewrite(ctx, t, driver.Entry{ID: e.ID}, e.Data); err == nil { // which puts it in doubt
			own, err = p.flaky.Read(ctx, t, e)
		}
		return err
	})
	own.Promoted = true
	return own, err
}

// promotedFirst marks the promoted entries of a listing, and moves them to its front.
func (s *storm) promotedFirst(listing []driver.Entry) []driver.Entry {
	var promoted, rest []driver.Entry
	for _, e := range listing {
		if _, e.Promoted = s.promoted.Load(e.ID); e.Promoted {
			promoted = append(promoted, e)
		} else {
			rest = append(rest, e)
		}
	}
	return append(promoted, rest...)
}

// An interest is a Follow of one entry, or a Watch if id is empty.
type interest struct {
	topic driver.Topic
	id    string
}

// A relay passes on the events that were asked for, late but in order.
type relay struct {
	storm *storm
	to    driver.Events

	mu    sync.Mutex
	asked map[interest]bool
	last  chan struct{} // closed when the latest event has been delivered
}

// change edits the interests and queues the event that results, if any, in one step.
func (r *relay) change(edit func() (event func())) {
	r.mu.Lock()
	defer r.mu.Unlock()
	event := edit()
	if event == nil {
		return
	}
	previous, done, delay := r.last, make(chan struct{}), r.storm.upTo(6)
	r.last = done
	go func() {
		defer close(done)
		time.Sleep(delay)
		<-previous
		event()
	}()
}

// report sends event for those of ids that are wanted. A Follow fires once.
func (r *relay) report(t driver.Topic, ids []string, event func(ids []string)) {
	r.change(func() func() {
		var wanted []string
		for _, id := range ids {
			if r.asked[interest{t, id}] || r.asked[interest{topic: t}] {
				wanted = append(wanted, id)
			}
			if id != "" {
				delete(r.asked, interest{t, id})
			}
		}
		if wanted == nil {
			return nil
		}
		return func() { event(wanted) }
	})
}

func (r *relay) ask(in interest) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.asked[in] = true
}

func (r *relay) withdraw(t driver.Topic, follows bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.asked, func(in interest, _ bool) bool { return in.topic == t && (in.id != "") == follows })
}

func (r *relay) Removed(t driver.Topic, ids ...string) {
	r.report(t, ids, func(ids []string) { r.to.Removed(t, ids...) })
}

func (r *relay) Rewritten(t driver.Topic, id string) {
	if !r.storm.pages {
		r.Doubt(t, id)
		return
	}
	r.report(t, []string{id}, func([]string) { r.to.Rewritten(t, id) })
}

func (r *relay) Doubt(t driver.Topic, id string) {
	r.report(t, []string{id}, func([]string) { r.to.Doubt(t, id) })
}

func (r *relay) Changed(t driver.Topic) {
	r.report(t, []string{""}, func([]string) { r.to.Changed(t) })
}

func (r *relay) Reset()                { r.change(func() func() { clear(r.asked); return r.to.Reset }) }
func (r *relay) Lapsed(l driver.Lapse) { r.to.Lapsed(l) }

func (r *relay) Expired() { r.change(func() func() { return r.to.Expired }) }

// A flaky session delays and loses requests and replies, and drops its watches.
// Its heartbeats fail only briefly, so no hold may be lost through its faults.
type flaky struct {
	driver.Session
	driver.Reaper
	storm     *storm
	relay     *relay
	lingering sync.WaitGroup
	claimed   sync.Map // of interest
}

func (f *flaky) Renew(ctx context.Context) (time.Time, error) {
	if !f.storm.calm.Load() && f.storm.oneIn(2) {
		return time.Time{}, errNoReply
	}
	return f.Session.Renew(ctx)
}

func (f *flaky) Close() {
	f.lingering.Wait()
	f.Session.Close()
	<-f.relay.last
}

// send carries a request to the store and its answer back.
func (f *flaky) send(request func() error) error {
	s := f.storm
	strikes := func() bool { return !s.calm.Load() && s.oneIn(60) }
	travel := func() (lost bool) {
		time.Sleep(s.upTo(4))
		if strikes() {
			time.Sleep(s.upTo(150))
		}
		return strikes()
	}
	if travel() {
		return errNoReply
	}
	if strikes() {
		f.relay.Reset()
	}
	err := request()
	if travel() {
		return errNoReply
	}
	return err
}

// strands reports whether it has kept write in the network, to arrive later.
func (f *flaky) strands(write func()) bool {
	if !f.storm.lingers || f.storm.calm.Load() || !f.storm.oneIn(20) {
		return false
	}
	f.lingering.Go(func() {
		time.Sleep(f.storm.upTo(300))
		write()
	})
	return true
}

func (f *flaky) Enqueue(ctx context.Context, t driver.Topic, c driver.Claim) (own driver.Entry, listing []driver.Entry, err error) {
	f.claimed.Store(interest{t, c.ID}, true)
	if f.strands(func() { _, _, _ = f.Session.Enqueue(ctx, t, c) }) {
		return own, nil, errNoReply
	}
	err = f.send(func() (err error) { own, listing, err = f.Session.Enqueue(ctx, t, c); return err })
	return own, f.storm.promotedFirst(listing), err
}

func (f *flaky) Swap(ctx context.Context, t driver.Topic, swap driver.Swap) error {
	if f.strands(func() { _ = f.Session.Swap(ctx, t, swap) }) {
		return errNoReply
	}
	return f.send(func() error { return f.Session.Swap(ctx, t, swap) })
}

func (f *flaky) List(ctx context.Context, t driver.Topic, k driver.Kind) (listing []driver.Entry, err error) {
	err = f.send(func() (err error) { listing, err = f.Session.List(ctx, t, k); return err })
	return f.storm.promotedFirst(listing), err
}

func (f *flaky) Get(ctx context.Context, t driver.Topic) (r driver.Record, err error) {
	err = f.send(func() (err error) { r, err = f.Session.Get(ctx, t); return err })
	return r, err
}

func (f *flaky) Remove(ctx context.Context, t driver.Topic, e driver.Entry) error {
	return f.send(func() error { return f.Session.Remove(ctx, t, e) })
}

func (f *flaky) Rewrite(ctx context.Context, t driver.Topic, e driver.Entry, data []byte) error {
	return f.send(func() error { return f.Session.Rewrite(ctx, t, e, data) })
}

func (f *flaky) Watch(ctx context.Context, t driver.Topic) error {
	return f.send(func() error {
		f.relay.ask(interest{topic: t})
		return f.Session.Watch(ctx, t)
	})
}

func (f *flaky) Unwatch(t driver.Topic) { f.relay.withdraw(t, false) }

type flakyPager struct {
	*flaky
	pager driver.Pager
}

func (f flakyPager) Page(ctx context.Context, t driver.Topic, r driver.Range) (page []driver.Entry, err error) {
	err = f.send(func() (err error) { page, err = f.pager.Page(ctx, t, r); return err })
	return page, err
}

func (f flakyPager) Ahead(ctx context.Context, t driver.Topic, e driver.Entry, n int) (ahead []driver.Entry, err error) {
	err = f.send(func() (err error) { ahead, err = f.pager.Ahead(ctx, t, e, n); return err })
	return ahead, err
}

type flakyFollower struct{ *flaky }

func (f flakyFollower) Follow(ctx context.Context, t driver.Topic, e driver.Entry) (read driver.Entry, err error) {
	err = f.send(func() (err error) {
		f.relay.ask(interest{t, e.ID})
		if err = f.Session.Watch(ctx, t); err == nil {
			read, err = f.Read(ctx, t, e)
		}
		return err
	})
	return read, err
}

func (f flakyFollower) Relist(ctx context.Context, t driver.Topic, k driver.Kind) ([]driver.Entry, error) {
	return f.List(ctx, t, k)
}

func (f flakyFollower) Unfollow(t driver.Topic) {
	time.Sleep(f.storm.upTo(4))
	f.relay.withdraw(t, true)
}
