package shard

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"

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
		number, err := pick(waiting, census, search{n: n, spread: collided})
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
func pick(ctx context.Context, census *engine.Census, want search) (int, error) {
	var v *vacancies
	err := census.Until(ctx, func(roll *engine.Roll) (bool, error) {
		v = engine.Derive(roll, want, func() *vacancies { return want.in(roll) })
		return len(v.free) > 0, v.err
	})
	if err != nil {
		return 0, err
	}
	return v.free[int(v.picked.Add(1)-1)%len(v.free)], nil
}

type search struct {
	n      int
	spread bool
}

// vacancies are the free numbers of one roll. The callers in one client share them, so that
// each picks another number and none goes through the roll again.
type vacancies struct {
	free   []int
	err    error
	picked atomic.Int32
}

func (s search) in(roll *engine.Roll) *vacancies {
	entries, err := engine.Agreeing(roll.Entries, claimOf(0))
	taken := make(map[driver.Label]bool, len(entries))
	for _, e := range entries {
		taken[e.Label] = true
	}
	var free []int
	for number := range s.n {
		if !taken[claimOf(number)] {
			free = append(free, number)
		}
	}
	if s.spread {
		rand.Shuffle(len(free), func(i, j int) { free[i], free[j] = free[j], free[i] })
	}
	return &vacancies{free: free, err: err}
}
