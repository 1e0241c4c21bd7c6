package shard

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/hold"
)

// Claim returns a number below n, from 1 to 4096, that no other caller has while the hold
// lasts, such as a worker id. It is usually the lowest that is free. If all are taken it waits,
// until ctx ends, and waiters are served in no set order. A number's token rises with each holder.
func Claim(ctx context.Context, c *coord.Client, name string, n int) (int, *coord.Hold, error) {
	t := engine.NewTarget((*engine.Client)(c), name).InRange("the number of shards", n, maxShards)
	if err := t.Check(); err != nil {
		return 0, nil, errs.Wrap("claim", t.Name, err)
	}
	waiting, cancel := t.Waiting(ctx)
	defer cancel()
	census := t.Census(driver.Reader)
	defer census.Stop()
	retry := t.Client.Sessions().NewRetry()
	var refusal error // why the store granted nothing at the latest try
	for collided := false; ; {
		number, err := pick(waiting, census, n, collided)
		if err != nil {
			return 0, nil, errs.Also(errs.Wrap("claim", t.Name, err), refusal)
		}
		switch h, err := new(engine.NewLock(t, claimOf(number))).Acquire(ctx, hold.Try); {
		case err == nil:
			return number, (*coord.Hold)(h), nil
		case errors.Is(err, coord.ErrLocked):
			collided, refusal = true, nil
		case errors.Is(err, coord.ErrUnavailable):
			refusal = err
			retry.Pause(waiting)
		default:
			return 0, nil, err
		}
	}
}

func claimOf(number int) driver.Label { return entry.Claim.Label(driver.Reader, number+1) }

// pick waits until a number is free, and returns the lowest, or any so that a crowd spreads out.
func pick(ctx context.Context, census *engine.Census, n int, spread bool) (int, error) {
	var free []int
	err := census.Until(ctx, func(roll *engine.Roll) (bool, error) {
		entries, err := engine.Agreeing(roll.Entries, claimOf(0))
		taken := make(map[driver.Label]bool, len(entries))
		for _, e := range entries {
			taken[e.Label] = true
		}
		for number := range n {
			if !taken[claimOf(number)] {
				free = append(free, number)
			}
		}
		return len(free) > 0, err
	})
	switch {
	case err != nil:
		return 0, err
	case spread:
		return free[rand.N(len(free))], nil
	}
	return free[0], nil
}
