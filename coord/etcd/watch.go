package etcd

import (
	"context"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/interlock/interlock/internal/driver"
)

// A watcher holds the watches of one link. Each starts at the present: one that
// starts at a past revision waits up to 100 ms for the server to catch it up.
type watcher interface {
	// create asks for a watch and returns where the answer will come. It returns
	// nil if t has a watch or the link has ended.
	create(t driver.Topic) <-chan error
	unwatch(t driver.Topic)
	// seal is called once the link has ended. No worker starts after it returns.
	seal()
}

func (l *link) watch(ctx context.Context, t driver.Topic) (err error) {
	result := l.watches.create(t)
	if result == nil {
		return context.Cause(l.ctx)
	}
	select {
	case err = <-result:
	case <-ctx.Done():
		err = ctx.Err()
	case <-l.ctx.Done():
		err = context.Cause(l.ctx)
	}
	if err != nil {
		l.watches.unwatch(t)
	}
	return err
}

// A reporter turns changes of keys into events.
type reporter struct {
	keys   layout
	events driver.Events
}

// span returns the keys to watch for t; end is "" for a single key.
func (r reporter) span(t driver.Topic) (key, end string) {
	if t.Space != driver.Queue {
		return r.keys.stamp(t), ""
	}
	if t.Entry != "" {
		return r.keys.locate(t, t.Entry).key, ""
	}
	key = r.keys.queue(t.Name)
	return key, clientv3.GetPrefixRangeEnd(key)
}

// report passes on one response, which holds whole revisions.
func (r reporter) report(t driver.Topic, changes []*clientv3.Event) {
	if t.Space != driver.Queue || t.Entry != "" {
		if slices.ContainsFunc(changes, func(c *clientv3.Event) bool { return t.Entry == "" || c.Type == clientv3.EventTypeDelete }) {
			r.events.Changed(t)
		}
		return
	}
	prefix := r.keys.queue(t.Name)
	var removed []string
	var grew bool
	for _, change := range changes {
		leaf, direct := leafOf(prefix, change.Kv.Key)
		switch deleted := change.Type == clientv3.EventTypeDelete; {
		case !direct:
		case deleted && isOurs(leaf):
			removed = append(removed, leaf)
		case deleted: // the key may be in use again, and the event does not say which use ended
			r.events.Doubt(t, "")
		case change.Kv.CreateRevision == change.Kv.ModRevision:
			grew = true
		case isOurs(leaf):
			r.events.Rewritten(t, leaf)
		default:
			r.events.Doubt(t, idOf(leaf, change.Kv.CreateRevision))
		}
	}
	if len(removed) > 0 {
		r.events.Removed(t, removed...)
	}
	if grew {
		r.events.Changed(t)
	}
}
