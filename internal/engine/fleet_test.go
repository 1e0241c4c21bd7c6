package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/cron"
	"github.com/interlock/interlock/group"
	"github.com/interlock/interlock/once"
	"github.com/interlock/interlock/shard"
)

// These storms are of the recipes that share work.

func TestStressShards(t *testing.T) {
	stress(t, func(t *testing.T, s *storm) {
		// Sets of two sizes take turns, so a key is safe only if no shard of one runs beside any of the other.
		var mu sync.Mutex
		running, tokens := map[*coord.Hold][2]int{}, map[int]int64{}
		var runs atomic.Int64
		s.contend(t, func(u turn) {
			n := 3 + s.below(8)/7
			ctx, cancel := context.WithTimeout(u.ctx, s.upTo(400))
			defer cancel()
			err := shard.New(u.c, "x", n).Run(ctx, func(ctx context.Context, i int) error {
				h := coord.HoldFrom(ctx)
				mu.Lock()
				for other, run := range running {
					if other.Err() == nil && (run[0] != n || run[1] == i || h.Token() <= tokens[i]) && h.Err() == nil {
						t.Errorf("shard %d of %d with token %d runs beside %v, and after %d", i, n, h.Token(), run, tokens[i])
					}
				}
				running[h], tokens[i] = [2]int{n, i}, max(tokens[i], h.Token())
				mu.Unlock()
				runs.Add(1)
				<-ctx.Done()
				time.Sleep(s.upTo(20))
				return nil
			})
			u.check("Run", err, context.DeadlineExceeded)
		})
		if runs.Load() == 0 {
			t.Error("no shard ran")
		}
	})
}

func TestStressClaim(t *testing.T) {
	stress(t, func(t *testing.T, s *storm) {
		rooms := []*room{newRoom(1), newRoom(1), newRoom(1)}
		s.contend(t, func(u turn) {
			number, h, err := shard.Claim(u.ctx, u.c, "x", len(rooms))
			if u.check("Claim", err); err == nil {
				rooms[number].enter(t, h, 1, h.Token())
				u.finish(h)
			}
		})
	})
}

func TestStressGroup(t *testing.T) {
	stress(t, func(t *testing.T, s *storm) {
		var joined atomic.Int64
		s.contend(t, func(u turn) {
			g, self := group.New[int64](u.c, "x"), joined.Add(1)
			h, err := g.Join(u.ctx, self)
			if u.check("Join", err); err != nil {
				return
			}
			defer u.finish(h)
			members, err := g.Members(u.ctx)
			u.check("Members", err)
			listed := slices.ContainsFunc(members, func(m group.Member[int64]) bool { return m.Value == self && m.Token == h.Token() })
			if err == nil && h.Err() == nil && !listed {
				t.Errorf("%d is not among %+v", self, members)
			}
		})
	})
}

var errRunFailed = errors.New("the run failed")

// runIn is a callback that fails now and then, and must be alone in r.
func (u turn) runIn(ctx context.Context, r *room) error {
	h := coord.HoldFrom(ctx)
	r.enter(u.t, h, 1, h.Token())
	if time.Sleep(u.upTo(30)); u.oneIn(4) {
		return errRunFailed
	}
	return nil
}

func TestStressFlight(t *testing.T) {
	stress(t, func(t *testing.T, s *storm) {
		r := newRoom(1)
		var calls atomic.Int64
		var returned, lost sync.Map // by the number of the call
		s.contend(t, func(u turn) {
			me, called := calls.Add(1), time.Now()
			runner, err := once.Flight(u.ctx, u.c, "x", func(ctx context.Context) (int64, error) {
				err := u.runIn(ctx, r)
				if err != nil || coord.HoldFrom(ctx).Err() != nil {
					lost.Store(me, true)
				}
				return me, err
			})
			returned.Store(me, time.Now())
			u.check("Flight", err, errRunFailed, s.loss())
			_, stale := lost.Load(runner)
			if at, over := returned.Load(runner); err == nil && (stale || over && at.(time.Time).Before(called)) {
				t.Errorf("call %d got the result of %d, which had failed (%v) or was over", me, runner, stale)
			}
		})
	})
}

func TestStressOnce(t *testing.T) {
	stress(t, func(t *testing.T, s *storm) {
		rooms := []*room{newRoom(1), newRoom(1), newRoom(1), newRoom(1), newRoom(1), newRoom(1)}
		var calls atomic.Int64
		var results sync.Map
		s.contend(t, func(u turn) {
			me := calls.Add(1)
			i := int(me) / 10
			result, err := once.Do(u.ctx, u.c, fmt.Sprint(i), func(ctx context.Context) (int64, error) { return me, u.runIn(ctx, rooms[i]) })
			if u.check("Do", err, errRunFailed, coord.ErrUnknown, s.loss()); err != nil {
				return
			}
			if first, _ := results.LoadOrStore(i, result); first != result {
				t.Errorf("one name has the results %d and %d", first, result)
			}
		})
	})
}

func TestStressCron(t *testing.T) {
	stress(t, func(t *testing.T, s *storm) {
		r := newRoom(1)
		var finished sync.Map
		s.contend(t, func(u turn) {
			slot := time.Unix(1e9+int64(s.below(20)), 0)
			ran, err := cron.New(u.c, "x", "@every 1s").Do(u.ctx, slot, func(ctx context.Context) error {
				if _, again := finished.Load(slot); again {
					t.Errorf("%v ran after it was finished", slot)
				}
				return u.runIn(ctx, r)
			})
			u.check("Do", err, errRunFailed, coord.ErrUnknown, s.loss())
			if ran && (err == nil || err == errRunFailed) { //nolint:errorlint // and no other cause beside it
				if _, twice := finished.LoadOrStore(slot, true); twice {
					t.Errorf("%v was finished twice", slot)
				}
			}
		})
	})
}
