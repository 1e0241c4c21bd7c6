// Package shard splits work among processes: each of n shards has one owner among the
// live members of a [Set]. [Claim] gives a process a number that no other has.
//
// # On failure
//
// Each shard is a [coord.Hold] with a fencing token that rises from owner to owner. A shard
// is given again only after its function has returned, or its owner was told of the loss. A
// dead member's shards move when its session expires, and the others are not disturbed.
package shard

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/hold"
)

const maxShards = 4096

// An Option configures a [Set]. There are none yet.
type Option struct{ _ struct{} }

// A Set is a number of shards, and the members that share them. It is safe for concurrent use.
//
// It uses its own name and those below it.
type Set struct {
	// seat keeps out those with another n, until the last of a member's shards has stopped.
	seat engine.Lock
	n    int
}

// New returns the set called name, of 1 to 4096 shards.
func New(c *coord.Client, name string, n int, _ ...Option) *Set {
	t := engine.NewTarget((*engine.Client)(c), name).InRange("the number of shards", n, maxShards)
	s := &Set{engine.NewLock(t, entry.Shard.Label(driver.Reader, n)), n}
	if t.Err == nil { // the longest name below must fit too
		s.seat.Err = s.roster().Err
	}
	return s
}

// roster is where members post their notes.
func (s *Set) roster() engine.Target { return engine.NewTarget(s.seat.Client, s.seat.Name+"/members") }

func (s *Set) lock(shard int) *engine.Lock {
	return new(engine.NewLock(engine.NewTarget(s.seat.Client, s.seat.Name+"/"+strconv.Itoa(shard)), entry.Shard.Label(driver.Mutex, 1)))
}

// Run joins the set, and calls own on a goroutine of its own for each shard that this member
// gets. The members' counts differ by one at most, and as few shards move as can.
//
// The context of own ends when the shard has to move or is lost, and with ctx. The shard moves
// only once own has returned. If own returns before that, its error is logged and the shard
// starts again after a pause.
//
// A member with another n than those present waits until they have left. Run returns once
// every own has: with ctx.Err(), with [coord.ErrClosed] at [coord.Client.Shutdown], or with a
// fault that cannot heal.
func (s *Set) Run(ctx context.Context, own func(ctx context.Context, shard int) error) error {
	if err := s.seat.Check(); err != nil {
		return errs.Wrap("run", s.seat.Name, err)
	}
	r := newRunner(s, own)
	defer r.metrics.Close()
	return s.seat.Serve(ctx, s.sit, r.serve)
}

// sit takes a seat, and says why if that means a wait for others.
func (s *Set) sit(ctx context.Context) (*hold.Hold, error) {
	h, err := s.seat.Acquire(ctx, hold.Try)
	if errors.Is(err, coord.ErrLocked) {
		s.seat.Client.Logger().Warn("interlock: waiting for the members with another number of shards to leave",
			"name", s.seat.Name, "shards", s.n, "error", err)
	} else if !errors.Is(err, coord.ErrUnavailable) {
		return h, err
	}
	return s.seat.Acquire(ctx, hold.Wait)
}

// Of returns the shard of a key: the first eight bytes of its SHA-256, as a big-endian number,
// modulo n. That never changes. A set with a bad n has no shards, and gives -1.
func (s *Set) Of(key string) int {
	if s.n < 1 || s.n > maxShards {
		return -1
	}
	sum := sha256.Sum256([]byte(key))
	return int(binary.BigEndian.Uint64(sum[:]) % uint64(s.n)) //nolint:gosec // it is below n
}

// Owners returns the identity of each shard's owner, or "" if it has none. It reads the
// shards one by one, so while they move it may not show one instant.
func (s *Set) Owners(ctx context.Context) ([]string, error) {
	if err := s.seat.Check(); err != nil {
		return nil, errs.Wrap("owners of", s.seat.Name, err)
	}
	owners := make([]string, s.n)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for shard := range owners {
		group.Go(func() error {
			l := s.lock(shard)
			entries, err := l.Inspect(ctx)
			if err == nil {
				entries, err = engine.Agreeing(entries, l.Label)
			}
			if len(entries) > 0 {
				owners[shard] = entries[0].Identity
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, errs.Wrap("owners of", s.seat.Name, err)
	}
	return owners, nil
}
