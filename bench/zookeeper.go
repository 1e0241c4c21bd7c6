package main

import (
	"context"
	"errors"
	"log/slog"

	"github.com/go-zookeeper/zk"

	_ "github.com/interlock/interlock/coord/zookeeper"
	"github.com/interlock/interlock/internal/test/testserver/zkserver"
)

var zooKeeper = store{
	name: "zookeeper",
	launcher: zkserver.Config{ // ZooKeeper's own defaults, where those for tests differ
		Fsync:    true,
		Settings: []string{"tickTime=2000", "preAllocSize=65536"},
		JVMFlags: []string{"-XX:TieredStopAtLevel=4", "-Dznode.container.checkIntervalMs=60000"},
	},
	protocol: countZooKeeper,
	queued:   zooKeeperQueued,
	others: []contender{
		{name: "zk.Lock", role: peer, runs: mutexOnly, prepare: inProcess(connectZooKeeper(zkLock))},
		{name: "Curator", role: peer, runs: func(w workload) bool { return !w.scaling }, prepare: prepareCurator},
		{name: "floor", role: floor, runs: uncontendedOnly, prepare: inProcess(connectZooKeeper(zkFloor))},
	},
}

var openACL = zk.WorldACL(zk.PermAll)

func dialZooKeeper(addr string) (*zk.Conn, error) {
	conn, _, err := zk.Connect([]string{addr}, sessionTTL, zk.WithLogger(slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)))
	return conn, err
}

func connectZooKeeper(newLocker func(*zk.Conn, string) (locker, error)) connector {
	return func(_ context.Context, t trial) (client, error) {
		conn, err := dialZooKeeper(t.addr)
		return peerClient{
			newLocker: func(_ context.Context, name string) (locker, error) { return newLocker(conn, name) },
			hangUp:    func() { conn.Close() },
		}, err
	}
}

func zkLock(conn *zk.Conn, name string) (locker, error) {
	l := zk.NewLock(conn, name, openACL)
	return func(context.Context, bool) (func() error, error) { return l.Unlock, l.Lock() }, nil
}

func zkFloor(conn *zk.Conn, name string) (locker, error) {
	_, err := conn.Create(name, nil, 0, openACL)
	return func(context.Context, bool) (func() error, error) {
		node, err := conn.Create(name+"/n", nil, zk.FlagEphemeralSequential, openACL)
		return func() error { return conn.Delete(node, -1) }, err
	}, err
}

func zooKeeperQueued(_ context.Context, addr, name string) (int, error) {
	conn, err := dialZooKeeper(addr)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	found, stat, err := conn.Exists(name)
	if err != nil || !found {
		return 0, errors.Join(err, zk.ErrNoNode)
	}
	return int(stat.NumChildren), nil
}
