package etcd

import (
	"cmp"
	"context"
	"errors"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/interlock/interlock/internal/batch"
	"github.com/interlock/interlock/internal/driver"
)

// By default a server takes 1.5 MiB and 128 operations, counting those of one
// nested transaction. A write has up to two.
var writeLimits = batch.Limits{InFlight: 4, Writes: 60, Bytes: 512 << 10}

// A write is one caller's share of a transaction. It must be idempotent.
type write struct {
	ctx     context.Context
	ops     []clientv3.Op
	creates bool

	// Set by the sender.
	results  []*pb.ResponseOp
	revision int64
	alone    bool  // the transaction failed, perhaps through another write's fault
	doubt    error // that failure, if the transaction may still have been applied
}

// write applies w, together with others if the connection is busy.
func (s *session) write(request batch.Write[*write]) error {
	w := request.Op
	if err := s.writes.Do(w.ctx, request); err != nil {
		return err
	}
	if w.alone {
		if err := s.send(w.ctx, []*write{w}); err != nil {
			return cmp.Or(w.doubt, err)
		}
	}
	if w.results == nil { // left out
		return w.ctx.Err()
	}
	return nil
}

// send commits the writes whose callers still wait.
func (s *session) send(ctx context.Context, all []*write) error {
	var writes []*write
	var ops []clientv3.Op
	for _, creates := range []bool{false, true} { // removals first, so that listings omit them
		for _, w := range all {
			if w.creates == creates && w.ctx.Err() == nil {
				writes, ops = append(writes, w), append(ops, w.ops...)
			}
		}
	}
	if len(writes) == 0 {
		return nil
	}
	resp, err := s.commit(ctx, clientv3.OpTxn(nil, ops, nil))
	if err != nil {
		return separate(writes, len(all) > 1, err)
	}
	results := resp.Responses
	for _, w := range writes {
		w.results, results = results[:len(w.ops)], results[len(w.ops):]
		w.revision = resp.Header.Revision
	}
	return nil
}

// separate has each write of a shared transaction try alone, if err may be the
// fault of only some. A full database, for one, still takes removals.
func separate(writes []*write, shared bool, err error) error {
	full := errors.Is(err, rpctypes.ErrNoSpace)
	if !shared || !full && !driver.IsDefinite(err) && !errors.Is(err, rpctypes.ErrDuplicateKey) {
		return err
	}
	for _, w := range writes {
		w.alone = true
		if full {
			w.doubt = err
		}
	}
	return nil
}
