package chaos

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/interlock/interlock/barrier"
	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/countdown"
	"github.com/interlock/interlock/mutex"
	"github.com/interlock/interlock/semaphore"
)

// Prefixes of the names that change with the epoch.
const (
	valuePrefix   = "value"
	guardedPrefix = "guarded"
	latchPrefix   = "latch"
	barrierPrefix = "barrier"
)

const (
	parties = 3
	// briefWait is for waits that may never end, such as on a latch that others have left.
	briefWait = 100 * time.Millisecond
)

// latchCount varies, so that some latches open early and some never.
func latchCount(epoch int) int { return 5 + 15*(epoch%5) }

func (a *actor) load(ctx context.Context, name string, load func(context.Context) (int64, error)) {
	o := a.begin(kindLoad, name)
	var err error
	o.Read, err = load(ctx)
	a.end(o, err)
}

// update records each call of the callback as an op that writes its own ID. To
// call it again is to promise that the last attempt was not applied.
func (a *actor) update(name string, update func(next func(old int64) int64) error) {
	o, attempted := a.begin(kindUpdate, name), false
	err := update(func(old int64) int64 {
		if attempted {
			a.end(o, errAbandoned)
			o.ID, o.Return, o.Outcome, o.Detail = a.newID(), 0, unknown, ""
		}
		o.Read, o.Wrote, attempted = old, o.ID, true
		a.record(o)
		return o.Wrote
	})
	if !attempted && (err == nil || errors.Is(err, coord.ErrUnknown)) {
		err = errors.New("a write is claimed, but the callback never ran")
	}
	a.end(o, err)
}

func (a *actor) useValue(ctx context.Context) {
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	name := nameIn(a.epoch(), valuePrefix)
	value := coord.NewValue[int64](a.client, name)
	if a.oneIn(3) {
		a.load(ctx, name, value.Load)
		return
	}
	a.update(name, func(next func(int64) int64) error {
		_, err := value.Update(ctx, func(old int64) (int64, error) { return next(old), nil })
		return err
	})
}

func (a *actor) useGuarded(ctx context.Context) {
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	name := nameIn(a.epoch(), guardedPrefix)
	guarded := mutex.NewGuarded[int64](a.client, name)
	if a.oneIn(3) {
		a.load(ctx, name, guarded.Load)
		return
	}
	a.update(name, func(next func(int64) int64) error {
		return guarded.Update(ctx, func(_ context.Context, value *int64) error {
			*value = next(*value)
			time.Sleep(a.upTo(20 * time.Millisecond)) // where a pause makes the write stale
			if a.oneIn(10) {
				return errAbandoned
			}
			return nil
		})
	})
}

func (a *actor) useLatch(ctx context.Context) {
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	epoch := a.epoch()
	o := a.begin(kindCountDown, nameIn(epoch, latchPrefix))
	o.Capacity = latchCount(epoch)
	latch := countdown.New(a.client, o.Name, o.Capacity)
	switch a.rand.IntN(6) {
	case 0:
		o.Kind = kindLatchWait
		a.end(o, waitBriefly(ctx, latch.Wait))
	case 1, 2:
		count, err := latch.Count(ctx)
		o.Kind, o.Read = kindCount, int64(count)
		a.end(o, err)
	case 3:
		o.Wrote = 1 + a.rand.Int64N(16)
		a.perform(o, func() error { return latch.CountDownOnce(ctx, strconv.FormatInt(o.Wrote, 10)) })
	default:
		a.perform(o, func() error { return latch.CountDown(ctx) })
	}
}

func (a *actor) useBarrier(ctx context.Context) {
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	name := nameIn(a.epoch(), barrierPrefix)
	gate := barrier.New(a.client, name)
	switch a.rand.IntN(6) {
	case 0:
		a.perform(a.begin(kindRemove, name), func() error { return gate.Remove(ctx) })
	case 1, 2:
		a.perform(a.begin(kindSet, name), func() error { return gate.Set(ctx) })
	default:
		o := a.begin(kindBarrierWait, name)
		a.end(o, waitBriefly(ctx, gate.Wait))
	}
}

func waitBriefly(ctx context.Context, wait func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, briefWait)
	defer cancel()
	return wait(ctx)
}

// beginRound gives up soon after the epoch ends, since the others move on.
func (a *actor) beginRound(ctx context.Context, k kind) (*op, context.Context, context.CancelFunc) {
	epoch := a.epoch()
	o := a.begin(k, nameIn(epoch, string(k)))
	o.Capacity = parties
	left := time.Duration(a.Start.add(time.Duration(epoch+1)*epochLength) - o.Call)
	ctx, cancel := context.WithTimeout(ctx, min(left+briefWait, a.upTo(4*a.TTL)))
	return o, ctx, cancel
}

func (a *actor) meet(ctx context.Context) {
	o, ctx, cancel := a.beginRound(ctx, kindDouble)
	defer cancel()
	a.perform(o, func() error {
		member, err := barrier.NewDouble(a.client, o.Name, parties).Enter(ctx)
		if err != nil {
			return err
		}
		o.Granted = now()
		time.Sleep(a.upTo(20 * time.Millisecond))
		o.Leaving = now()
		a.record(o)
		return member.Leave(ctx)
	})
}

func (a *actor) gather(ctx context.Context) {
	o, ctx, cancel := a.beginRound(ctx, kindGather)
	defer cancel()
	a.perform(o, func() (err error) {
		o.Members, err = barrier.Gather(ctx, a.client, o.Name, parties, o.ID)
		return err
	})
}

// removeRecords reads the last state of an epoch's records into the history,
// where a lost write will show, and deletes them.
func removeRecords(ctx context.Context, client *coord.Client, epoch int, j *journal) error {
	value := coord.NewValue[int64](client, nameIn(epoch, valuePrefix))
	guarded := mutex.NewGuarded[int64](client, nameIn(epoch, guardedPrefix))
	latch := countdown.New(client, nameIn(epoch, latchPrefix), latchCount(epoch))
	read := func(k kind, prefix string, load func(context.Context) (int64, error)) (err error) {
		o := op{Kind: k, Name: nameIn(epoch, prefix), Call: now(), Capacity: latchCount(epoch)}
		o.Read, err = load(ctx)
		o.finish(err)
		j.add(o)
		return err
	}
	return errors.Join(
		read(kindLoad, valuePrefix, value.Load),
		read(kindLoad, guardedPrefix, guarded.Load),
		read(kindCount, latchPrefix, func(ctx context.Context) (int64, error) {
			count, err := latch.Count(ctx)
			return int64(count), err
		}),
		value.Delete(ctx), guarded.Delete(ctx), latch.Delete(ctx), semaphore.New(client, resizedName, 1).Resize(ctx, 0),
		barrier.New(client, nameIn(epoch, barrierPrefix)).Remove(ctx), forgetRuns(ctx, client, epoch),
	)
}
