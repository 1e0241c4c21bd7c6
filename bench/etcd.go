package main

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"

	_ "github.com/interlock/interlock/coord/etcd"
	"github.com/interlock/interlock/internal/test/testserver/etcdserver"
)

// etcd is the server in go.mod, or the one on PATH.
func etcd(name string, installed bool) store {
	return store{
		name:     name,
		launcher: etcdserver.Config{Fsync: true, Installed: installed},
		protocol: countGRPC,
		queued:   etcdQueued,
		others: []contender{
			{name: "concurrency.Mutex", role: peer, runs: mutexOnly, prepare: inProcess(connectEtcd(etcdMutex))},
			{name: "floor", role: floor, runs: uncontendedOnly, prepare: inProcess(connectEtcd(etcdFloor))},
		},
	}
}

func dialEtcd(addr string) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{Endpoints: []string{addr}, Logger: zap.NewNop()})
}

// connectEtcd gives each worker a session, since two mutexes on one would both get in.
func connectEtcd(newLocker func(*concurrency.Session, string) locker) connector {
	return func(_ context.Context, t trial) (client, error) {
		c, err := dialEtcd(t.addr)
		if err != nil {
			return nil, err
		}
		var sessions closers
		return peerClient{
			newLocker: func(_ context.Context, name string) (locker, error) {
				session, err := concurrency.NewSession(c)
				if err != nil {
					return nil, err
				}
				sessions.add(func() { _ = session.Close() })
				return newLocker(session, name), nil
			},
			hangUp: func() {
				sessions.close()
				_ = c.Close()
			},
		}, nil
	}
}

func etcdMutex(session *concurrency.Session, name string) locker {
	m := concurrency.NewMutex(session, name)
	return func(ctx context.Context, _ bool) (func() error, error) {
		return func() error { return m.Unlock(session.Ctx()) }, m.Lock(ctx)
	}
}

func etcdFloor(session *concurrency.Session, name string) locker {
	c, key := session.Client(), name+"/n"
	return func(ctx context.Context, _ bool) (func() error, error) {
		_, err := c.Put(ctx, key, "", clientv3.WithLease(session.Lease()))
		return func() error {
			_, err := c.Delete(ctx, key)
			return err
		}, err
	}
}

func etcdQueued(ctx context.Context, addr, name string) (int, error) {
	c, err := dialEtcd(addr)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	resp, err := c.Get(ctx, name+"/", clientv3.WithPrefix(), clientv3.WithCountOnly())
	if err != nil {
		return 0, err
	}
	return int(resp.Count), nil
}
