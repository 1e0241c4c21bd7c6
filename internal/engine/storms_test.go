package engine_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/interlock/interlock/barrier"
	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/countdown"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/leader"
	"github.com/interlock/interlock/multilock"
	"github.com/interlock/interlock/mutex"
	"github.com/interlock/interlock/rwmutex"
	"github.com/interlock/interlock/semaphore"
)

func TestStressMutex(t *testing.T) {
	stress(t, func(t *testing.T, s *storm) {
		r := newRoom(1)
		s.contend(t, func(u turn) {
			if h := u.acquire(mutex.New(u.c, "x", mutex.Cohort(1+s.below(3)))); h != nil {
				r.enter(t, h, 1, h.Token())
				u.finish(h)
			}
		})
	})
}

func TestStressRWMutex(t *testing.T) {
	stress(t, func(t *testing.T, s *storm) {
		r := newRoom(100)
		s.contend(t, func(u turn) {
			var reader *coord.Hold
			if m := rwmutex.New(u.c, "x"); s.oneIn(2) {
				reader = u.acquire(m.Reader())
			} else if writer := u.acquire(m); writer != nil {
				r.enter(t, writer, r.size, writer.Token())
				var err error
				if s.oneIn(2) {
					reader, err = m.RLock(writer.Context())
				}
				u.check("downgrade", err, s.loss())
				u.finish(writer)
			}
			if reader != nil {
				r.enter(t, reader, 1, 0)
				u.finish(reader)
			}
		})
	})
}

func TestStressSemaphore(t *testing.T) {
	stress(t, func(t *testing.T, s *storm) {
		r := newRoom(4)
		s.contend(t, func(u turn) {
			n := 1 + s.below(3)
			if h := u.acquire(semaphore.New(u.c, "x", r.size).Permits(n)); h != nil {
				r.enter(t, h, n, 0)
				u.finish(h)
			}
		})
	})
}

func TestStressMultiLock(t *testing.T) {
	stress(t, func(t *testing.T, s *storm) {
		names, rooms := []string{"a", "b"}, []*room{newRoom(1), newRoom(1)}
		s.contend(t, func(u turn) {
			first := s.below(2)
			chosen := []int{first, 1 - first}[:1+s.below(2)]
			var members []coord.Locker
			for _, i := range chosen {
				members = append(members, mutex.New(u.c, names[i]))
			}
			if h := u.acquire(multilock.New(members...)); h != nil {
				for n, i := range chosen {
					rooms[i].enter(t, h, 1, h.TokenOf(members[n]))
				}
				u.finish(h)
			}
		})
	})
}

// stressCounter checks that nil means applied once, ErrUnknown at most once, and
// any other error not at all.
func stressCounter(t *testing.T, increment func(turn) error, load func(context.Context, *coord.Client) (int64, error)) {
	stress(t, func(t *testing.T, s *storm) {
		var applied, unknown atomic.Int64
		s.contend(t, func(u turn) {
			err := increment(u)
			u.check("Update", err, coord.ErrUnknown, s.loss())
			if err == nil {
				applied.Add(1)
			} else if errors.Is(err, coord.ErrUnknown) {
				unknown.Add(1)
			}
		})
		time.Sleep(time.Second) // for stranded writes
		n, err := load(t.Context(), s.clients[0])
		expect.OK(t, err)
		if sure := applied.Load(); sure == 0 || n < sure || n > sure+unknown.Load() {
			t.Errorf("the count is %d after %d applied and %d unknown increments", n, sure, unknown.Load())
		}
	})
}

func TestStressGuarded(t *testing.T) {
	stressCounter(t, func(u turn) error {
		g := mutex.NewGuarded[int64](u.c, "x", mutex.Cohort(1+u.below(3)))
		return g.Update(u.ctx, func(_ context.Context, n *int64) error { *n++; return nil })
	}, func(ctx context.Context, c *coord.Client) (int64, error) {
		return mutex.NewGuarded[int64](c, "x").Load(ctx)
	})
}

func TestStressValue(t *testing.T) {
	stressCounter(t, func(u turn) error {
		_, err := coord.NewValue[int64](u.c, "x").Update(u.ctx, func(n int64) (int64, error) { return n + 1, nil })
		return err
	}, func(ctx context.Context, c *coord.Client) (int64, error) {
		return coord.NewValue[int64](c, "x").Load(ctx)
	})
}

func TestStressGather(t *testing.T) {
	stress(t, func(t *testing.T, s *storm) {
		var parties sync.WaitGroup
		for _, c := range s.clients {
			parties.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				for round := range 4 {
					got, err := barrier.Gather(ctx, c, "x", len(s.clients), round)
					if err != nil || !slices.Equal(got, slices.Repeat([]int{round}, len(s.clients))) {
						t.Errorf("round %d gathered %v, %v", round, got, err)
						return
					}
				}
			})
		}
		parties.Wait()
	})
}

