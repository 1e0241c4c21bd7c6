package sqlsuite

import (
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/test/faultproxy"
)

func events(e *env) {
	watcher, actor := e.client(), e.client()
	watcher.watch(lock)
	watcher.watch(value)

	entry := actor.enqueue(lock)
	watcher.hears("changed", lock)
	watcher.list(lock)
	for range 2 {
		e.ok(actor.Rewrite(e.ctx, lock, driver.Entry{ID: entry.ID}, []byte("new")))
		watcher.hears("rewritten", lock, entry.ID)
	}
	e.ok(actor.Remove(e.ctx, lock, entry))
	watcher.hears("removed", lock, entry.ID)

	own := watcher.enqueue(lock)
	e.exec("DELETE FROM interlock_entries")
	watcher.hears("removed", lock, own.ID)

	watcher.events.take(newEvent("changed", value))
	old := ""
	for _, stamp := range []string{"1", "2", ""} {
		e.ok(actor.Swap(e.ctx, value, driver.Swap{Old: old, New: driver.Record{Stamp: stamp}}))
		watcher.hears("changed", value)
		old = stamp
	}
}

// oneStepIsOneEvent expires two sessions, with more IDs than fit a notification.
func oneStepIsOneEvent(e *env) {
	watcher, owner := e.client(), e.client()
	var entries []driver.Entry
	for range 500 {
		claim := newClaim()
		claim.WantList = false
		own, _, err := owner.Enqueue(e.ctx, lock, claim)
		e.ok(err)
		entries = append(entries, own)
	}
	beside := queueOf("/beside")
	other := owner.enqueue(beside)
	entries = append(entries, e.client().enqueue(lock))
	watcher.watch(lock)
	watcher.watch(beside)
	e.exec("DELETE FROM interlock_sessions")
	watcher.hears("removed", lock, ids(entries)...)
	watcher.hears("removed", beside, other.ID)
}

func listedEntryThatCameAndWent(e *env) {
	watcher, actor := e.client(), e.client()
	watcher.watch(lock)
	for range 20 {
		entry := actor.enqueue(lock)
		watcher.sees(lock, entry)
		e.ok(actor.Remove(e.ctx, lock, entry))
		watcher.hears("removed", lock, entry.ID)
	}
}

// farWatcherHearsOfOneEntry counts the bytes that reach a client while a queue passes by.
func farWatcherHearsOfOneEntry(e *env) {
	if e.Polls {
		e.Skip("nothing listens")
	}
	proxy := e.proxy()
	watcher, actor := e.client(proxy.Addr()), e.client()
	var entries []driver.Entry
	for range 100 {
		entries = append(entries, actor.enqueue(lock))
	}
	far := driver.Topic{Space: lock.Space, Name: lock.Name, Entry: entries[len(entries)-1].ID}
	watcher.watch(lock)
	watcher.Unwatch(lock)
	e.ok(watcher.Watch(e.ctx, far))
	before := proxy.Counters()
	for _, entry := range entries {
		actor.enqueue(lock)
		e.ok(actor.Remove(e.ctx, lock, entry))
	}
	watcher.hears("changed", far)
	if sent := proxy.Counters().Sub(before).BytesToClient; sent > 100 {
		e.Fatalf("the watcher of one entry was sent %d bytes", sent)
	}
}

func manyWatches(e *env) {
	const names = 2000
	c := e.client()
	entries := make([]driver.Entry, names)
	topic := func(i int) driver.Topic { return queueOf(fmt.Sprint("/many/", i)) }
	var all errgroup.Group
	all.SetLimit(256)
	for i := range names {
		all.Go(func() (err error) {
			if err := c.Watch(e.ctx, topic(i)); err != nil {
				return err
			}
			entries[i], _, err = c.Enqueue(e.ctx, topic(i), newClaim())
			return err
		})
	}
	e.ok(all.Wait())
	e.ok(c.End(e.ctx))
	for i, entry := range entries {
		c.hears("removed", topic(i), entry.ID)
	}
}

func (e *env) proxy() *faultproxy.Proxy {
	e.Helper()
	proxy, err := faultproxy.New(e.Cluster.Nodes[0].Addr)
	e.ok(err)
	e.Cleanup(proxy.Close)
	return proxy
}

// trafficOfWatching waits for a second with few requests. A busy machine only makes them fewer.
func trafficOfWatching(e *env) {
	const topics = 50
	proxy := e.proxy()
	c := e.client(proxy.Addr())
	settles := func(requests int64) {
		e.Helper()
		e.eventually(fmt.Sprint("a second with at most ", requests, " requests"), func() bool {
			before := proxy.Counters()
			time.Sleep(time.Second)
			return proxy.Counters().Sub(before).Writes <= requests
		})
	}
	for i := range topics {
		c.watch(queueOf(fmt.Sprint("/", i)))
	}
	if e.Polls {
		settles(6)
	} else {
		settles(0)
	}
	for i := range topics {
		c.Unwatch(queueOf(fmt.Sprint("/", i)))
	}
	settles(0)
}
