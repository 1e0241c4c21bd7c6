package engine_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/interlock/interlock/barrier"
	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/multilock"
	"github.com/interlock/interlock/mutex"
	"github.com/interlock/interlock/rwmutex"
	"github.com/interlock/interlock/semaphore"
)

// These tests run the recipes on fake time, over a store that fails at random in
// the ways a driver may. Each run is named for its seed. The scheduler has a say
// too, so repeat a failure with -run 'TestStressMutex/seed=7$' -count=100.

var seeds = flag.Uint64("seeds", 8, "runs of each stress test; eight cover all traits")

const (
	stressTTL = 30 * time.Second
	// patience is ample for any wait, and too short for a safety check to rescue
	// a waiter that missed its turn.
	patience = 25 * time.Second
)

// A storm is one run. The low bits of its seed choose its traits.
type storm struct {
	follows bool // sessions are Followers
	lingers bool // a write may arrive after its caller was told that it failed
	expires bool // callers end their own sessions now and then
	clients []*coord.Client
	calm    atomic.Bool // the faults have stopped

	mu     sync.Mutex
	random *rand.Rand
}

func (s *storm) below(n int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.random.IntN(n)
}

func (s *storm) oneIn(n int) bool { return s.below(n) == 0 }

func (s *storm) upTo(millis int) time.Duration {
	return time.Duration(s.below(millis*1000)) * time.Microsecond
}

// stress runs test once for each seed, and checks that it leaves no entry.
func stress(t *testing.T, test func(*testing.T, *storm)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &storm{follows: seed&1 != 0, lingers: seed&2 != 0, expires: seed&4 != 0, random: rand.New(rand.NewPCG(seed, 0))}
				url := "mem://" + driver.Label{}.NewID()
				for range 3 {
					store, err := driver.Open(url)
					must(t, err)
					c, err := engine.Open(t.Context(), flakyStore{store, s}, coord.WithSessionTTL(stressTTL))
					must(t, err)
					defer c.Close()
					s.clients = append(s.clients, (*coord.Client)(c))
				}
				test(t, s)

				s.calm.Store(true)
				time.Sleep(patience)
				if names, err := (*engine.Client)(s.clients[0]).Names(t.Context(), ""); err != nil || len(names) > 0 {
					t.Errorf("left behind: %q, %v", names, err)
				}
			})
		})
	}
}

// A turn is one caller's go at a recipe.
type turn struct {
	*storm
	t     *testing.T
	c     *coord.Client
	ctx   context.Context
	hasty bool // ctx may well end first
}

// contend has several callers on each client take turns.
func (s *storm) contend(t *testing.T, take func(turn)) {
	var callers sync.WaitGroup
	for i := range 7 {
		callers.Go(func() {
			for range 8 {
				u := turn{storm: s, t: t, c: s.clients[i%len(s.clients)], hasty: s.oneIn(4)}
				if s.oneIn(6) {
					time.Sleep(s.upTo(600)) // so that idle watches end
				}
				if s.expires && s.oneIn(30) {
					(*engine.Client)(u.c).Expire()
				}
				limit := patience
				if u.hasty {
					limit = s.upTo(60)
				}
				var cancel context.CancelFunc
				u.ctx, cancel = context.WithTimeout(t.Context(), limit)
				take(u)
				cancel()
			}
		})
	}
	callers.Wait()
}

// check accepts only the errors that the turn has earned, and the given ones.
func (u turn) check(call string, err error, allowed ...error) {
	if u.hasty {
		allowed = append(allowed, context.DeadlineExceeded)
	}
	if err != nil && !slices.ContainsFunc(allowed, func(target error) bool { return errors.Is(err, target) }) {
		u.t.Errorf("%s: %v", call, err)
	}
}

// loss is the error that a hold may end with, or nil.
func (s *storm) loss() error {
	if s.expires {
		return coord.ErrLost
	}
	return nil
}

// acquire returns nil if it gave up for a good reason.
func (u turn) acquire(l coord.Locker) *coord.Hold {
	if u.oneIn(6) {
		h, err := l.TryLock(u.ctx)
		u.check("TryLock", err, coord.ErrLocked)
		return h
	}
	h, err := l.Lock(u.ctx)
	u.check("Lock", err)
	return h
}

// finish works for a while, at times long enough to be watched, and releases h.
func (u turn) finish(h *coord.Hold) {
	if time.Sleep(u.upTo(10)); u.oneIn(8) {
		time.Sleep(u.upTo(300))
	}
	if err := h.Release(); err != nil && !errors.Is(err, u.loss()) {
		u.t.Errorf("Release: %v", err)
	}
}

// A room is what a lock guards.
type room struct {
	size int

	mu      sync.Mutex
	weights map[*coord.Hold]int
	token   int64
}

func newRoom(size int) *room { return &room{size: size, weights: map[*coord.Hold]int{}} }

// enter checks that the live holds fit and, unless token is 0, that it has not gone back.
func (r *room) enter(t *testing.T, h *coord.Hold, weight int, token int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if h.Err() != nil {
		return
	}
	r.weights[h] = weight
	inside := 0
	for other, w := range r.weights {
		if other.Err() == nil {
			inside += w
		}
	}
	if inside > r.size {
		t.Errorf("a weight of %d is inside, and %d fits", inside, r.size)
	}
	if token != 0 && token < r.token {
		t.Errorf("token %d follows %d", token, r.token)
	}
	r.token = max(r.token, token)
}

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
		must(t, err)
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
