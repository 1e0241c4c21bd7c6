package conformance

import (
	"context"
	"slices"
	"time"

	"github.com/interlock/interlock/barrier"
	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/countdown"
	"github.com/interlock/interlock/cron"
	"github.com/interlock/interlock/leader"
	"github.com/interlock/interlock/multilock"
	"github.com/interlock/interlock/mutex"
	"github.com/interlock/interlock/once"
	"github.com/interlock/interlock/rwmutex"
	"github.com/interlock/interlock/semaphore"
)

type newLocker func(c *coord.Client, name string) coord.Locker

// A recipe is one kind of Locker. All of them pass the same checks.
type recipe struct {
	name   string
	traits traits
	lock   newLocker
	rival  newLocker // excludes lock and itself
}

type traits uint8

const (
	anyLock   traits = 0
	exclusive traits = 1 << iota // lock excludes itself
	fair                         // serves waiters in order
	fenced                       // each grant has a higher token
	reentrant
	tries // has a TryLock of its own
)

func (r recipe) is(t traits) bool { return r.traits&t == t }

var recipes = []recipe{
	{"mutex", exclusive | fair | fenced | reentrant | tries, newMutex, newMutex},
	{"cohort", exclusive | reentrant | tries, newCohort, newCohort},
	{"writer", exclusive | fair | fenced | reentrant | tries, newWriter, newWriter},
	{"reader", fair | reentrant | tries, newReader, newWriter},
	{"permits", exclusive | fair | tries, newPermits, newPermits},
	{"multilock", exclusive | fair | fenced | reentrant | tries, newPair, newPair},
	{"campaign", exclusive | fair | fenced, newCampaign, newCampaign},
}

func recipeNamed(name string) recipe {
	return recipes[slices.IndexFunc(recipes, func(r recipe) bool { return r.name == name })]
}

func newMutex(c *coord.Client, name string) coord.Locker  { return mutex.New(c, name) }
func newCohort(c *coord.Client, name string) coord.Locker { return mutex.New(c, name, mutex.Cohort(4)) }
func newWriter(c *coord.Client, name string) coord.Locker { return rwmutex.New(c, name) }
func newReader(c *coord.Client, name string) coord.Locker { return rwmutex.New(c, name).Reader() }

func newPermits(c *coord.Client, name string) coord.Locker {
	return semaphore.New(c, name, 3).Permits(2)
}

// secondSuffix makes the name of a pair's other member, which it takes last.
const secondSuffix = "~second"

func newPair(c *coord.Client, name string) coord.Locker {
	return multilock.New(mutex.New(c, name+secondSuffix), mutex.New(c, name))
}

func newCampaign(c *coord.Client, name string) coord.Locker {
	return campaign{leader.New[string](c, name)}
}

// A campaign is an election as a Locker.
type campaign struct{ election *leader.Election[string] }

func (c campaign) Lock(ctx context.Context) (*coord.Hold, error) {
	return c.election.Campaign(ctx, "candidate")
}

func (c campaign) TryLock(ctx context.Context) (*coord.Hold, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*moment)
	defer cancel()
	if h, err := c.Lock(ctx); err == nil || ctx.Err() == nil {
		return h, err
	}
	return nil, coord.ErrLocked
}

// tokenOf returns the token that h, taken through c, has for name.
func tokenOf(h *coord.Hold, c *coord.Client, name string) int64 {
	if token := h.Token(); token != 0 {
		return token
	}
	return h.TokenOf(mutex.New(c, name))
}

// eachLock returns one check for each recipe that has the traits. Servers always
// get the mutex and the permits, whose entries differ most.
func eachLock(name string, n needs, t traits, run func(*env, recipe)) (checks []check) {
	for _, r := range recipes {
		c := check{name + "/" + r.name, n, func(e *env) { run(e, r) }}
		if r.name != "mutex" && r.name != "permits" {
			c.needs |= matrix
		}
		if r.is(t) {
			checks = append(checks, c)
		}
	}
	return checks
}

// use takes l and releases it.
func use(ctx context.Context, l coord.Locker) error {
	h, err := l.Lock(ctx)
	if err != nil {
		return err
	}
	return h.Release()
}

