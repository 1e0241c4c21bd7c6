package conformance

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/interlock/interlock/barrier"
	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/test/testserver"
)

// A scramble is four clients whose requests and answers are late by random times, for
// rounds in which the first two go at random moments. It needs fake time, on which a party
// that has not returned after a while is known to be waiting.
type scramble struct {
	mu      sync.Mutex
	random  *rand.Rand
	clients []*coord.Client
}

func newScramble(e *env) *scramble {
	needsFakeTime(e)
	s := &scramble{random: rand.New(rand.NewPCG(16, 16))}
	late := func(send request) error {
		time.Sleep(s.upTo(time.Millisecond))
		defer time.Sleep(s.upTo(time.Millisecond))
		return send(e.ctx)
	}
	for range 4 {
		s.clients = append(s.clients, e.rigged(rig{list: late, enqueue: late, remove: late}))
	}
	return s
}

// upTo is often much less than limit, and now and then several times as much.
func (s *scramble) upTo(limit time.Duration) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Duration(s.random.Int64N(int64(limit)<<s.random.IntN(3)) >> s.random.IntN(3))
}

func survivorsAgreeAsItFills(e *env) {
	s, outcomes := newScramble(e), map[bool]int{}
	for round := range volume(3000) {
		ctx, cancel := context.WithTimeout(e.ctx, 200*time.Millisecond)
		waitedOn := make([]bool, len(s.clients))
		first := 2*time.Millisecond + s.upTo(4*time.Millisecond)
		e.together(len(s.clients), func(_ context.Context, i int) error {
			ctx := ctx
			if i < 2 {
				ctx = e.within(first + time.Duration(i)*s.upTo(4*time.Millisecond))
			}
			m, err := barrier.NewDouble(s.clients[i], e.named(round), len(s.clients)).Enter(ctx)
			if err == nil && i < 2 {
				_ = m.Leave(e.cancelled())
			} else if err == nil {
				err = m.Leave(ctx)
			}
			waitedOn[i] = !errors.Is(err, barrier.ErrBroken)
			return nil
		})
		cancel()
		e.that(waitedOn[2] == waitedOn[3], "in round %d one survivor failed and the other waited on", round)
		outcomes[waitedOn[2]]++
	}
	e.that(len(outcomes) == 2, "the rounds all went one way: %v", outcomes)
}

func survivorsAgreeAsItEnds(e *env) {
	s, outcomes := newScramble(e), map[bool]int{}
	for round := range volume(500) {
		e.name = e.memory + "/" + time.Duration(round).String()
		members, results := fill(e, s.clients...), make([]error, len(s.clients))
		e.together(len(members), func(ctx context.Context, i int) error {
			if i < 2 {
				ctx = e.within(time.Millisecond + s.upTo(4*time.Millisecond))
			}
			results[i] = members[i].Leave(ctx)
			return nil
		})
		e.that((results[2] == nil) == (results[3] == nil), "in round %d the survivors got %v", round, results[2:])
		outcomes[results[2] == nil]++
	}
	e.that(len(outcomes) == 2, "the rounds all went one way: %v", outcomes)
}

// noMarkLandsLate has a party give up while it posts that the round is over. If it went before
// that landed, one survivor could fail for want of the mark, and another succeed by it.
func noMarkLandsLate(e *env) {
	needsFakeTime(e)
	trap, posts := e.trap(5) // after its arrival, and alive, ready and done
	var removed atomic.Bool
	quitter := e.rigged(rig{enqueue: trap, remove: func(send request) error {
		removed.Store(true)
		return send(e.ctx)
	}})
	members := fill(e, quitter, e.client())
	ctx, giveUp := context.WithCancel(e.ctx)
	defer giveUp()
	quitting, staying := e.begin(func() error { return members[0].Leave(ctx) }), leave(e, members[1])
	over := receive(e, posts, "the last mark")
	giveUp()
	quitting.fails(e, context.Canceled)
	time.Sleep(moment)
	e.that(!removed.Load(), "the party went while its mark was under way")
	over.pass()
	staying.must(e)
	e.awaitEntries(e.name, 0)
}

// gatherACrowd must cost no client its session. At full size it has the most parties that a round can.
func gatherACrowd(e *env) {
	parties, clients := 100, e.clients(10)
	if testserver.All() {
		parties = 1024
	}
	parties = min(parties, cmp.Or(e.store.MaxParties, parties))
	witnesses := make([]*coord.Hold, len(clients))
	for i, c := range clients {
		witnesses[i] = e.lock(newMutex(c, e.named(i)))
	}
	rounds := make([][]int, parties)
	e.together(parties, func(ctx context.Context, i int) (err error) {
		rounds[i], err = barrier.Gather(ctx, clients[i%len(clients)], e.name, parties, i)
		return err
	})
	for i, round := range rounds {
		e.that(slices.Equal(round, rounds[0]) && slices.Contains(round, i), "party %d got %v", i, round)
	}
	for _, h := range witnesses {
		e.live(h)
	}
}
