package main

import (
	"context"
	"sync"

	"github.com/interlock/interlock/internal/test/testserver"
)

// A store is a server and the other libraries that lock on it.
type store struct {
	name     string
	launcher testserver.Launcher
	protocol protocol
	// queued counts a lock's holders and waiters. Without it nothing drains.
	queued func(ctx context.Context, addr, name string) (int, error)
	others []contender
}

var stores = []store{zooKeeper, etcd("etcd", false), etcd("etcd-installed", true), redisStore, consul, postgres, mysql}

func (s store) String() string { return s.name }

func (s store) contenders() []contender { return append([]contender{interlock, cohort}, s.others...) }

// A contender is one way to take a lock.
type contender struct {
	name    string
	role    role
	runs    func(workload) bool
	prepare func(context.Context, trial) (rig, error)
}

func (c contender) String() string { return c.name }

type role int

const (
	ours  role = iota
	peer       // the fastest is the yardstick
	floor      // a bare create and delete, which locks nothing
)

func mutexOnly(w workload) bool { return w.recipe == exclusive && !w.scaling }

func uncontendedOnly(w workload) bool { return mutexOnly(w) && w.uncontended() }

// peerClient makes a client of two functions.
type peerClient struct {
	newLocker func(ctx context.Context, name string) (locker, error)
	hangUp    func()
}

func (c peerClient) locker(ctx context.Context, name string) (locker, error) {
	return c.newLocker(ctx, name)
}

func (c peerClient) close() { c.hangUp() }

// closers collects what a client's workers open.
type closers struct {
	mu  sync.Mutex
	all []func()
}

func (c *closers) add(fn func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all = append(c.all, fn)
}

func (c *closers) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	var closing sync.WaitGroup
	for _, fn := range c.all {
		closing.Go(fn)
	}
	closing.Wait()
}
