package conformance

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/interlock/interlock/barrier"
	"github.com/interlock/interlock/coord"
)

func barrierChecks() []check {
	return []check{
		{"Barrier_OutlastsItsSetter", quick, barrierOutlastsSetter},
		{"Barrier_QuickRemoveAndSetIsSeen", long, quickRemoveAndSet},
		{"Double_LeaveWaitsForAll", quick, leaveWaitsForAll},
		{"Double_AdmitsExactlyItsParties", quick, admitsExactlyParties},
		{"Double_QuitterDoesNotCount", quick, quitterDoesNotCount},
		{"Double_EndedLeaveBreaksTheRound", quick, endedLeaveBreaksRound},
		{"Double_ClosedMembersBreakTheRound", quick, closedMembersBreakRound},
		{"Double_KilledPartyNeverHangs", expiry | server, killedPartyNeverHangs},
		{"Double_CutOffMemberIsTold", expiry, cutOffMemberIsTold},
		{"Double_RoundsNeverMix", alone, roundsNeverMix},
		{"Double_BadParties", quick, badParties},
		{"Double_SurvivorsAgreeAsItFills", quick, survivorsAgreeAsItFills},
		{"Double_SurvivorsAgreeOnASlowLeave", quick, survivorsAgreeOnASlowLeave},
		{"Double_SurvivorsAgreeAsItEnds", quick, survivorsAgreeAsItEnds},
		{"Double_NoMarkLandsAfterItsPartyHasGone", quick, noMarkLandsLate},
		{"Gather_ACrowdFinishes", alone, gatherACrowd},
		{"Gather_GivesAllOneSlice", alone, gatherGivesOneSlice},
		{"Gather_SurplusFormsTheNextRound", alone, gatherSurplus},
	}
}

func barrierOutlastsSetter(e *env) {
	setter := e.client()
	b := barrier.New(e.client(), e.name)
	wait := func() error { return b.Wait(e.ctx) }
	e.begin(wait).must(e)
	e.ok(b.Remove(e.ctx))
	for range 2 {
		e.ok(barrier.New(setter, e.name).Set(e.ctx))
	}
	e.ok(setter.Close())
	waiters := []*task{e.begin(wait), e.begin(wait)}
	waiters[0].blocked(e)
	e.ok(b.Set(e.ctx))
	waiters[1].blocked(e)
	e.ok(barrier.New(e.admin(), e.name).Remove(e.ctx))
	for _, waiter := range waiters {
		waiter.must(e)
	}
}

// quickRemoveAndSet hides the gap from the waiter altogether.
func quickRemoveAndSet(e *env) {
	b := barrier.New(e.client(), e.name)
	e.ok(b.Set(e.ctx))
	t := newTracer()
	c, wire := e.faulty(t.option())
	for _, fault := range []func(*link){(*link).blackhole, (*link).cut} {
		waiter := e.begin(func() error { return barrier.New(c, e.name).Wait(e.ctx) })
		t.awaitBlocked(e, 1)
		waiter.pending(e)
		fault(wire)
		e.ok(errors.Join(b.Remove(e.ctx), b.Set(e.ctx)))
		wire.heal()
		waiter.must(e)
	}
}

func enter(ctx context.Context, e *env, c *coord.Client, parties int) *call[*barrier.Member] {
	return start(e, func() (*barrier.Member, error) { return barrier.NewDouble(c, e.name, parties).Enter(ctx) })
}

// fill makes a round of one party for each client.
func fill(e *env, clients ...*coord.Client) (members []*barrier.Member) {
	e.Helper()
	var entering []*call[*barrier.Member]
	for _, c := range clients {
		entering = append(entering, enter(e.ctx, e, c, len(clients)))
	}
	for _, party := range entering {
		members = append(members, party.must(e))
	}
	return members
}

func leave(e *env, m *barrier.Member) *task { return e.begin(func() error { return m.Leave(e.ctx) }) }

func leaveAll(e *env, members ...*barrier.Member) {
	e.Helper()
	ctx := e.within(patience)
	e.together(len(members), func(_ context.Context, i int) error { return members[i].Leave(ctx) })
}

