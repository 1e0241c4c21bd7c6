package shard_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/shard"
)

func TestTheMostNumbersAreClaimedAtOnce(t *testing.T) {
	testserver.Extended(t)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	c := expect.Client(t, "mem://crowd")
	const n = 4096
	var given [n]atomic.Bool
	var callers errgroup.Group
	for range n {
		callers.Go(func() error {
			number, h, err := shard.Claim(ctx, c, "/ids", n)
			if err != nil {
				return err
			}
			t.Cleanup(func() { expect.OK(t, h.Release()) })
			if given[number].Swap(true) {
				t.Errorf("%d was given twice", number)
			}
			return nil
		})
	}
	expect.OK(t, callers.Wait())
}
