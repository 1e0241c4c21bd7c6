package etcd

import (
	"context"
	"errors"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/interlock/interlock/internal/batch"
	"github.com/interlock/interlock/internal/driver"
)

func (s *session) Enqueue(ctx context.Context, t driver.Topic, c driver.Claim) (driver.Entry, []driver.Entry, error) {
	lease, err := s.leased(ctx)
	if err != nil {
		return driver.Entry{}, nil, err
	}
	prefix := s.keys.queue(t.Name)
	key := prefix + c.ID
	w := &write{
		ctx:        ctx,
		conditions: []clientv3.Cmp{clientv3.Compare(clientv3.CreateRevision(key), "=", 0)},
		then:       []clientv3.Op{clientv3.OpPut(key, string(c.Data), clientv3.WithLease(lease))},
		otherwise:  []clientv3.Op{clientv3.OpGet(key)},
	}
	if c.WantList {
		list := pageOp(prefix, c.Range)
		w.then, w.otherwise = append(w.then, list), append(w.otherwise, list)
	}
	// Two entries of one name in one transaction would share a token.
	err = s.write(s.writes, batch.Write[*write]{Key: t.Name, Bytes: 5*len(key) + len(c.Data), Op: w})
	if s.tenure.Load().lease != lease {
		err = errMoving
	}
	if err != nil {
		return driver.Entry{}, nil, err
	}
	own := driver.Entry{ID: c.ID, Token: w.revision, Data: append([]byte{}, c.Data...)}
	if !w.held {
		own = entryOf(c.ID, w.results[0].GetResponseRange().Kvs[0])
	}
	if !c.WantList {
		return own, nil, nil
	}
	listing, err := s.pageOf(ctx, t, c.Range, w.results[1].GetResponseRange())
	if err != nil { // not permanent, since the entry was written
		return own, nil, errors.New(err.Error())
	}
	return own, listing, nil
}

func (s *session) Remove(ctx context.Context, t driver.Topic, e driver.Entry) error {
	at := s.keys.locate(t, e.ID)
	if at.created != 0 {
		return s.change(ctx, nil, &at, clientv3.OpDelete(at.key))
	}
	w := &write{ctx: ctx, then: []clientv3.Op{clientv3.OpDelete(at.key)}}
	if err := s.write(s.writes, batch.Write[*write]{Bytes: len(at.key), Op: w}); err != nil {
		return err
	}
	switch {
	case w.results[0].GetResponseDeleteRange().Deleted > 0:
		return nil
	case w.doubt != nil:
		return w.doubt
	}
	return driver.ErrGone
}

func (s *session) Rewrite(ctx context.Context, t driver.Topic, e driver.Entry, data []byte) error {
	at := s.keys.locate(t, e.ID)
	put := clientv3.OpPut(at.key, string(data), clientv3.WithIgnoreLease())
	if e.Data == nil {
		return s.change(ctx, nil, &at, put)
	}
	unchanged := clientv3.Compare(clientv3.Value(at.key), "=", string(e.Data))
	return s.change(ctx, []clientv3.Cmp{unchanged}, &at, put)
}

// change applies ops if guard, which may be nil, is live and the conditions hold.
// Otherwise it returns ErrGone or ErrConflict, in that order.
func (s *session) change(ctx context.Context, conditions []clientv3.Cmp, guard *place, ops ...clientv3.Op) error {
	var explain []clientv3.Op
	if guard != nil {
		conditions = append(conditions, guard.live())
		explain = append(explain, clientv3.OpTxn([]clientv3.Cmp{guard.live()}, nil, nil))
	}
	resp, err := s.commit(ctx, clientv3.OpTxn(conditions, ops, explain))
	switch {
	case err != nil || resp.Succeeded:
		return err
	case guard != nil && !resp.Responses[0].GetResponseTxn().Succeeded:
		return driver.ErrGone
	}
	return driver.ErrConflict
}

func (s *session) Read(ctx context.Context, t driver.Topic, e driver.Entry) (driver.Entry, error) {
	at, before := s.keys.locate(t, e.ID), s.tenure.Load()
	resp, err := s.get(ctx, at.key)
	switch {
	case err != nil:
		return driver.Entry{}, err
	case len(resp.Kvs) == 0, at.created != 0 && at.created != resp.Kvs[0].CreateRevision:
		return driver.Entry{}, driver.ErrGone
	case s.tenure.Load() != before, before.former != 0 && resp.Kvs[0].Lease == int64(before.former):
		return driver.Entry{}, errMoving
	}
	return entryOf(e.ID, resp.Kvs[0]), nil
}

func (s *session) Names(ctx context.Context, prefix string) ([]string, error) {
	resp, err := s.get(ctx, s.keys.queue(prefix), clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return nil, err
	}
	var names []string
	for _, kv := range resp.Kvs {
		if name, ok := s.keys.nameOf(string(kv.Key)); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