func TestStressDoubleBarrier(t *testing.T) {
	stress(t, func(t *testing.T, s *storm) {
		var parties sync.WaitGroup
		var entered, leaving atomic.Int64
		for _, c := range s.clients {
			parties.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				for round := int64(1); round <= 3; round++ {
					due := round * int64(len(s.clients))
					entered.Add(1)
					member, err := barrier.NewDouble(c, "x", len(s.clients)).Enter(ctx)
					if err != nil || entered.Load() < due {
						t.Errorf("round %d began after %d arrivals: %v", round, entered.Load(), err)
						return
					}
					time.Sleep(s.upTo(50))
					leaving.Add(1)
					if err := member.Leave(ctx); err != nil || leaving.Load() < due {
						t.Errorf("round %d ended after %d departures: %v", round, leaving.Load(), err)
						return
					}
				}
			})
		}
		parties.Wait()
	})
}

func TestStressLatch(t *testing.T) {
	const count = 1000
	stressCounter(t, func(u turn) error { return countdown.New(u.c, "x", count).CountDown(u.ctx) },
		func(ctx context.Context, c *coord.Client) (int64, error) {
			left, err := countdown.New(c, "x", count).Count(ctx)
			return int64(count - left), err
		})
}

func TestStressLeader(t *testing.T) {
	stress(t, func(t *testing.T, s *storm) {
		r := newRoom(1)
		s.contend(t, func(u turn) {
			h, err := leader.New[int](u.c, "x").Campaign(u.ctx, 1)
			if u.check("Campaign", err); err == nil {
				r.enter(t, h, 1, h.Token())
				u.finish(h)
			}
		})
	})
}

func TestStressMajority(t *testing.T) {
	stress(t, func(t *testing.T, s *storm) {
		r := newRoom(1)
		s.contend(t, func(u turn) {
			if !s.oneIn(3) { // contenders are not served in order, so only a few can all be sure of a turn
				return
			}
			if h := u.acquire(multilock.Majority(mutex.New(u.c, "a"), mutex.New(u.c, "b"), mutex.New(u.c, "c"))); h != nil {
				r.enter(t, h, 1, 0)
				u.finish(h)
			}
		})
	})
}

// No fault here lasts the two seconds that a holder has to answer, so each is told first.
func TestStressBreakAndRequestRelease(t *testing.T) {
	stress(t, func(t *testing.T, s *storm) {
		r := newRoom(1)
		s.contend(t, func(u turn) {
			switch s.below(6) {
			case 0:
				u.check("Break", u.c.Break(u.ctx, "x"))
			case 1:
				u.check("RequestRelease", u.c.RequestRelease(u.ctx, "x"))
			default:
				if h := u.acquire(mutex.New(u.c, "x", mutex.Cohort(1+s.below(3)))); h != nil {
					r.enter(t, h, 1, h.Token())
					select {
					case <-h.Context().Done():
					case <-h.ReleaseRequested():
					case <-time.After(s.upTo(400)):
					}
					u.check("Release", h.Release(), coord.ErrLost)
				}
			}
		})
	})
}

func TestStressResize(t *testing.T) {
	stress(t, func(t *testing.T, s *storm) {
		r := newRoom(4)
		s.contend(t, func(u turn) {
			permits := semaphore.New(u.c, "x", 3)
			if s.oneIn(5) {
				u.check("Resize", permits.Resize(u.ctx, []int{0, 2, r.size}[s.below(3)]), coord.ErrUnknown)
				return
			}
			n := 1 + s.below(2)
			if h := u.acquire(permits.Permits(n)); h != nil {
				r.enter(t, h, n, 0)
				u.finish(h)
			}
		})
	})
}

// Each client takes its own lock and then the next one's.
func TestStressDeadlock(t *testing.T) {
	stress(t, func(t *testing.T, s *storm) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		names := []string{"a", "b", "c"}
		var holding, done sync.WaitGroup
		var victims atomic.Int64
		holding.Add(len(s.clients))
		for i, c := range s.clients {
			done.Go(func() {
				err := mutex.New(c, names[i]).Do(ctx, func(ctx context.Context) error {
					holding.Done()
					holding.Wait()
					return mutex.New(c, names[(i+1)%len(names)]).Do(ctx, func(context.Context) error { return nil })
				})
				if errors.Is(err, coord.ErrDeadlock) {
					victims.Add(1)
				} else if err != nil {
					t.Error(err)
				}
			})
		}
		if done.Wait(); victims.Load() != 1 {
			t.Errorf("%d waiters gave way", victims.Load())
		}
	})
}

// So many clients make a queue longer than a page.
func TestStressLongQueue(t *testing.T) {
	stressAmong(t, 32, func(t *testing.T, s *storm) {
		if !s.pages {
			return
		}
		r := newRoom(1 + s.below(2))
		s.contend(t, func(u turn) {
			var l coord.Locker = mutex.New(u.c, "x")
			if r.size > 1 {
				l = semaphore.New(u.c, "x", r.size).Permits(1)
			}
			if h := u.acquire(l); h != nil {
				r.enter(t, h, 1, 0)
				u.finish(h)
			}
		})
	})
}