// A gate is anything that makes a caller wait: a lock, a barrier or a latch.
type gate struct {
	name string
	// shut makes pass wait on e.name until open is called.
	shut func(e *env, c *coord.Client) (open func())
	pass func(ctx context.Context, c *coord.Client, name string) error
	// keepers and waiters count the entries that shut and pass make.
	keepers, waiters int
}

func (r recipe) gate() gate {
	return gate{
		name: r.name, keepers: 1, waiters: 1,
		shut: func(e *env, c *coord.Client) func() {
			h := e.lock(r.rival(c, e.name))
			return func() { e.release(h) }
		},
		pass: func(ctx context.Context, c *coord.Client, name string) error { return use(ctx, r.lock(c, name)) },
	}
}

// meeting returns a gate that opens when a second party passes it.
func meeting(name string, pass func(context.Context, *coord.Client, string) error) gate {
	return gate{name: name, waiters: 1, pass: pass, shut: func(e *env, c *coord.Client) func() {
		name := e.name
		return func() { e.begin(func() error { return pass(e.ctx, c, name) }).must(e) }
	}}
}

var otherGates = []gate{
	{
		name: "barrier",
		shut: func(e *env, c *coord.Client) func() {
			e.ok(barrier.New(c, e.name).Set(e.ctx))
			return func() { e.ok(barrier.New(c, e.name).Remove(e.ctx)) }
		},
		pass: func(ctx context.Context, c *coord.Client, name string) error { return barrier.New(c, name).Wait(ctx) },
	},
	{
		name: "latch",
		shut: func(e *env, c *coord.Client) func() {
			return func() { e.ok(countdown.New(c, e.name, 1).CountDown(e.ctx)) }
		},
		pass: func(ctx context.Context, c *coord.Client, name string) error {
			return countdown.New(c, name, 1).Wait(ctx)
		},
	},
	meeting("double", func(ctx context.Context, c *coord.Client, name string) error {
		m, err := barrier.NewDouble(c, name, 2).Enter(ctx)
		if err != nil {
			return err
		}
		return m.Leave(ctx)
	}),
	meeting("gather", func(ctx context.Context, c *coord.Client, name string) error {
		_, err := barrier.Gather(ctx, c, name, 2, "mine")
		return err
	}),
	running("flight", func(ctx context.Context, c *coord.Client, name string, work func() error) error {
		_, err := once.Flight(ctx, c, name, func(context.Context) (int, error) { return 0, work() })
		return err
	}),
	running("cron", func(ctx context.Context, c *coord.Client, name string, work func() error) error {
		_, err := cron.New(c, name, "@yearly").Do(ctx, time.Now(), func(context.Context) error { return work() })
		return err
	}),
}

// running returns a gate that opens when the work of an earlier call ends.
func running(name string, call func(ctx context.Context, c *coord.Client, name string, work func() error) error) gate {
	return gate{
		name: name, keepers: 1, waiters: 1,
		shut: func(e *env, c *coord.Client) func() {
			name, w := e.name, newWork(e)
			first := e.begin(func() error { return call(e.ctx, c, name, func() error { return w.run(e.ctx) }) })
			w.begins(e)
			return func() { w.ends(e, nil); first.must(e) }
		},
		pass: func(ctx context.Context, c *coord.Client, name string) error {
			return call(ctx, c, name, func() error { return nil })
		},
	}
}

// eachGate returns one check for each lock, barrier and latch.
func eachGate(name string, n needs, run func(*env, gate)) []check {
	checks := eachLock(name, n, anyLock, func(e *env, r recipe) { run(e, r.gate()) })
	for _, g := range otherGates {
		checks = append(checks, check{name + "/" + g.name, n, func(e *env) { run(e, g) }})
	}
	return checks
}

// approach starts to pass a gate that is shut, and returns once the call waits.
func (g gate) approach(ctx context.Context, e *env, c *coord.Client) *task {
	e.Helper()
	name := e.name
	waiter := e.begin(func() error { return g.pass(ctx, c, name) })
	e.awaitEntries(name, g.keepers+g.waiters)
	waiter.blocked(e)
	return waiter
}

// side returns the recipe for the i-th of several contenders, so that readers
// meet writers.
func (r recipe) side(i int) recipe {
	if r.is(exclusive) || i%3 != 0 {
		return r
	}
	return recipeNamed("writer")
}
