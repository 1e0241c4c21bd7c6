package shard

import (
	"cmp"
	"context"
	"errors"
	"math/big"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/hold"
	"github.com/interlock/interlock/internal/engine/session"
	"github.com/interlock/interlock/internal/engine/telemetry"
)

// A runner is one call of Run.
type runner struct {
	*Set
	own     func(context.Context, int) error
	metrics *telemetry.Shards

	mu       sync.Mutex
	assigned *big.Int // stays while the runner has no seat, as nobody else may be running them
	running  *big.Int
}

func newRunner(s *Set, own func(context.Context, int) error) *runner {
	return &runner{Set: s, own: own, metrics: s.seat.Probe(entry.Shard).Shards(), assigned: new(big.Int), running: new(big.Int)}
}

// A keeper is the goroutine that runs one shard.
type keeper struct {
	stop context.CancelFunc
	done chan struct{}
}

// serve runs this member's share of the shards while it has the seat that ctx carries.
// The notes only say who should run what. It is each shard's lock that keeps out a second owner.
func (r *runner) serve(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	census, keepers := r.roster().Census(driver.Party), map[int]keeper{}
	me := member{hold.From(ctx).Token(), new(big.Int)}
	var posted *hold.Hold
	defer func() {
		fail(nil)
		if census.Stop(); posted != nil { // first, so that no shard waits for the slowest to stop
			_ = posted.ReleaseWithin(0)
		}
		for _, k := range keepers {
			<-k.done
		}
	}()
	post := func() error {
		label := r.label()
		label.Note = me.note()
		next, err := r.roster().Post(ctx, label, nil)
		if err == nil {
			if posted != nil {
				_ = posted.ReleaseWithin(0)
			}
			posted = next
		}
		return err
	}

	err := post()
	if err == nil {
		err = census.Until(ctx, func(roll *engine.Roll) (bool, error) {
			if !roll.Has(posted.ID()) {
				return false, post()
			}
			share, err := r.share(roll, me)
			if err != nil {
				return false, err
			}
			r.count(func() { r.assigned = share })
			if share.Cmp(me.shards) == 0 {
				return false, nil
			}
			r.adopt(ctx, fail, keepers, me.shards, share)
			me.shards = share
			return false, post()
		})
	}
	if failure, ok := errors.AsType[keeperError](context.Cause(ctx)); ok {
		return failure.error
	}
	return cmp.Or(errs.Ended(ctx), errs.Wrap("run", r.seat.Name, err))
}

// A keeperError is a fault of one shard that cannot heal.
type keeperError struct{ error }

func (r *runner) label() driver.Label { return entry.Shard.Label(driver.Party, r.n) }

// share returns the shards that me, whose note is in roll, should run.
func (r *runner) share(roll *engine.Roll, me member) (*big.Int, error) {
	entries, err := engine.Agreeing(roll.Entries, r.label())
	if err != nil {
		return nil, err
	}
	var notes []string
	for _, e := range entries {
		if e.Label.Weight == r.n { // the note of a member with another n may outlast its seat
			notes = append(notes, e.Label.Note)
		}
	}
	members := parseMembers(notes)
	return assign(r.n, members)[slices.IndexFunc(members, func(m member) bool { return m.seniority == me.seniority })], nil
}

// A large share is taken up in waves. Members that start together arrive moments
// apart, and the first would otherwise lock all shards only to give most of them up.
const (
	waveSize = 64
	waveGap  = 15 * time.Millisecond
)

// adopt stops the shards that are no longer this member's, and starts the new ones.
func (r *runner) adopt(ctx context.Context, fail context.CancelCauseFunc, keepers map[int]keeper, before, now *big.Int) {
	started := 0
	for shard := range r.n {
		switch last := keepers[shard]; {
		case now.Bit(shard) < before.Bit(shard):
			last.stop()
		case now.Bit(shard) > before.Bit(shard):
			ctx, stop := context.WithCancel(ctx)
			k := keeper{stop, make(chan struct{})}
			keepers[shard] = k
			delay := time.Duration(started/waveSize) * waveGap
			started++
			go func() {
				defer close(k.done)
				if last.done != nil { // it may have lost the lock, and still be stopping
					<-last.done
				}
				if !session.Sleep(ctx, delay) {
					return
				}
				if err := r.keep(ctx, shard); ctx.Err() == nil {
					fail(keeperError{err})
				}
			}()
		}
	}
}

// keep runs a shard, again and again, until ctx ends or its lock cannot be had.
func (r *runner) keep(ctx context.Context, shard int) error {
	const steady = 10 * time.Second // a run that lasts this long starts the backoff afresh
	lock, sessions := r.lock(shard), r.seat.Client.Sessions()
	retry := sessions.NewRetry()
	for first := true; ; first = false {
		h, err := lock.Acquire(ctx, hold.Wait)
		if err != nil {
			return err
		}
		if first {
			r.metrics.Moved(ctx)
		}
		begun := time.Now()
		err, lost := h.Run(ctx, func(ctx context.Context) error {
			r.count(func() { r.running.SetBit(r.running, shard, 1) })
			defer r.count(func() { r.running.SetBit(r.running, shard, 0) })
			return r.own(ctx, shard)
		})
		if lost == nil && ctx.Err() == nil {
			r.seat.Client.Logger().Warn("interlock: a shard's work returned unasked, and will start again", "name", r.seat.Name, "shard", shard, "error", err)
			if time.Since(begun) > steady {
				retry = sessions.NewRetry()
			}
			retry.Pause(ctx)
		}
	}
}

// count applies a change to what is assigned or running, and reports the result.
func (r *runner) count(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	r.metrics.Owned.Store(ones(r.running))
	r.metrics.Unowned.Store(ones(new(big.Int).AndNot(r.assigned, r.running)))
}

func ones(set *big.Int) (n int64) {
	for _, word := range set.Bits() {
		n += int64(bits.OnesCount(uint(word)))
	}
	return n
}
