package etcd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"

	"github.com/interlock/interlock/internal/driver"
)

var (
	errClientClosed = driver.Permanent(errors.New("the etcd client was closed"))
	errReconnected  = errors.New("the etcd client lost its connection")
)

// borrowed is a source on the user's client. It goes through that client's KV,
// Lease and Watcher, which may add a namespace or call a server in this process.
type borrowed struct {
	client *clientv3.Client
	to     reporter
}

func (b borrowed) open(ctx context.Context) (*link, error) {
	if b.client.Ctx().Err() != nil {
		return nil, errClientClosed
	}
	l := &link{kv: b.client.KV, leases: b.client.Lease, header: metadata.MD{}}
	l.ctx, l.fail = context.WithCancelCause(ctx)
	// The client keeps a stream for each distinct header, and a new stream gets a new token.
	own := metadata.AppendToOutgoingContext(l.ctx, "interlock-link", rand.Text())
	l.watches = &clientWatcher{
		borrowed: b, link: l, ctx: clientv3.WithRequireLeader(own),
		stops: map[driver.Topic]context.CancelFunc{},
	}
	l.workers.Go(func() {
		select {
		case <-b.client.Ctx().Done():
			l.fail(errClientClosed)
		case <-l.ctx.Done():
		}
	})
	l.workers.Go(func() { b.failOnDisconnect(l) })
	return l, nil
}

func (borrowed) release(error) {}

// failOnDisconnect keeps the client from resuming watches. Some servers skip a
// deletion when they resume one at the revision of a compaction.
func (b borrowed) failOnDisconnect(l *link) {
	conn := b.client.ActiveConnection()
	if conn == nil {
		return
	}
	for state := conn.GetState(); conn.WaitForStateChange(l.ctx, state); state = conn.GetState() {
		if state == connectivity.Ready {
			l.fail(errReconnected)
		}
	}
}

// A clientWatcher runs watches through a [clientv3.Watcher], at a goroutine each.
type clientWatcher struct {
	borrowed
	link *link
	ctx  context.Context

	mu    sync.Mutex
	stops map[driver.Topic]context.CancelFunc // nil once sealed
}

func (w *clientWatcher) create(t driver.Topic) <-chan error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, watched := w.stops[t]; watched || w.stops == nil {
		return nil
	}
	ctx, stop := context.WithCancel(w.ctx)
	w.stops[t] = stop
	result := make(chan error, 1)
	w.link.workers.Go(func() { w.follow(ctx, t, result) })
	return result
}

func (w *clientWatcher) follow(ctx context.Context, t driver.Topic, result chan<- error) {
	key, end := w.to.span(t)
	opts := []clientv3.OpOption{clientv3.WithCreatedNotify()}
	if end != "" {
		opts = append(opts, clientv3.WithRange(end))
	}
	responses := w.client.Watch(ctx, key, opts...)
	first, open := <-responses
	switch {
	case !open:
		result <- errWatchEnded
		return
	case first.Err() != nil:
		result <- fmt.Errorf("watch: %w", watchRefusal(first.Err().Error()))
		return
	}
	result <- nil
	for resp := range responses {
		// A response from another member means that the watch was resumed there.
		if resp.Err() != nil || resp.Header.GetMemberId() != first.Header.GetMemberId() {
			break
		}
		w.to.report(t, resp.Events)
	}
	if ctx.Err() == nil {
		w.link.fail(errWatchEnded)
	}
}

func (w *clientWatcher) unwatch(t driver.Topic) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if stop, watched := w.stops[t]; watched {
		stop()
		delete(w.stops, t)
	}
}

func (w *clientWatcher) seal() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stops = nil
}
