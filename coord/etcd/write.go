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

// By default a server takes 1.5 MiB and 128 operations. A write has up to two.
var writeLimits = batch.Limits{InFlight: 8, Writes: 64, Bytes: 512 << 10}

// A write is one caller's share of a transaction. It must be idempotent. Shares
// are merged, not nested: older servers count no nested put against their quota.
type write struct {
	ctx             context.Context
	conditions      []clientv3.Cmp // none for a removal
	then, otherwise []clientv3.Op

	// Set by the sender.
	results  []*pb.ResponseOp
	held     bool // the conditions did
	revision int64
	alone    bool  // the shared transaction failed, perhaps through another's fault
	doubt    error // that failure, if the transaction may still have been applied
}

// write applies a request, together with others if the connection is busy.
func (s *session) write(sender *batch.Sender[*write], request batch.Write[*write]) error {
	w := request.Op
	if err := sender.Do(w.ctx, request); err != nil || !w.alone {
		return err
	}
	if err := s.sendAlone(w.ctx, w); err != nil {
		return cmp.Or(w.doubt, err)
	}
	return nil
}

func (s *session) sendAlone(ctx context.Context, w *write) error {
	resp, err := s.commit(ctx, clientv3.OpTxn(w.conditions, w.then, w.otherwise))
	if err == nil {
		w.results, w.held, w.revision = resp.Responses, resp.Succeeded, resp.Header.Revision
	}
	return err
}

// send commits a group. Unless it fails, each write has results or is marked alone.
func (s *session) send(ctx context.Context, group []*write) error {
	if len(group) == 1 {
		return s.sendAlone(ctx, group[0])
	}
	var sent []*write
	var conditions []clientv3.Cmp
	var ops []clientv3.Op
	for _, removals := range []bool{true, false} { // removals first, so that listings omit them
		for _, w := range group {
			switch {
			case (w.conditions == nil) != removals:
			case w.ctx.Err() != nil: // its caller may have cleaned up after it already
				w.alone = true
			default:
				sent, conditions, ops = append(sent, w), append(conditions, w.conditions...), append(ops, w.then...)
			}
		}
	}
	resp, err := s.commit(ctx, clientv3.OpTxn(conditions, ops, nil))
	if err != nil || !resp.Succeeded {
		return separate(sent, err)
	}
	results := resp.Responses
	for _, w := range sent {
		w.results, w.held, w.revision = results[:len(w.then)], true, resp.Header.Revision
		results = results[len(w.then):]
	}
	return nil
}

// separate has each write of a failed transaction try alone, if only some may be
// at fault. A full database, for one, still takes removals.
func separate(writes []*write, err error) error {
	full := errors.Is(err, rpctypes.ErrNoSpace)
	if !full && !driver.IsDefinite(err) && !errors.Is(err, rpctypes.ErrDuplicateKey) {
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
