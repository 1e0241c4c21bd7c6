package conformance

import (
	"context"
	"strings"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/leader"
)

func leaderChecks() []check {
	return []check{
		{"Leader_SuccessionIsVisible", quick, func(e *env) { successionIsVisible(e) }},
		{"Leader_SuccessionIsVisibleAsSelector", quick, func(e *env) { successionIsVisible(e, leader.Selector()) }},
		{"Leader_RunStandsAgainAfterLoss", quick, runStandsAgain},
		{"Leader_RunStandsAgainAfterExpiry", expiry, runStandsAgainAfterExpiry},
		{"Leader_RunReturns", quick, runReturns},
		{"Leader_LargeSelf", alone, largeSelf},
		{"Leader_ObserverOutlastsCompaction", alone, observerOutlastsCompaction},
	}
}

type peer struct {
	Host string
	Port int
}

// stand starts a campaign, and returns once e.name has one more entry.
func stand[T any](e *env, election *leader.Election[T], self T) *call[*coord.Hold] {
	e.Helper()
	before := len(e.inspect(e.name))
	c := start(e, func() (*coord.Hold, error) { return election.Campaign(e.ctx, self) })
	e.awaitEntries(e.name, before+1)
	return c
}

func successionIsVisible(e *env, opts ...leader.Option) {
	watcher := leader.New[peer](e.client(), e.name, opts...)
	got(watcher.Leader(e.ctx)).fails(e, leader.ErrNoLeader)
	equal(e, len(got(watcher.Candidates(e.ctx)).must(e)), 0)
	terms := follow(e, watcher.Observe(e.ctx))
	receive(e, terms, "the current term").equals(e, leader.Term[peer]{Vacant: true})

	peers := []peer{{"a", 1}, {"b", 2}, {"b", 2}, {"c", 3}}
	var campaigns []*call[*coord.Hold]
	for _, self := range peers {
		campaigns = append(campaigns, stand(e, leader.New[peer](e.client(), e.name, opts...), self))
	}
	for i, campaign := range campaigns {
		h := campaign.must(e)
		got(watcher.Leader(e.ctx)).equals(e, peers[i])
		got(watcher.Candidates(e.ctx)).equals(e, peers[i:])
		receive(e, terms, "the next term").equals(e, leader.Term[peer]{Leader: peers[i], Token: h.Token()})
		e.release(h)
	}
	receive(e, terms, "the vacancy").equals(e, leader.Term[peer]{Vacant: true})
}

// A reign is one call of a Run's lead function, which returns what end is sent.
type reign struct {
	ctx context.Context
	end chan error
}

func run(ctx context.Context, e *env, c *coord.Client) (<-chan reign, *task) {
	reigns := make(chan reign, 8)
	return reigns, e.begin(func() error {
		return leader.New[string](c, e.name).Run(ctx, "runner", func(ctx context.Context) error {
			r := reign{ctx, make(chan error, 1)}
			reigns <- r
			select {
			case err := <-r.end:
				return err
			case <-e.ctx.Done():
				return e.ctx.Err()
			}
		})
	})
}

func runStandsAgain(e *env) {
	reigns, running := run(e.ctx, e, e.client())
	var last int64
	for _, outcome := range []error{context.Canceled, nil, errWork} {
		r := receive(e, reigns, "an election")
		token := coord.HoldFrom(r.ctx).Token()
		e.that(token > last, "token %d came after %d", token, last)
		last = token
		e.evict()
		e.ended(r.ctx, coord.ErrLost)
		silent(e, reigns, "lead was called while its last call ran")
		r.end <- outcome
	}
	receive(e, reigns, "an election").end <- nil
	running.must(e)
	e.awaitEntries(e.name, 0)
}

func runStandsAgainAfterExpiry(e *env) {
	c, wire := e.faulty()
	reigns, running := run(e.ctx, e, c)
	r := receive(e, reigns, "an election")
	rival := e.queue(newCampaign(e.admin(), e.name))
	wire.blackhole()
	e.ended(r.ctx, coord.ErrLost)
	r.end <- r.ctx.Err()
	h := rival.within(e, e.lifetime()+time.Second).must(e)
	wire.heal()
	e.awaitEntries(e.name, 2)
	silent(e, reigns, "there are two leaders")
	e.release(h)
	receive(e, reigns, "an election").end <- errWork
	running.fails(e, errWork)
}

func runReturns(e *env) {
	c := e.client()
	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	leading, first := run(ctx, e, c)
	r := receive(e, leading, "an election")
	waiting, second := run(ctx, e, c)
	e.awaitEntries(e.name, 2)
	cancel()
	second.fails(e, context.Canceled)
	e.ended(r.ctx, context.Canceled)
	silent(e, waiting, "a cancelled Run led")
	got(leader.New[string](c, e.name).Leader(e.ctx)).equals(e, "runner")
	r.end <- errWork
	first.fails(e, errWork)
	e.awaitEntries(e.name, 0)

	e.begin(func() error {
		return leader.New[string](c, e.name).Run(e.ctx, "", func(context.Context) error { panic("in lead") })
	}).fails(e, errPanicked)
	e.awaitEntries(e.name, 0)

	leading, first = run(e.ctx, e, c)
	r = receive(e, leading, "an election")
	e.ok(c.Close())
	r.end <- nil
	first.fails(e, coord.ErrClosed)
}

func largeSelf(e *env) {
	election := leader.New[string](e.client(), e.name)
	got(election.Campaign(e.ctx, strings.Repeat("x", e.store.maxValue()+1))).fails(e, coord.ErrInvalid)
	for _, self := range []string{strings.Repeat("x", e.store.maxValue()), "", "\x00\xff"} {
		h := got(election.Campaign(e.ctx, self)).must(e)
		got(leader.New[string](e.admin(), e.name).Leader(e.ctx)).equals(e, self)
		e.release(h)
	}
	got(election.Campaign(e.ctx, "not a peer")).must(e)
	e.mentions(got(leader.New[peer](e.admin(), e.name).Leader(e.ctx)).err, e.name)
}

func observerOutlastsCompaction(e *env) {
	b, waiterWire := e.faulty()
	c, observerWire := e.faulty()
	h := stand(e, leader.New[string](e.client(), e.name), "a").must(e)
	waiter := stand(e, leader.New[string](b, e.name), "b")
	terms := follow(e, leader.New[string](c, e.name).Observe(e.ctx))
	until(e, terms, func(t leader.Term[string]) bool { return t.Leader == "a" })

	waiterWire.cut()
	observerWire.cut()
	e.ok(repeat(5, func(int) error { return use(e.ctx, newMutex(e.admin(), e.named("other"))) }))
	if e.cluster != nil && e.cluster.CanCompact() {
		e.ok(e.cluster.Compact())
	}
	waiterWire.heal()
	observerWire.heal()
	waiter.blocked(e)
	e.release(h)
	want := leader.Term[string]{Leader: "b", Token: waiter.must(e).Token()}
	until(e, terms, func(t leader.Term[string]) bool { return t == want })
	receive(e, follow(e, leader.New[string](e.client(), e.name).Observe(e.ctx)), "the current term").equals(e, want)
}
