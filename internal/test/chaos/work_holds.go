package chaos

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/leader"
	"github.com/interlock/interlock/multilock"
	"github.com/interlock/interlock/mutex"
	"github.com/interlock/interlock/rwmutex"
	"github.com/interlock/interlock/semaphore"
)

const (
	keyCount    = 32
	permitCount = 3
	// A writer weighs as much as more readers than there can be.
	rwCapacity   = 1000
	electionName = "election"
)

// A lock is a Locker and what the checker must know of it.
type lock struct {
	coord.Locker
	kind             kind
	name             string
	weight, capacity int
}

func mutexOn(c *coord.Client, name string) lock {
	return lock{mutex.New(c, name), kindMutex, name, 1, 1}
}

func (a *actor) key(i int) lock {
	return lock{mutex.NewKeyed[int](a.client, "key").For(i), kindMutex, fmt.Sprint("key/", i), 1, 1}
}

func permitsOn(c *coord.Client, name string, n int) lock {
	return lock{semaphore.New(c, name, permitCount).Permits(n), kindPermits, name, n, permitCount}
}

func (a *actor) rwSides() (read, write lock) {
	const name = "rw"
	rw := rwmutex.New(a.client, name)
	return lock{rw.Reader(), kindReader, name, 1, rwCapacity}, lock{rw, kindWriter, name, rwCapacity, rwCapacity}
}

func (a *actor) beginHold(l lock) *op {
	o := a.begin(l.kind, l.name)
	o.Weight, o.Capacity = l.weight, l.capacity
	return o
}

// A tenure is a hold and its ops: one, or one for each member of a multilock.
type tenure struct {
	*actor
	hold *coord.Hold
	ops  []*op
}

// acquire returns nil, having recorded why, if it does not get the lock.
func (a *actor) acquire(ctx context.Context, l lock) *tenure {
	o := a.beginHold(l)
	hold, err := l.Lock(ctx)
	if err != nil {
		a.end(o, err)
		return nil
	}
	o.Token = hold.Token()
	return a.granted(hold, o)
}

// attempt is acquire with a deadline, or sometimes without waiting.
func (a *actor) attempt(ctx context.Context, l lock) *tenure {
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	if a.oneIn(10) {
		l.Locker = impatient{l.Locker}
	}
	return a.acquire(ctx, l)
}

type impatient struct{ coord.Locker }

func (l impatient) Lock(ctx context.Context) (*coord.Hold, error) { return l.TryLock(ctx) }

func (a *actor) granted(hold *coord.Hold, ops ...*op) *tenure {
	t := now()
	for _, o := range ops {
		o.Granted = t
	}
	a.grants.Add(1)
	return &tenure{a, hold, ops}
}

// look notes whether the holder still believes in its hold. It trusts the
// context, as users do, except just after a pause, when only Err can know.
// Asking Err every time would hide a context that ends late.
func (t *tenure) look() (held bool) {
	before := now()
	held = t.hold.Context().Err() == nil
	if !t.pulse.steadyAt(before) {
		return t.verify()
	}
	for _, o := range t.ops {
		if held {
			o.Live = before
		}
	}
	return held
}

func (t *tenure) verify() (held bool) {
	before := now()
	held = t.hold.Err() == nil
	for _, o := range t.ops {
		if o.Lost = !held; held {
			o.Valid = before
		}
	}
	return held
}

// work holds on for a moment.
func (t *tenure) work() {
	t.look()
	time.Sleep(t.upTo(2 * time.Millisecond))
	t.look()
	t.verify()
}

// cling holds on for a while, and then until the process next reaches the
// store. So an outage always finds holders, who stay until they are told.
func (t *tenure) cling(ctx context.Context) {
	const lookGap = 20 * time.Millisecond
	until, grants := now().add(t.upTo(t.TTL/4)), t.grants.Load()
	for t.look() && t.grants.Load() == grants && sleep(ctx, lookGap) {
		t.record(t.ops[0])
		if now() < until {
			grants = t.grants.Load()
		} else if t.retiring.Load() {
			break
		}
	}
	t.verify()
}

func (t *tenure) release() {
	err := t.hold.Release()
	if errors.Is(err, coord.ErrLost) {
		err = nil // the grant happened all the same
	}
	for _, o := range t.ops {
		t.end(o, err)
	}
}

func (a *actor) holdBriefly(ctx context.Context, l lock) {
	if t := a.attempt(ctx, l); t != nil {
		t.work()
		t.release()
	}
}

// holdLong waits without a deadline, so a missed wake-up stops it for good.
func (a *actor) holdLong(ctx context.Context, l lock) {
	if t := a.acquire(ctx, l); t != nil {
		t.cling(ctx)
		t.release()
	}
}

