package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/interlock/interlock/barrier"
	"github.com/interlock/interlock/coord"
)

// A role is a step that one goroutine in every worker repeats.
type role struct {
	name string
	rest time.Duration // at most, between steps
	step func(*actor, context.Context)
}

const (
	warmUpRole = "long permit" // is awaited in every worker before the first fault
	leaderRole = "leader"      // is retired last, so that observers have something to see
)

var roles = []role{
	{"hot mutex", 20 * time.Millisecond, (*actor).lockHot},
	{"keyed 1", 5 * time.Millisecond, (*actor).lockKey},
	{"keyed 2", 5 * time.Millisecond, (*actor).lockKey},
	{"cohort 1", 40 * time.Millisecond, (*actor).lockCohort},
	{"cohort 2", 40 * time.Millisecond, (*actor).lockCohort},
	{"fenced", 20 * time.Millisecond, (*actor).incrementFenced},
	{"rwmutex", 40 * time.Millisecond, (*actor).readOrWrite},
	{"semaphore", 60 * time.Millisecond, (*actor).takePermits},
	{"multilock", 100 * time.Millisecond, (*actor).lockMany},
	{"long mutex", 20 * time.Millisecond, (*actor).clingToMutex},
	{warmUpRole, 20 * time.Millisecond, (*actor).clingToPermit},
	{leaderRole, 20 * time.Millisecond, (*actor).lead},
	{"observer", 20 * time.Millisecond, (*actor).observe},
	{"majority", 150 * time.Millisecond, (*actor).lockMajority},
	{"breakable", 100 * time.Millisecond, (*actor).holdUntilAsked},
	{"breaker", time.Second, (*actor).intervene},
	{"double barrier", 200 * time.Millisecond, (*actor).meet},
	{"gather", 200 * time.Millisecond, (*actor).gather},
	{"shards", 500 * time.Millisecond, (*actor).ownShards},
	{"claim", 200 * time.Millisecond, (*actor).claimNumber},
	{"group", 400 * time.Millisecond, (*actor).joinGroup},
	{"flight", 200 * time.Millisecond, (*actor).fly},
}

// recordRoles need a store that keeps what it acknowledges.
var recordRoles = []role{
	{"resized", 150 * time.Millisecond, (*actor).useResized},
	{"value", 80 * time.Millisecond, (*actor).useValue},
	{"guarded", 80 * time.Millisecond, (*actor).useGuarded},
	{"latch", 120 * time.Millisecond, (*actor).useLatch},
	{"barrier", 120 * time.Millisecond, (*actor).useBarrier},
	{"once", 400 * time.Millisecond, (*actor).doOnce},
	{"cron", 400 * time.Millisecond, (*actor).runSlot},
}

func rolesFor(records bool) []role {
	if records {
		return slices.Concat(roles, recordRoles)
	}
	return roles
}

// An actor plays one role.
type actor struct {
	*worker
	name string
	rand *rand.Rand
}

func (a *actor) upTo(d time.Duration) time.Duration { return time.Duration(a.rand.Int64N(int64(d))) }

func (a *actor) oneIn(n int) bool { return a.rand.IntN(n) == 0 }

// bounded gives most calls time to outlast a session, and some so little that
// they give up in mid-flight.
func (a *actor) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if a.oneIn(6) {
		return context.WithTimeout(ctx, a.upTo(20*time.Millisecond))
	}
	return context.WithTimeout(ctx, a.upTo(3*a.TTL))
}

// epochLength is how long the workers share a value, latch or barrier before
// they move to a fresh one. Short histories keep the checker fast.
const epochLength = 4 * time.Second

func (a *actor) epoch() int { return int(time.Duration(now()-a.Start) / epochLength) }

func nameIn(epoch int, prefix string) string { return fmt.Sprintf("%s/%d", prefix, epoch) }

// begin returns an op that is about to be called.
func (a *actor) begin(k kind, name string) *op {
	return &op{ID: a.newID(), Process: a.Process, Actor: a.name, Kind: k, Name: name, Call: now()}
}

// end records an op whose call has just returned err.
func (a *actor) end(o *op, err error) {
	if o.finish(err); o.Outcome == unexpected && errors.Is(err, coord.ErrClosed) && a.shuttingDown.Load() {
		o.Outcome = refused
	}
	a.record(o)
}

// perform records o first as unknown, in case the process dies, and then as call ends.
func (a *actor) perform(o *op, call func() error) {
	a.record(o)
	a.end(o, call())
}

// explained are the errors that faults and deadlines can cause.
var explained = []error{
	context.Canceled, context.DeadlineExceeded,
	coord.ErrLocked, coord.ErrUnavailable, coord.ErrLost, barrier.ErrBroken, errAbandoned,
}

// errAbandoned is a callback's own reason to write nothing.
var errAbandoned = errors.New("abandoned")

func (o *op) finish(err error) {
	o.Return = now()
	switch {
	case err == nil:
		o.Outcome = succeeded
		return
	case errors.Is(err, coord.ErrUnknown):
		o.Outcome = unknown
	case slices.ContainsFunc(explained, func(target error) bool { return errors.Is(err, target) }):
		o.Outcome = refused
	default:
		o.Outcome = unexpected
	}
	o.Detail = err.Error()
}