func gather(e *env, c *coord.Client, parties int, mine string) *call[[]string] {
	return start(e, func() ([]string, error) { return barrier.Gather(e.ctx, c, e.name, parties, mine) })
}

func leaveWaitsForAll(e *env) {
	a, b := e.client(), e.client()
	members := fill(e, a, a, b)
	first, second := leave(e, members[0]), leave(e, members[2])
	first.blocked(e)
	second.pending(e)
	e.ok(members[1].Context().Err())
	leaveAll(e, members[1])
	first.must(e)
	second.must(e)
	e.awaitEntries(e.name, 0)
	leaveAll(e, fill(e, a)...)
}

// survivorsAgreeOnASlowLeave has a party give up while its mark is on the way, and nobody's entries go quickly.
func survivorsAgreeOnASlowLeave(e *env) {
	var leaving atomic.Bool
	delay, marks := e.trap(1)
	resume := make(chan struct{})
	stall := e.while(&leaving, func(send request) error { <-resume; return send(e.ctx) })
	goOn := sync.OnceFunc(func() { close(resume) })
	defer goOn()
	members := fill(e, e.rigged(rig{remove: stall}), e.client(), e.rigged(rig{enqueue: e.while(&leaving, delay)}))
	first := leave(e, members[0])
	first.blocked(e)
	leaving.Store(true)
	ctx, giveUp := context.WithCancel(e.ctx)
	impatient := e.begin(func() error { return members[2].Leave(ctx) })
	mark := receive(e, marks, "the mark")
	giveUp()
	impatient.fails(e, barrier.ErrBroken)
	time.Sleep(moment)
	e.ok(members[0].Context().Err()) // if it failed now, the next could still see all done
	mark.pass()
	second := leave(e, members[1])
	goOn()
	a, b := first.within(e, patience).err, second.within(e, patience).err
	e.that((a == nil) == (b == nil), "the survivors got %v and %v", a, b)
}

func admitsExactlyParties(e *env) {
	a, b := e.client(), e.client()
	members := fill(e, a, b)
	surplus := enter(e.ctx, e, b, 2)
	surplus.blocked(e)
	leaveAll(e, members...)
	surplus.blocked(e)
	leaveAll(e, enter(e.ctx, e, a, 2).must(e), surplus.must(e))
}

func quitterDoesNotCount(e *env) {
	a, b := e.client(), e.client()
	first := enter(e.ctx, e, a, 3)
	enter(e.within(2*moment), e, b, 3).fails(e, context.DeadlineExceeded)
	e.awaitEntries(e.name, 1)
	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	second := enter(ctx, e, b, 3)
	second.blocked(e)
	first.pending(e)
	members := []*barrier.Member{enter(e.ctx, e, b, 3).must(e), first.must(e), second.must(e)}
	cancel() // it bounded only the wait
	silent(e, members[2].Context().Done(), "a member's context ended with that of Enter")
	leaveAll(e, members...)
}

func broken(e *env, members ...*barrier.Member) {
	e.Helper()
	for _, m := range members {
		receiveWithin(e, e.lifetime()+time.Second, m.Context().Done(), "the round to break")
		e.is(context.Cause(m.Context()), barrier.ErrBroken)
		leave(e, m).fails(e, barrier.ErrBroken)
	}
}

func endedLeaveBreaksRound(e *env) {
	clients := e.clients(3)
	members := fill(e, clients...)
	patient := leave(e, members[0])
	e.is(members[1].Leave(e.within(2*moment)), context.DeadlineExceeded)
	patient.fails(e, barrier.ErrBroken)
	broken(e, members[2])
	e.awaitEntries(e.name, 0)
	leaveAll(e, fill(e, clients...)...)
}

// closedMembersBreakRound has two parties vanish the moment that they are in,
// while the third, on a slow link, has yet to hear that the round has filled.
func closedMembersBreakRound(e *env) {
	c, wire := e.faulty()
	slow := enter(e.ctx, e, c, 3)
	e.awaitEntries(e.name, 1)
	wire.delay(100*time.Millisecond, 0)
	vanishing := e.clients(2)
	e.together(2, func(ctx context.Context, i int) error {
		_, err := barrier.NewDouble(vanishing[i], e.name, 3).Enter(ctx)
		if errors.Is(err, barrier.ErrBroken) {
			err = nil
		}
		return errors.Join(err, vanishing[i].Close())
	})
	if outcome := slow.within(e, patience); outcome.err == nil {
		broken(e, outcome.value)
	} else {
		outcome.fails(e, barrier.ErrBroken)
	}
	e.awaitEntries(e.name, 0)
}

