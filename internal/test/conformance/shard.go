package conformance

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/shard"
)

func shardChecks() []check {
	return []check{
		{"Shard_FewestMoveAndTheRestGoOn", alone, fewestShardsMove},
		{"Shard_MovesOnlyOnceItHasStopped", quick, shardMovesOnceStopped},
		{"Shard_CutOffOwnerIsToldFirst", expiry, cutOffOwnerIsToldFirst},
		{"Shard_KilledMembersShardsMove", expiry | server, killedMembersShardsMove},
		{"Shard_StartsAgainIfItReturns", quick, shardStartsAgain},
		{"Shard_AnotherCountWaitsItsTurn", long, anotherCountWaits},
		{"Shard_BadInput", quick, badShards},
		{"Claim_GivesEachNumberOnce", long, claimGivesEachNumberOnce},
		{"Claim_NeedsFewRoundTrips", alone, claimNeedsFewRoundTrips},
	}
}

// A board is told of every run of a set's shards, and fails the check if two overlap.
type board struct {
	e *env
	n int

	mu     sync.Mutex
	runs   map[int]shardRun
	tokens map[int]int64
	starts int
}

type shardRun struct {
	member string
	ctx    context.Context
}

func newBoard(e *env, n int) *board {
	return &board{e: e, n: n, runs: map[int]shardRun{}, tokens: map[int]int64{}}
}

// join runs a member until the result is called, which waits for Run to return.
func (b *board) join(c *coord.Client, member string) (leave func()) {
	e := b.e
	ctx, cancel := context.WithCancel(e.ctx)
	run := e.begin(func() error {
		return shard.New(c, e.name, b.n).Run(ctx, func(ctx context.Context, i int) error {
			defer b.begin(i, shardRun{member, ctx})()
			<-ctx.Done()
			return nil
		})
	})
	return func() {
		e.Helper()
		cancel()
		run.fails(e, context.Canceled)
	}
}

func (b *board) begin(i int, run shardRun) (end func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if last, running := b.runs[i]; running && !errors.Is(context.Cause(last.ctx), coord.ErrLost) {
		b.e.Errorf("%s began shard %d while %s had it", run.member, i, last.member)
	}
	if token := coord.HoldFrom(run.ctx).Token(); token <= b.tokens[i] {
		b.e.Errorf("shard %d has token %d after %d", i, token, b.tokens[i])
	} else {
		b.tokens[i] = token
	}
	b.runs[i] = run
	b.starts++
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.runs[i] == run {
			delete(b.runs, i)
		}
	}
}

// settles waits until so many members share all shards evenly, and returns how many runs began since the last call.
func (b *board) settles(members int) (starts int) {
	b.e.Helper()
	b.e.eventually(b.e.lifetime()+2*patience, func() error {
		b.mu.Lock()
		defer b.mu.Unlock()
		counts, live := map[string]int{}, 0
		for _, run := range b.runs {
			if run.ctx.Err() == nil {
				counts[run.member]++
				live++
			}
		}
		shares := slices.Sorted(maps.Values(counts))
		if live < b.n || len(shares) != members || shares[members-1]-shares[0] > 1 {
			return fmt.Errorf("the members have %v", counts)
		}
		starts, b.starts = b.starts, 0
		return nil
	})
	return starts
}

func fewestShardsMove(e *env) {
	n, members := 40, 3
	if testserver.All() {
		n, members = 256, 10
	}
	b, clients := newBoard(e, n), e.clients(members)
	var leaves []func()
	for i, c := range clients {
		leaves = append(leaves, b.join(c, fmt.Sprint(i)))
	}
	b.settles(members)
	time.Sleep(moment + e.store.Poll) // the last notes are on their way
	b.settles(members)

	leave := b.join(e.client(coord.WithIdentity("new")), "new")
	equal(e, b.settles(members+1), n/(members+1))
	owners := got(shard.New(e.admin(), e.name, n).Owners(e.ctx)).must(e)
	b.mu.Lock()
	for i, owner := range owners {
		if owner == "" || (owner == "new") != (b.runs[i].member == "new") {
			e.Errorf("the owner of shard %d is given as %q, and is %s", i, owner, b.runs[i].member)
		}
	}
	b.mu.Unlock()
	leave()
	equal(e, b.settles(members), n/(members+1))
	for _, leave := range leaves {
		leave()
	}
	e.eventually(patience, func() error {
		for entry, err := range e.admin().List(e.ctx, e.name) {
			return errors.Join(err, fmt.Errorf("%s is left", entry.Name))
		}
		return nil
	})
}

