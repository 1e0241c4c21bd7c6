//go:build !race

package redis_test

import (
	"context"
	"testing"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/redisserver"
	"github.com/interlock/interlock/mutex"
)

// Under the race detector, two cores cannot take and watch so many locks.
func TestClosingWithManyLocksStallsNobody(t *testing.T) {
	testserver.Extended(t)
	const n, ttl = 100_000, 15 * time.Second
	c, do := standalone(t, redisserver.Config{Volatile: true})
	big := expect.Client(t, c.URL(""))
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	concurrently(t, n, func(i int) error {
		_, err := mutex.New(big, apart(i)).Lock(ctx)
		return err
	})
	bystander := expect.Lock(t, expect.Client(t, c.URL(""), coord.WithSessionTTL(2*time.Second)), "x")
	began := time.Now()
	expect.OK(t, big.Close())
	if took := time.Since(began); took > ttl {
		t.Errorf("Close took %v", took)
	}
	expect.Equal(t, "entries", do.entries(), 1)
	expect.Kept(t, 2*time.Second, bystander)
}
