package main

import (
	"context"
	"math"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"

	_ "github.com/interlock/interlock/coord/redis"
	"github.com/interlock/interlock/internal/test/testserver/redisserver"
)

var redisStore = store{
	name:     "redis",
	launcher: redisserver.Config{Volatile: true}, // no append-only file, as Redis ships
	protocol: countRedis,
	others:   []contender{{name: "redsync", role: peer, runs: mutexOnly, prepare: inProcess(connectRedsync)}},
}

// connectRedsync keeps redsync's pauses between tries, but never gives up.
func connectRedsync(_ context.Context, t trial) (client, error) {
	c := redis.NewClient(&redis.Options{Addr: t.addr, PoolSize: t.size})
	locks := redsync.New(goredis.NewPool(c))
	return peerClient{
		newLocker: func(_ context.Context, name string) (locker, error) {
			m := locks.NewMutex(name, redsync.WithTries(math.MaxInt), redsync.WithExpiry(sessionTTL))
			release := func() error {
				_, err := m.Unlock()
				return err
			}
			return func(ctx context.Context, _ bool) (func() error, error) { return release, m.LockContext(ctx) }, nil
		},
		hangUp: func() { _ = c.Close() },
	}, nil
}
