package consul

import (
	"context"
	"errors"
	"sync"

	"github.com/hashicorp/consul/api"

	"github.com/interlock/interlock/internal/driver"
)

// A class of watches shares a bound on blocking queries, so that many held
// locks cannot slow a hand-off. Watches beyond the bound are polled.
type class int

const (
	othersEntry class = iota
	ownEntry
	wholeTopic
	classCount
)

var maxQueries = [classCount]int{othersEntry: 16, ownEntry: 8, wholeTopic: 8}

// A state sums up some keys. Any write among them changes it, unless a later
// one undoes that.
type state struct {
	keys   int
	newest uint64
}

func (s state) with(pair *api.KVPair) state {
	return state{s.keys + 1, max(s.newest, pair.ModifyIndex)}
}

// A subject is one version of an entry, or, if zero, a whole topic.
type subject struct {
	id      string
	version uint64
}

// A watch of an entry ends at its first change; that of a topic goes on.
type watch struct {
	topic   driver.Topic
	subject subject
	key     string
	class   class
	rank    uint64 // the lowest gets the next query, being nearest its queue's head

	// Guarded by watcher.mu.
	seen    state
	index   uint64 // where a query starts
	wanted  bool
	queried bool
	// glimpsed is set if the engine has read a state that the query has yet to see.
	glimpsed bool
}

// stateOf sums up the pairs whose keys start with w.key.
func (w *watch) stateOf(pairs api.KVPairs) (s state) {
	for _, pair := range pairs {
		if w.class == wholeTopic || pair.Key == w.key {
			s = s.with(pair)
		}
	}
	return s
}

// A watcher compares states rather than following a stream, so an outage
// delays its events but loses none. They come in no order, so none is Removed.
type watcher struct {
	session *session
	events  driver.Events
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	stirred chan struct{} // asks for a poll

	mu      sync.Mutex
	watches map[driver.Topic]map[subject]*watch
	polled  map[*watch]struct{}
	queries [classCount]int
	gated   bool // whether watchRoot runs
}

func newWatcher(s *session, events driver.Events) *watcher {
	wr := &watcher{
		session: s, events: events, stirred: make(chan struct{}, 1),
		watches: map[driver.Topic]map[subject]*watch{}, polled: map[*watch]struct{}{},
	}
	wr.ctx, wr.cancel = context.WithCancel(context.Background())
	wr.running.Go(wr.pollWhenStirred)
	return wr
}

func (wr *watcher) close() {
	wr.cancel()
	wr.running.Wait()
}

func (s *session) Follow(ctx context.Context, t driver.Topic, e driver.Entry) (driver.Entry, error) {
	pair, err := s.readEntry(ctx, t, e.ID)
	if errors.Is(err, driver.ErrGone) { // news of the waiter's own removal may still be on its way
		err = driver.ErrConflict
	}
	if err != nil {
		return driver.Entry{}, err
	}
	w := &watch{
		topic: t, subject: subject{e.ID, pair.ModifyIndex}, key: pair.Key, class: othersEntry,
		rank: pair.CreateIndex, seen: state{}.with(pair), index: pair.ModifyIndex,
	}
	if pair.Session == s.id {
		w.class = ownEntry
	}
	s.watcher.add(w)
	return s.layout.entry(t, pair), nil
}

func (s *session) Watch(ctx context.Context, t driver.Topic) error {
	if t.Space == driver.Sizes {
		s.anchor(ctx)
	}
	w := &watch{topic: t, key: s.layout.key(t), class: wholeTopic}
	pairs, index, err := s.tree(ctx, w.key)
	if err != nil {
		return err
	}
	w.seen, w.index = w.stateOf(pairs), index
	s.watcher.add(w)
	return nil
}

func (s *session) Unfollow(t driver.Topic) { s.watcher.withdraw(t, false) }

func (s *session) Unwatch(t driver.Topic) { s.watcher.withdraw(t, true) }

func (wr *watcher) add(w *watch) {
	wr.mu.Lock()
	defer wr.mu.Unlock()
	if existing := wr.watches[w.topic][w.subject]; existing != nil {
		existing.wanted = true
		return
	}
	if wr.watches[w.topic] == nil {
		wr.watches[w.topic] = map[subject]*watch{}
	}
	w.wanted, wr.watches[w.topic][w.subject] = true, w
	if wr.queries[w.class] < maxQueries[w.class] {
		wr.startQuery(w)
	} else {
		wr.startPolling(w)
	}
}

// withdraw lets queries run out instead of cancelling them. An agent counts a
// cancelled one against its limit on connections until then anyway.
func (wr *watcher) withdraw(t driver.Topic, whole bool) {
	wr.mu.Lock()
	defer wr.mu.Unlock()
	for _, w := range wr.watches[t] {
		if (w.class == wholeTopic) != whole {
			continue
		}
		if w.wanted = false; !w.queried {
			wr.forget(w)
		}
	}
}

// forget is idempotent. wr.mu is held.
func (wr *watcher) forget(w *watch) {
	w.wanted = false
	delete(wr.polled, w)
	if siblings := wr.watches[w.topic]; siblings[w.subject] == w {
		if delete(siblings, w.subject); len(siblings) == 0 {
			delete(wr.watches, w.topic)
		}
	}
}

// observe reports a change if now differs from what was last seen, or if
// something may have come and gone meanwhile.
func (wr *watcher) observe(w *watch, now state, stirred bool) {
	wr.mu.Lock()
	changed := now != w.seen || stirred || w.glimpsed
	report := changed && w.wanted
	if w.seen, w.glimpsed = now, false; changed && w.class != wholeTopic {
		wr.forget(w)
	}
	wr.mu.Unlock()
	if report && w.class == wholeTopic { // no Doubt, which would have every entry followed anew
		wr.events.Changed(w.topic)
	} else if report {
		wr.events.Doubt(w.topic, w.subject.id)
	}
}

// sawTopic keeps a poll from missing the end of a state that only the caller saw.
// That includes the poll that stands in for a failed query.
func (wr *watcher) sawTopic(t driver.Topic, pairs api.KVPairs) {
	wr.mu.Lock()
	w := wr.watches[t][subject{}]
	polled := w != nil && !w.queried
	if w != nil && w.queried && w.stateOf(pairs) != w.seen {
		w.glimpsed = true
	}
	wr.mu.Unlock()
	if polled {
		wr.observe(w, w.stateOf(pairs), false)
	}
}
