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
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/faketime"
)

// The storms run the recipes on fake time, over a store that fails at random in
// the ways a driver may. Each run is named for its seed. The scheduler has a say
// too, so repeat a failure with -run 'TestStressMutex/seed=7$' -count=100.

var seeds = flag.Uint64("seeds", 16, "runs of each stress test; sixteen cover all traits")

const (
	stressTTL = 30 * time.Second
	// patience is ample for any wait, and too short for a safety check to rescue
	// a waiter that missed its turn.
	patience = 25 * time.Second
)

// A storm is one run. The low bits of its seed choose its traits.
type storm struct {
	follows  bool     // sessions are Followers
	pages    bool     // or else Pagers
	lingers  bool     // a write may arrive after its caller was told that it failed
	expires  bool     // callers end their own sessions now and then
	pooled   bool     // sessions are Pools of three connections, and Inventories
	promoted sync.Map // the IDs of permits, if sessions follow and are pooled, and so are Promoters
	clients  []*coord.Client
	calm     atomic.Bool // the faults have stopped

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
func stress(t *testing.T, test func(*testing.T, *storm)) { stressAmong(t, 3, test) }

func stressAmong(t *testing.T, clients int, test func(*testing.T, *storm)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			faketime.Test(t, func(t *testing.T) {
				s := &storm{
					follows: seed&1 != 0, lingers: seed&2 != 0, expires: seed&4 != 0, pooled: seed&8 != 0,
					pages: seed&1 == 0 && seed&6 != 2, random: rand.New(rand.NewPCG(seed, 0)),
				}
				url := "mem://" + driver.Label{}.NewID()
				for range clients {
					store, err := driver.Open(url)
					expect.OK(t, err)
					c, err := engine.Open(t.Context(), flakyStore{store, s}, coord.WithSessionTTL(stressTTL))
					expect.OK(t, err)
					defer c.Sessions().Close()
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
	for i := range max(7, len(s.clients)) {
		callers.Go(func() {
			for range 8 {
				u := turn{storm: s, t: t, c: s.clients[i%len(s.clients)], hasty: s.oneIn(4)}
				if s.oneIn(6) {
					time.Sleep(s.upTo(600)) // so that idle watches end
				}
				if s.expires && s.oneIn(30) {
					(*engine.Client)(u.c).Sessions().Expire()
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