// shardMovesOnceStopped has a member that leaves, and is slow to stop one of its two shards.
func shardMovesOnceStopped(e *env) {
	slow, started := newWork(e), make(chan int, 8)
	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	set := shard.New(e.client(), e.name, 2)
	leaving := e.begin(func() error {
		return set.Run(ctx, func(ctx context.Context, i int) error {
			if i == 0 {
				return slow.run(ctx)
			}
			<-ctx.Done()
			return nil
		})
	})
	stopping := slow.begins(e)
	cancel()
	e.ended(stopping, context.Canceled)

	set = shard.New(e.client(), e.name, 2)
	e.begin(func() error {
		return set.Run(e.ctx, func(ctx context.Context, i int) error {
			started <- i
			<-ctx.Done()
			return nil
		})
	})
	equal(e, receive(e, started, "the shard that has stopped"), 1)
	silent(e, started, "a shard moved before it had stopped")
	leaving.pending(e)
	slow.ends(e, nil)
	equal(e, receive(e, started, "the slow shard"), 0)
	leaving.fails(e, context.Canceled)
}

func cutOffOwnerIsToldFirst(e *env) {
	b := newBoard(e, 6)
	c, wire := e.faulty()
	b.join(c, "cut off")
	b.join(e.admin(), "steady")
	b.settles(2)
	wire.blackhole()
	b.settles(1)
	wire.heal()
	b.settles(2)
}

func killedMembersShardsMove(e *env) {
	b := newBoard(e, 2)
	child := e.launch(job{Role: "shards", Count: 2})
	child.expect(e, "owns")
	child.expect(e, "owns")
	b.join(e.admin(), "survivor")
	child.expect(e, "stopped")
	child.Kill()
	equal(e, b.settles(1), 2)
}

func shardStartsAgain(e *env) {
	reader := sdkmetric.NewManualReader()
	c, w := e.client(coord.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))), newWork(e)
	set := shard.New(c, e.name, 1)
	run := e.begin(func() error { return set.Run(e.ctx, func(ctx context.Context, _ int) error { return w.run(ctx) }) })
	last := w.begins(e)
	equal(e, shardMetrics(e, reader), map[string]int64{"interlock.shards.owned": 1, "interlock.shards.unowned": 0, "interlock.shard.moves": 1})
	for _, result := range []error{errWork, nil} {
		w.ends(e, result)
		next := w.begins(e)
		e.that(coord.HoldFrom(next).Token() > coord.HoldFrom(last).Token(), "the token did not rise")
		last = next
	}

	// A member that has lost its seat still counts its shards, as nobody may be running them.
	e.evict()
	e.ended(last, coord.ErrLost)
	survivor := e.client(coord.WithSessionTTL(calmTTL))
	blocker := e.begin(func() error {
		return shard.New(survivor, e.name, 2).Run(e.ctx, func(ctx context.Context, _ int) error { <-ctx.Done(); return nil })
	})
	e.awaitEntries(e.name, 1)
	w.ends(e, nil)
	e.awaitEntries(e.name, 2)
	equal(e, shardMetrics(e, reader), map[string]int64{"interlock.shards.owned": 0, "interlock.shards.unowned": 1, "interlock.shard.moves": 1})
	e.ok(c.Shutdown(e.within(patience)))
	run.fails(e, coord.ErrClosed)
	blocker.pending(e)
}

