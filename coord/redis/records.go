package redis

import (
	"context"
	"errors"
	"fmt"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock/interlock/internal/driver"
)

// replicaPatience is how long one attempt waits for replicas.
const replicaPatience = time.Second

// errReplicas is the script's answer to a caller who would wait for too few replicas, or too many.
var errReplicas = errors.New("redis: the number of replicas keeps changing")

func (s *session) Get(ctx context.Context, t driver.Topic) (driver.Record, error) {
	l, err := s.link(ctx)
	if err != nil {
		return driver.Record{}, err
	}
	mark, doubtful := s.store.unsettled.Load(t)
	fields, err := s.eval(ctx, l, l.do, []any{s.store.layout.recordKey(t)}, "get", nil)
	if err == nil && doubtful {
		err = s.replicated(ctx, l, []any{s.store.layout.locksKey()}, "settle")
	}
	switch {
	case err != nil:
		return driver.Record{}, err
	case len(fields) != 2:
		return driver.Record{}, errDamaged
	}
	if s.store.unsettled.CompareAndDelete(t, mark); fields[0] == "" {
		return driver.Record{}, nil
	}
	return driver.Record{Stamp: fields[0], Data: []byte(fields[1])}, nil
}

func (s *session) Swap(ctx context.Context, t driver.Topic, swap driver.Swap) error {
	l, err := s.link(ctx)
	if err != nil {
		return err
	}
	guard := ""
	if swap.Guard != nil {
		guard = swap.Guard.ID
	}
	keys := []any{s.store.layout.locksKey(), s.store.layout.recordKey(t)}
	args := []any{string(t.Space), escape(t.Name), guard, swap.Old, swap.New.Stamp, swap.New.Data}
	if swap.Transient || s.accept.DataLoss {
		_, err = s.eval(ctx, l, l.do, keys, "swap", append([]any{-1}, args...))
	} else if err = s.replicated(ctx, l, keys, "swap", args...); !driver.IsDefinite(err) {
		s.store.unsettled.Store(t, new(int))
	}
	return err
}

// replicated performs an operation, and waits until every connected replica has
// all that it wrote or read. The script refuses it unless the number is right.
func (s *session) replicated(ctx context.Context, l *link, keys []any, operation string, args ...any) (err error) {
	for range 3 {
		replicas, send := l.replicas.Load(), l.do
		if replicas > 0 {
			send = l.awaiting(replicas)
		}
		var reply []string
		if reply, err = s.eval(ctx, l, send, keys, operation, append([]any{replicas}, args...)); !errors.Is(err, errReplicas) {
			break
		}
		if replicas = micros(reply[0]); replicas > 0 { // a missing right must show before the write
			if _, err := l.do(ctx, "wait", 0, 1); errors.Is(err, driver.ErrDenied) {
				return fmt.Errorf("a value's write waits for the replicas, so run ACL SETUSER <user> +wait on each server: %w", err)
			}
		}
		l.replicas.Store(replicas)
	}
	return err
}

// awaiting returns a route on which a reply counts only once n replicas have caught up.
func (l *link) awaiting(n int64) route {
	return func(ctx context.Context, args ...any) (*goredis.Cmd, error) {
		wait := goredis.NewIntCmd(ctx, "wait", n, replicaPatience.Milliseconds())
		cmd, err := l.aside(ctx, l.addr, args, wait)
		if err != nil {
			return cmd, err
		}
		if reply, _ := cmd.StringSlice(); wait.Val() >= n || len(reply) > 0 && reply[0] == "replicas" {
			return cmd, nil
		}
		if wait.Err() != nil { // as text, since the write was made
			return nil, fmt.Errorf("redis: waiting for the replicas: %s", wait.Err().Error())
		}
		return nil, fmt.Errorf("redis: only %d of %d replicas have confirmed the write", wait.Val(), n)
	}
}
