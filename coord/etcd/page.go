package etcd

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/interlock/interlock/internal/driver"
)

func (s *session) List(ctx context.Context, t driver.Topic, _ driver.Kind) ([]driver.Entry, error) {
	return s.Page(ctx, t, driver.Range{})
}

func (s *session) Page(ctx context.Context, t driver.Topic, r driver.Range) ([]driver.Entry, error) {
	resp, err := s.run(ctx, pageOp(s.keys.queue(t.Name), r))
	if err != nil {
		return nil, err
	}
	return s.pageOf(ctx, t, r, (*pb.RangeResponse)(resp.Get()))
}

func pageOp(prefix string, r driver.Range) clientv3.Op {
	opts := []clientv3.OpOption{clientv3.WithPrefix()}
	if r.After > 0 {
		opts = append(opts, clientv3.WithMinCreateRev(r.After+1))
	}
	if r.Limit > 0 {
		opts = append(opts, clientv3.WithLimit(int64(r.Limit)), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend))
	}
	return clientv3.OpGet(prefix, opts...)
}

// pageOf returns the entries in the answer to pageOp. It reads again without the limit if
// nested names used up some of that, or if it may have parted foreign keys of one revision.
func (s *session) pageOf(ctx context.Context, t driver.Topic, r driver.Range, resp *pb.RangeResponse) ([]driver.Entry, error) {
	entries := entriesOf(s.keys.queue(t.Name), resp.Kvs)
	if resp.More && r.Limit > 0 && (len(entries) < r.Limit || !isOurs(entries[len(entries)-1].ID)) {
		return s.Page(ctx, t, driver.Range{After: r.After})
	}
	return entries, nil
}

func (s *session) Ahead(ctx context.Context, t driver.Topic, e driver.Entry, n int) ([]driver.Entry, error) {
	prefix := s.keys.queue(t.Name)
	resp, err := s.commit(ctx, when(s.keys.locate(t, e.ID).live(), clientv3.OpGet(prefix, clientv3.WithPrefix(), clientv3.WithKeysOnly(),
		clientv3.WithMaxCreateRev(e.Token-1), clientv3.WithLimit(int64(n)), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortDescend))))
	switch {
	case err != nil:
		return nil, err
	case !resp.Succeeded:
		return nil, driver.ErrGone
	}
	return entriesOf(prefix, resp.Responses[0].GetResponseRange().Kvs), nil
}
