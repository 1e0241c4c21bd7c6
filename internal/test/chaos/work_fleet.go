package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/cron"
	"github.com/interlock/interlock/group"
	"github.com/interlock/interlock/once"
	"github.com/interlock/interlock/shard"
)

const (
	shardCount, claimCount = 6, 3
	oncePrefix, cronPrefix = "once", "cron"
	cronSchedule           = "@every 500ms"
	cronPeriod             = 500 * time.Millisecond
)

// under returns the tenure of the hold that a callback's ctx carries, as an exclusive one on name.
func (a *actor) under(ctx context.Context, k kind, name string) *tenure {
	hold := coord.HoldFrom(ctx)
	o := a.beginHold(lock{kind: k, name: name, weight: 1, capacity: 1})
	o.Token = hold.Token()
	return a.granted(hold, o)
}

// ownShards is a member for a while. Its shards stay until they are told to stop.
func (a *actor) ownShards(ctx context.Context) {
	const name = "shards"
	ctx, cancel := context.WithTimeout(ctx, a.upTo(4*a.TTL))
	defer cancel()
	o := a.begin(kindMember, name)
	err := shard.New(a.client, name, shardCount).Run(ctx, func(ctx context.Context, i int) error {
		t := a.under(ctx, kindShard, fmt.Sprint(name, "/", i))
		for t.look() && sleep(ctx, 50*time.Millisecond) {
			a.record(t.ops[0])
		}
		t.verify()
		a.end(t.ops[0], nil)
		return nil
	})
	a.end(o, err)
}

func (a *actor) claimNumber(ctx context.Context) {
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	o := a.beginHold(lock{kind: kindShard, name: "claim", weight: 1, capacity: 1})
	number, hold, err := shard.Claim(ctx, a.client, o.Name, claimCount)
	if err != nil {
		a.end(o, err)
		return
	}
	o.Name, o.Token = fmt.Sprint(o.Name, " ", number), hold.Token()
	t := a.granted(hold, o)
	t.cling(ctx)
	t.release()
}

// joinGroup expects to find itself among the members, for as long as it has not been told of a loss.
func (a *actor) joinGroup(ctx context.Context) {
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	o := a.begin(kindMember, "group")
	g := group.New[int64](a.client, o.Name)
	hold, err := g.Join(ctx, o.ID)
	if err == nil {
		var members []group.Member[int64]
		members, err = g.Members(ctx)
		listed := slices.ContainsFunc(members, func(m group.Member[int64]) bool { return m.Value == o.ID })
		if released := hold.Release(); err == nil && released == nil && !listed {
			err = fmt.Errorf("a live member is not among %+v", members)
		}
	}
	a.end(o, err)
}

// runBriefly is a callback for call, and records its run.
func (a *actor) runBriefly(ctx context.Context, call *op) {
	t := a.under(ctx, kindRun, call.Name)
	t.ops[0].Read, t.ops[0].Wrote = call.ID, call.Wrote
	a.record(t.ops[0])
	time.Sleep(a.upTo(40 * time.Millisecond)) // where a pause makes the result stale
	t.work()
	a.end(t.ops[0], nil)
}

type sharer func(context.Context, *coord.Client, string, func(context.Context) (int64, error), ...once.Option) (int64, error)

func (a *actor) share(ctx context.Context, do sharer, o *op) {
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	a.perform(o, func() (err error) {
		o.Read, err = do(ctx, a.client, o.Name, func(ctx context.Context) (int64, error) {
			if a.runBriefly(ctx, o); a.oneIn(5) {
				return 0, errAbandoned
			}
			return o.ID, nil
		})
		return err
	})
}

func (a *actor) fly(ctx context.Context) {
	a.share(ctx, once.Flight[int64], a.begin(kindFlight, "flight"))
}

func (a *actor) doOnce(ctx context.Context) {
	a.share(ctx, once.Do[int64], a.begin(kindOnce, nameIn(a.epoch(), oncePrefix)))
}

func (a *actor) runSlot(ctx context.Context) {
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	o, slot := a.begin(kindSlot, nameIn(a.epoch(), cronPrefix)), time.Now().Truncate(cronPeriod)
	o.Wrote = slot.UnixMilli()
	a.perform(o, func() error {
		ran, err := cron.New(a.client, o.Name, cronSchedule).Do(ctx, slot, func(ctx context.Context) error {
			a.runBriefly(ctx, o)
			return nil
		})
		if ran {
			o.Read = o.ID
		}
		return err
	})
}

func forgetRuns(ctx context.Context, client *coord.Client, epoch int) error {
	return errors.Join(once.Forget(ctx, client, nameIn(epoch, oncePrefix)), cron.New(client, nameIn(epoch, cronPrefix), cronSchedule).Forget(ctx))
}