func shardMetrics(e *env, reader sdkmetric.Reader) map[string]int64 {
	var collected metricdata.ResourceMetrics
	e.ok(reader.Collect(e.ctx, &collected))
	values := map[string]int64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if sum, ok := m.Data.(metricdata.Sum[int64]); ok && strings.HasPrefix(m.Name, "interlock.shard") {
			values[m.Name] = sum.DataPoints[0].Value
		}
	}
	return values
}

// anotherCountWaits is a rolling deploy from 4 shards to 6, in which an old member restarts.
func anotherCountWaits(e *env) {
	var log logbook
	old, next := newBoard(e, 4), newBoard(e, 6)
	first, second := old.join(e.client(), "a"), old.join(e.client(), "b")
	old.settles(2)
	leave := next.join(e.client(log.option()), "c")
	log.await(e, "another number of shards", "shards=6")
	e.awaitEntries(e.name, 3)
	old.join(e.client(), "restarted")
	e.awaitEntries(e.name, 4)
	first()
	old.settles(1)
	time.Sleep(moment + e.store.Poll)
	next.mu.Lock()
	equal(e, next.starts, 0)
	next.mu.Unlock()

	second()
	equal(e, next.settles(1), 6)
	old.mu.Lock()
	equal(e, len(old.runs), 0)
	old.mu.Unlock()
	leave()
	old.settles(1)
}

func badShards(e *env) {
	c := e.client()
	for _, n := range []int{0, -1, 4097} {
		set := shard.New(c, e.name, n)
		_, _, err := shard.Claim(e.ctx, c, e.name, n)
		for _, err := range []error{err, set.Run(e.ctx, nil), got(set.Owners(e.ctx)).err} {
			e.is(err, coord.ErrInvalid)
			e.mentions(err, fmt.Sprint(n), "4096")
		}
	}
	e.is(shard.New(c, strings.Repeat("x", 1020), 1).Run(e.ctx, nil), coord.ErrInvalid)
	e.lock(newMutex(c, e.name+"/0"))
	e.is(shard.New(e.admin(), e.name, 1).Run(e.within(patience), nil), coord.ErrMismatch)
}

type claimed struct {
	number int
	hold   *coord.Hold
}

func claim(ctx context.Context, e *env, c *coord.Client, n int) (claimed, error) {
	number, h, err := shard.Claim(ctx, c, e.name, n)
	keep(e, h)
	return claimed{number, h}, err
}

// claimAll has so many callers claim at once, and checks that their numbers differ.
func claimAll(e *env, callers, n int) []claimed {
	clients, claims := e.clients(3), make([]claimed, callers)
	e.together(callers, func(ctx context.Context, i int) (err error) {
		claims[i], err = claim(ctx, e, clients[i%3], n)
		return err
	})
	slices.SortFunc(claims, func(a, b claimed) int { return a.number - b.number })
	for i, c := range claims {
		e.that(c.number >= 0 && c.number < n && (i == 0 || c.number > claims[i-1].number), "the number %d was given wrongly", c.number)
	}
	return claims
}

func claimGivesEachNumberOnce(e *env) {
	claims, c := claimAll(e, 8, 8), e.client()
	got(claim(e.within(moment), e, c, 8)).fails(e, context.DeadlineExceeded)
	waiter := start(e, func() (claimed, error) { return claim(e.ctx, e, c, 8) })
	waiter.blocked(e)
	e.release(claims[5].hold)
	next := waiter.must(e)
	e.that(next.number == 5 && next.hold.Token() > claims[5].hold.Token(), "got number %d with token %d", next.number, next.hold.Token())
	for _, entry := range e.inspect(e.name) {
		e.that(entry.Holding, "a claim is shown as waiting")
	}
}

func claimNeedsFewRoundTrips(e *env) {
	taken := e.store.places(volume(1000))
	claimAll(e, taken, taken+24)
	var requests atomic.Int32
	counted := func(send request) error { requests.Add(1); return send(e.ctx) }
	got(claim(e.ctx, e, e.rigged(rig{list: counted, enqueue: counted}), taken+24)).must(e)
	e.that(requests.Load() <= 3, "a claim took %d requests", requests.Load())
}
