package etcd

import (
	"errors"
	"fmt"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/interlock/interlock/internal/driver"
)

// A streamWatcher runs any number of watches on one stream and two goroutines.
type streamWatcher struct {
	link *link
	to   reporter
	wake chan struct{} // tells the sender of a fuller outbox

	mu      sync.Mutex
	lastID  int64
	ids     map[driver.Topic]int64
	topics  map[int64]driver.Topic
	pending []creation // the server answers them in order
	outbox  []*pb.WatchRequest
}

type creation struct {
	id     int64
	result chan error
}

func startStreamWatcher(l *link, stream pb.Watch_WatchClient, to reporter) *streamWatcher {
	w := &streamWatcher{
		link: l, to: to, wake: make(chan struct{}, 1),
		ids: map[driver.Topic]int64{}, topics: map[int64]driver.Topic{},
	}
	l.workers.Go(func() { w.send(stream) })
	l.workers.Go(func() { l.fail(w.receive(stream)) })
	return w
}

func (w *streamWatcher) create(t driver.Topic) <-chan error {
	key, end := w.to.span(t)
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, watched := w.ids[t]; watched {
		return nil
	}
	w.lastID++
	c := creation{id: w.lastID, result: make(chan error, 1)}
	w.ids[t], w.topics[c.id], w.pending = c.id, t, append(w.pending, c)
	w.post(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{
		CreateRequest: &pb.WatchCreateRequest{WatchId: c.id, Key: []byte(key), RangeEnd: []byte(end)},
	}})
	return c.result
}

func (w *streamWatcher) unwatch(t driver.Topic) {
	w.mu.Lock()
	defer w.mu.Unlock()
	id, watched := w.ids[t]
	if !watched {
		return
	}
	delete(w.ids, t)
	delete(w.topics, id)
	w.post(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CancelRequest{CancelRequest: &pb.WatchCancelRequest{WatchId: id}}})
}

func (*streamWatcher) seal() {}

// post queues a request, since sending one can block. The caller holds mu.
func (w *streamWatcher) post(request *pb.WatchRequest) {
	w.outbox = append(w.outbox, request)
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *streamWatcher) send(stream pb.Watch_WatchClient) {
	for {
		select {
		case <-w.wake:
		case <-w.link.ctx.Done():
			return
		}
		w.mu.Lock()
		requests := w.outbox
		w.outbox = nil
		w.mu.Unlock()
		for _, request := range requests {
			if stream.Send(request) != nil {
				return // receive learns why
			}
		}
	}
}

// receive reports events until it can no longer vouch for all watches.
func (w *streamWatcher) receive(stream pb.Watch_WatchClient) error {
	for {
		resp, err := stream.Recv()
		if err != nil {
			return err
		}
		if resp.Created {
			if err := w.created(resp); err != nil {
				return err
			}
			continue
		}
		w.mu.Lock()
		t, watched := w.topics[resp.WatchId]
		w.mu.Unlock()
		switch {
		case !watched:
		case resp.Canceled: // it fell behind a compaction
			return errWatchEnded
		default:
			w.to.report(t, resp.Events)
		}
	}
}

var errNoWatchIDs = driver.Permanent(errors.New("the server ignores watch IDs; connect to members of etcd 3.4 or later, not to a gRPC proxy"))

func (w *streamWatcher) created(resp *pb.WatchResponse) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.pending) == 0 || !resp.Canceled && resp.WatchId != w.pending[0].id {
		return errNoWatchIDs
	}
	var err error
	if resp.Canceled {
		err = fmt.Errorf("watch: %w", watchRefusal(resp.CancelReason))
	}
	w.pending[0].result <- err
	w.pending = w.pending[1:]
	return nil
}