func killedPartyNeverHangs(e *env) {
	early := e.launch(job{Role: "party", Count: 3})
	e.awaitEntries(e.name, 1)
	first := enter(e.ctx, e, e.admin(), 3)
	e.awaitEntries(e.name, 2)
	early.Kill()
	e.awaitEntriesWithin(e.lifetime()+time.Second, e.name, 1)
	second := enter(e.ctx, e, e.admin(), 3)
	second.blocked(e)

	late := e.launch(job{Role: "party", Count: 3})
	late.expect(e, "entered")
	leaving, working := leave(e, first.must(e)), second.must(e)
	late.Kill()
	broken(e, working)
	leaving.fails(e, barrier.ErrBroken)
	e.awaitEntries(e.name, 0)
}

func cutOffMemberIsTold(e *env) {
	c, wire := e.faulty()
	members := fill(e, c, e.admin())
	wire.blackhole()
	broken(e, members[1])
	e.that(members[0].Context().Err() != nil, "the member that was cut off was not told first")
	broken(e, members[0])
}

func roundsNeverMix(e *env) {
	const parties, rounds = 3, 100
	clients := e.clients(parties)
	var arrived, finished [rounds]atomic.Int32
	e.together(parties, func(ctx context.Context, i int) error {
		d := barrier.NewDouble(clients[i], e.name, parties)
		return repeat(volume(rounds), func(round int) error {
			arrived[round].Add(1)
			m, err := d.Enter(ctx)
			if err != nil {
				return err
			}
			if n := arrived[round].Load(); n != parties {
				return fmt.Errorf("entered when %d had arrived", n)
			}
			finished[round].Add(1)
			if err := m.Leave(ctx); err != nil {
				return err
			}
			if n := finished[round].Load(); n != parties {
				return fmt.Errorf("left when %d had finished", n)
			}
			return nil
		})
	})
	e.awaitEntries(e.name, 0)
}

func badParties(e *env) {
	c := e.client()
	for _, parties := range []int{0, -1, math.MaxInt} {
		enter(e.ctx, e, c, parties).fails(e, coord.ErrInvalid)
		gather(e, c, parties, "").fails(e, coord.ErrInvalid)
	}
	gather(e, c, 1, strings.Repeat("x", e.store.maxValue()+1)).fails(e, coord.ErrInvalid)
	enter(e.cancelled(), e, c, 1).fails(e, context.Canceled)
	first := enter(e.ctx, e, c, 77)
	e.awaitEntries(e.name, 1)
	e.mentions(enter(e.ctx, e, e.admin(), 66).fails(e, coord.ErrMismatch).err, "77", "66")
	first.blocked(e)
}

func gatherGivesOneSlice(e *env) {
	clients := e.clients(2)
	for _, words := range [][]string{{"c", "", "a\xff", "c"}, {strings.Repeat("x", e.store.maxValue()), "y"}, {"alone"}} {
		var parties []*call[[]string]
		for i, word := range words {
			e.awaitEntries(e.name, i)
			parties = append(parties, gather(e, clients[i%2], len(words), word))
		}
		for _, party := range parties {
			equal(e, party.must(e), words)
		}
	}
}

// gatherSurplus lets 60 calls, all at once, sort themselves into rounds of 3.
func gatherSurplus(e *env) {
	clients := e.clients(3)
	rounds := make([][]int, volume(60))
	e.together(len(rounds), func(ctx context.Context, i int) (err error) {
		rounds[i], err = barrier.Gather(ctx, clients[i%3], e.name, 3, i)
		return err
	})
	for i, round := range rounds {
		e.that(len(round) == 3 && slices.Contains(round, i), "party %d got %v", i, round)
		for _, other := range round {
			equal(e, rounds[other], round)
		}
	}
	e.awaitEntries(e.name, 0)
}
