package consul

import (
	"context"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/interlock/interlock/internal/driver"
)

const (
	queryWait    = 15 * time.Second
	queryTimeout = queryWait + 5*time.Second // Consul adds up to a sixteenth
	retryPause   = 100 * time.Millisecond
	refusalPause = time.Second
	// Each answer about a queue has all of its keys. After one with over briskUpTo, the next
	// query waits keyRest for each, so that a crowd that keeps changing costs a bounded effort.
	// longestRest leaves time for news to come within a second.
	briskUpTo   = 32
	keyRest     = 500 * time.Microsecond
	longestRest = 500 * time.Millisecond
)

// startQuery gives w a blocking query. wr.mu is held.
func (wr *watcher) startQuery(w *watch) {
	w.queried = true
	delete(wr.polled, w)
	wr.queries[w.class]++
	wr.running.Go(func() {
		for more := true; more; more = wr.keepsQuery(w) {
			wr.query(w)
		}
	})
}

// keepsQuery reports whether w is still wanted, and passes its query on if not.
func (wr *watcher) keepsQuery(w *watch) bool {
	wr.mu.Lock()
	defer wr.mu.Unlock()
	if closed := wr.ctx.Err() != nil; closed || w.wanted {
		return !closed
	}
	wr.forget(w)
	wr.queries[w.class]--
	var next *watch
	for p := range wr.polled {
		if p.class == w.class && (next == nil || p.rank < next.rank) {
			next = p
		}
	}
	if next != nil {
		wr.startQuery(next)
	}
	return false
}

// query waits once for w's keys to change. Only its goroutine uses w.index.
func (wr *watcher) query(w *watch) {
	var pairs api.KVPairs
	var index uint64
	err := wr.block(w.index, func(c *api.Client, q *api.QueryOptions) (err error) {
		pairs, index, err = list(c, w.key, q)
		return err
	})
	if driver.IsPermanent(err) { // the engine's own read will meet the refusal
		wr.observe(w, state{}, true)
	} else if err != nil {
		_ = wr.poll([]*watch{w}) // a read that does not block may work all the same
	}
	if err != nil {
		wr.pauseAfter(err)
		return
	}
	now, stirred := w.stateOf(pairs), w.class == wholeTopic && index != w.index
	wr.mu.Lock()
	stillMissing := stirred && now == state{} && w.seen == now
	wr.mu.Unlock()
	w.index = index
	if wr.observe(w, now, stirred); stirred && now.keys > briskUpTo {
		wr.pause(min(time.Duration(now.keys)*keyRest, longestRest))
	}
	if stillMissing { // other keys woke it, and may do so at any rate
		if w.topic.Space == driver.Sizes {
			ctx, cancel := context.WithTimeout(wr.ctx, wr.session.ttl/3)
			defer cancel()
			wr.session.anchor(ctx)
		}
		wr.pause(pollPause)
	}
}

// block makes a request that waits for an index above the given one.
func (wr *watcher) block(index uint64, request func(*api.Client, *api.QueryOptions) error) error {
	ctx, cancel := context.WithTimeout(wr.ctx, queryTimeout)
	defer cancel()
	return wr.session.send(ctx, func(ctx context.Context, c *api.Client) error {
		return request(c, (&api.QueryOptions{WaitIndex: index, WaitTime: queryWait}).WithContext(ctx))
	})
}

func (wr *watcher) pauseAfter(err error) {
	if driver.IsPermanent(err) {
		wr.pause(refusalPause)
	} else {
		wr.pause(retryPause)
	}
}

func (wr *watcher) pause(d time.Duration) {
	select {
	case <-time.After(d):
	case <-wr.ctx.Done():
	}
}