func (a *actor) clingToMutex(ctx context.Context) {
	a.holdLong(ctx, mutexOn(a.quiet, "long/mutex"))
}

func (a *actor) clingToPermit(ctx context.Context) {
	a.holdLong(ctx, permitsOn(a.quiet, "long/permits", 1))
}

func (a *actor) lockKey(ctx context.Context) { a.holdBriefly(ctx, a.key(a.rand.IntN(keyCount))) }

func (a *actor) takePermits(ctx context.Context) {
	a.holdBriefly(ctx, permitsOn(a.client, "permits", 1+a.rand.IntN(permitCount)))
}

func (a *actor) lockCohort(ctx context.Context) {
	const name = "cohort"
	a.holdBriefly(ctx, lock{mutex.New(a.client, name, mutex.Cohort(4)), kindCohort, name, 1, 1})
}

// lockHot also re-enters, and works on after the inner release.
func (a *actor) lockHot(ctx context.Context) {
	l := mutexOn(a.client, "hot")
	t := a.attempt(ctx, l)
	if t == nil {
		return
	}
	defer t.release()
	reentry := a.begin(kindMutex, l.name)
	inner, err := l.Lock(t.hold.Context())
	if err == nil {
		if inner.Token() != t.hold.Token() {
			err = fmt.Errorf("re-entry has the token %d, not %d", inner.Token(), t.hold.Token())
		}
		err = errors.Join(err, inner.Release())
	}
	if err != nil {
		a.end(reentry, err)
	}
	t.work()
}

// incrementFenced never asks whether it still holds the lock: only the token
// protects the register.
func (a *actor) incrementFenced(ctx context.Context) {
	t := a.attempt(ctx, mutexOn(a.client, "fenced"))
	if t == nil {
		return
	}
	defer t.release()
	access := Access{Process: a.Process, Token: t.hold.Token()}
	readErr := a.register.Call("Register.Read", access, &access.Value)
	time.Sleep(a.upTo(30 * time.Millisecond)) // pauses aim here
	access.Value++
	if err := errors.Join(readErr, a.register.Call("Register.Write", access, new(bool))); err != nil {
		panic(err) // the conductor is gone
	}
	t.verify()
}

func (a *actor) readOrWrite(ctx context.Context) {
	read, write := a.rwSides()
	if !a.oneIn(3) {
		a.holdBriefly(ctx, read)
		return
	}
	writer := a.attempt(ctx, write)
	if writer == nil {
		return
	}
	writer.work()
	var reader *tenure
	if a.oneIn(2) {
		// The read hold dates from before the release, so a writer that slips in overlaps it.
		reader = a.acquire(writer.hold.Context(), read)
	}
	writer.release()
	if reader != nil {
		reader.work()
		reader.release()
	}
}

// lockMany takes locks that other roles take singly, listed in any order.
func (a *actor) lockMany(ctx context.Context) {
	read, write := a.rwSides()
	first := a.rand.IntN(keyCount - 1)
	members := []lock{a.key(first), a.key(first + 1), permitsOn(a.client, "permits", 1), []lock{read, write}[a.rand.IntN(2)]}
	a.rand.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	members = members[:2+a.rand.IntN(2)]

	var lockers []coord.Locker
	var ops []*op
	for _, m := range members {
		lockers, ops = append(lockers, m.Locker), append(ops, a.beginHold(m))
	}
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	hold, err := multilock.New(lockers...).Lock(ctx)
	if err != nil {
		a.end(ops[0], err)
		return
	}
	for i, o := range ops {
		o.Token = hold.TokenOf(lockers[i])
	}
	t := a.granted(hold, ops...)
	t.work()
	t.release()
}

func (a *actor) lead(ctx context.Context) {
	campaign := func() *op { return a.beginHold(lock{kind: kindLeader, name: electionName, weight: 1, capacity: 1}) }
	o := campaign()
	err := leader.New[int](a.client, electionName).Run(ctx, a.Process, func(term context.Context) error {
		hold := coord.HoldFrom(term)
		o.Token = hold.Token()
		a.granted(hold, o).cling(ctx)
		a.end(o, nil)
		o = campaign() // Run stands again after a loss
		return nil
	})
	if err != nil {
		a.end(o, err)
	}
}

func (a *actor) observe(ctx context.Context) {
	for term, err := range leader.New[int](a.client, electionName).Observe(ctx) {
		if o := a.begin(kindTerm, electionName); !term.Vacant {
			o.Token, o.Read = term.Token, int64(term.Leader)
			a.end(o, err)
		}
	}
}
