package conformance

import (
	"context"
	"errors"
	"iter"
	"math"
	"strconv"
	"time"

	"github.com/interlock/interlock/barrier"
	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/countdown"
	"github.com/interlock/interlock/leader"
	"github.com/interlock/interlock/mutex"
)

func valueChecks() []check {
	checks := []check{
		{"Guarded_WritesOnlyWhileHeld", quick, guardedWritesOnlyWhileHeld},
		{"Guarded_NestedUpdateIsDeadlock", quick, nestedUpdateIsDeadlock},
		{"Guarded_DelayedWriteIsRefused", expiry | server, delayedWriteIsRefused},
		{"Value_UpdateRetriesOnConflict", quick, updateRetriesOnConflict},
		{"Value_WatchNeverGoesBack", quick, watchNeverGoesBack},
		{"Value_WatchRidesOutExpiry", expiry, watchRidesOutExpiry},
		{"Value_SizesAndEncodings", alone, sizesAndEncodings},
		{"Value_CodecDecidesWhatIsStored", quick, codecDecides},
		{"G12_RecordBelongsToOneRecipe", quick, recordBelongsToOneRecipe},
	}
	for _, k := range counters {
		each := func(run func(*env, counterKind)) func(*env) { return func(e *env) { run(e, k) } }
		checks = append(checks,
			check{k.name + "_LifeCycle", quick, each(counterLifeCycle)},
			check{k.name + "_UndecodableIsKept", quick, each(undecodableIsKept)},
			check{k.name + "_GoroutinesLoseNoUpdate", long, each(goroutinesLoseNoUpdate)},
			check{k.name + "_ProcessesLoseNoUpdate", alone | server, each(processesLoseNoUpdate)},
		)
	}
	return checks
}

func addOne(n int) (int, error) { return n + 1, nil }

func addOneGuarded(_ context.Context, n *int) error {
	*n++
	return nil
}

// A counter is a Value[int] or a Guarded[int].
type counter struct {
	Load   func(context.Context) (int, error)
	Delete func(context.Context) error
	update func(context.Context, func(int) (int, error)) error
}

type counterKind struct {
	name  string
	open  func(c *coord.Client, name string) counter
	spoil func(ctx context.Context, c *coord.Client, name, text string) error
	text  func(ctx context.Context, c *coord.Client, name string) (string, error)
}

var counters = []counterKind{
	{
		name: "Value",
		open: func(c *coord.Client, name string) counter {
			v := coord.NewValue[int](c, name)
			return counter{v.Load, v.Delete, func(ctx context.Context, fn func(int) (int, error)) error {
				return got(v.Update(ctx, fn)).err
			}}
		},
		spoil: func(ctx context.Context, c *coord.Client, name, text string) error {
			return got(coord.NewValue[string](c, name).Update(ctx, setTo(text))).err
		},
		text: func(ctx context.Context, c *coord.Client, name string) (string, error) {
			return coord.NewValue[string](c, name).Load(ctx)
		},
	},
	{
		name: "Guarded",
		open: func(c *coord.Client, name string) counter {
			g := mutex.NewGuarded[int](c, name)
			return counter{g.Load, g.Delete, func(ctx context.Context, fn func(int) (int, error)) error {
				return g.Update(ctx, func(_ context.Context, n *int) (err error) {
					*n, err = fn(*n)
					return err
				})
			}}
		},
		spoil: func(ctx context.Context, c *coord.Client, name, text string) error {
			return mutex.NewGuarded[string](c, name).Update(ctx, func(_ context.Context, s *string) error {
				*s = text
				return nil
			})
		},
		text: func(ctx context.Context, c *coord.Client, name string) (string, error) {
			return mutex.NewGuarded[string](c, name).Load(ctx)
		},
	},
}

func setTo[T any](v T) func(T) (T, error) { return func(T) (T, error) { return v, nil } }

func counterLifeCycle(e *env, k counterKind) {
	author := e.client()
	a, b := k.open(author, e.name), k.open(e.client(), e.name)
	got(a.Load(e.ctx)).equals(e, 0)
	e.ok(a.Delete(e.ctx))
	e.ok(a.update(e.ctx, addOne))
	got(b.Load(e.ctx)).equals(e, 1)
	e.is(a.update(e.ctx, func(int) (int, error) { return 99, errWork }), errWork)
	e.begin(func() error { return a.update(e.ctx, func(int) (int, error) { panic("in the update") }) }).fails(e, errPanicked)
	e.is(a.update(e.cancelled(), addOne), context.Canceled)
	e.ok(author.Close())
	e.is(a.update(e.ctx, addOne), coord.ErrClosed)
	got(b.Load(e.ctx)).equals(e, 1)
	e.ok(b.Delete(e.ctx))
	got(b.Load(e.ctx)).equals(e, 0)
	e.is(k.open(e.admin(), "..").update(e.ctx, addOne), coord.ErrInvalid)
	e.awaitEntries(e.name, 0)
}

func undecodableIsKept(e *env, k counterKind) {
	c := e.client()
	e.ok(k.spoil(e.ctx, c, e.name, "not a number"))
	e.mentions(got(k.open(c, e.name).Load(e.ctx)).err, e.name)
	e.mentions(k.open(c, e.name).update(e.ctx, setTo(1)), e.name)
	got(k.text(e.ctx, c, e.name)).equals(e, "not a number")
}

func goroutinesLoseNoUpdate(e *env, k counterKind) {
	clients := e.clients(2)
	e.together(8, func(ctx context.Context, i int) error {
		return repeat(volume(15), func(int) error { return k.open(clients[i%2], e.name).update(ctx, addOne) })
	})
	got(k.open(e.admin(), e.name).Load(e.ctx)).equals(e, 8*volume(15))
}

func processesLoseNoUpdate(e *env, k counterKind) {
	e.runAll(8, job{Role: "count", Recipe: k.name, Count: volume(100)})
	got(k.open(e.admin(), e.name).Load(e.ctx)).equals(e, 8*volume(100))
}

// guardedWritesOnlyWhileHeld returns from the update before its holder can have
// heard of the loss, so only the store can refuse the write.
func guardedWritesOnlyWhileHeld(e *env) {
	g := mutex.NewGuarded[int](e.client(), e.name)
	e.ok(g.Update(e.ctx, addOneGuarded))
	e.admin()
	for range 5 {
		e.is(g.Update(e.ctx, func(ctx context.Context, n *int) error {
			e.ok(coord.HoldFrom(ctx).Err())
			*n = 99
			e.evict()
			return nil
		}), coord.ErrLost)
		got(g.Load(e.ctx)).equals(e, 1)
	}
}

func nestedUpdateIsDeadlock(e *env) {
	c := e.client()
	g := mutex.NewGuarded[int](c, e.name)
	e.begin(func() error {
		return g.Update(e.ctx, func(ctx context.Context, n *int) error {
			*n = 99
			return mutex.NewGuarded[int](c, e.name).Update(ctx, addOneGuarded)
		})
	}).fails(e, coord.ErrDeadlock)
	got(g.Load(e.ctx)).equals(e, 0)
}

// delayedWriteIsRefused holds a write up in the network until the lock has moved.
func delayedWriteIsRefused(e *env) {
	c, wire := e.faulty()
	rival := mutex.NewGuarded[int](e.admin(), e.name)
	e.ok(rival.Update(e.ctx, addOneGuarded))
	inside := make(chan struct{})
	stale := e.begin(func() error {
		return mutex.NewGuarded[int](c, e.name).Update(e.ctx, func(_ context.Context, n *int) error {
			*n = 99
			wire.blackhole()
			close(inside)
			return nil
		})
	})
	receive(e, inside, "the update to begin")
	e.is(rival.Update(e.ctx, func(context.Context, *int) error {
		wire.heal()
		err := stale.within(e, patience).err
		e.that(errors.Is(err, coord.ErrLost) || errors.Is(err, coord.ErrUnknown), "the stale update gave %v", err)
		time.Sleep(moment)
		return errWork
	}), errWork)
	got(rival.Load(e.ctx)).equals(e, 1)
}

func updateRetriesOnConflict(e *env) {
	mine, theirs := coord.NewValue[int](e.client(), e.name), coord.NewValue[int](e.client(), e.name)
	var seen []int
	got(mine.Update(e.ctx, func(n int) (int, error) {
		switch seen = append(seen, n); len(seen) {
		case 1:
			got(theirs.Update(e.ctx, setTo(10))).must(e)
		case 2: // a value that is deleted and written anew is not the one that was read
			e.ok(theirs.Delete(e.ctx))
			got(theirs.Update(e.ctx, setTo(20))).must(e)
		}
		return n + 1, nil
	})).equals(e, 21)
	equal(e, seen, []int{0, 10, 20})
}

// follow sends what seq yields to a channel, which it closes when seq ends.
func follow[T any](e *env, seq iter.Seq2[T, error]) <-chan result[T] {
	states := make(chan result[T], 256)
	e.calls.Go(func() {
		defer close(states)
		for v, err := range seq {
			select {
			case states <- got(v, err):
			case <-e.ctx.Done():
				return
			}
		}
	})
	return states
}

// until reads states, none of them an error, up to the first that is wanted.
func until[T any](e *env, states <-chan result[T], wanted func(T) bool) T {
	e.Helper()
	for {
		select {
		case state, open := <-states:
			e.that(open, "the states ended")
			if wanted(state.must(e)) {
				return state.value
			}
		case <-time.After(patience):
			e.Fatal("the wanted state never came")
		}
	}
}

func watchNeverGoesBack(e *env) {
	v, watcher := coord.NewValue[int](e.client(), e.name), e.client()
	states := follow(e, coord.NewValue[int](watcher, e.name).Watch(e.ctx))
	receive(e, states, "the current state").equals(e, 0)
	e.ok(repeat(30, func(int) error { return got(v.Update(e.ctx, addOne)).err }))
	last := 0
	until(e, states, func(n int) bool {
		e.that(n >= last, "the watch went from %d back to %d", last, n)
		last = n
		return n == 30
	})
	for n, err := range v.Watch(e.ctx) {
		got(n, err).equals(e, 30)
		break
	}
	e.ok(v.Delete(e.ctx))
	until(e, states, func(n int) bool { return n == 0 })
	e.ok(watcher.Close())
	receive(e, states, "the watch to end").fails(e, coord.ErrClosed)
}

func watchRidesOutExpiry(e *env) {
	c, wire := e.faulty()
	states := follow(e, coord.NewValue[int](c, e.name).Watch(e.ctx))
	receive(e, states, "the current state").equals(e, 0)
	for i, outage := range []time.Duration{moment, e.lifetime()} {
		wire.cut()
		got(coord.NewValue[int](e.admin(), e.name).Update(e.ctx, addOne)).must(e)
		time.Sleep(outage)
		wire.heal()
		until(e, states, func(n int) bool { return n == i+1 })
	}
}

func sizesAndEncodings(e *env) {
	type order struct {
		ID    int64
		Items []string
	}
	a, b := e.client(), e.client()
	blob := make([]byte, e.store.maxValue())
	for i := range blob {
		blob[i] = byte(i)
	}
	raw := coord.NewValue[[]byte](a, e.name)
	got(raw.Update(e.ctx, setTo(blob))).must(e)
	got(raw.Update(e.ctx, setTo(append(blob[:len(blob):len(blob)], 0)))).fails(e, coord.ErrInvalid)
	got(coord.NewValue[string](b, e.name).Load(e.ctx)).equals(e, string(blob))
	got(raw.Update(e.ctx, setTo([]byte{}))).must(e)
	got(coord.NewValue[string](b, e.name).Load(e.ctx)).equals(e, "")

	want := order{math.MaxInt64, []string{"🔒"}}
	got(coord.NewValue[order](a, e.named("json")).Update(e.ctx, setTo(want))).equals(e, want)
	got(coord.NewValue[order](b, e.named("json")).Load(e.ctx)).equals(e, want)
	got(coord.NewValue[string](b, e.named("json")).Load(e.ctx)).equals(e, `{"ID":9223372036854775807,"Items":["🔒"]}`)
}

type hexCodec struct{}

func (hexCodec) Encode(n int64) ([]byte, error)    { return strconv.AppendInt(nil, n, 16), nil }
func (hexCodec) Decode(text []byte) (int64, error) { return strconv.ParseInt(string(text), 16, 64) }

func codecDecides(e *env) {
	c, codec := e.client(), coord.Codec[int64](hexCodec{})
	v := coord.NewValue[int64](c, e.named("value"), coord.WithCodec(codec))
	got(v.Update(e.ctx, setTo[int64](255))).must(e)
	got(v.Load(e.ctx)).equals(e, 255)
	got(coord.NewValue[string](c, e.named("value")).Load(e.ctx)).equals(e, "ff")
	got(coord.NewValue[int](c, e.named("value"), coord.WithCodec(codec)).Load(e.ctx)).fails(e, coord.ErrInvalid)

	e.ok(counters[1].spoil(e.ctx, c, e.named("guarded"), "ff"))
	got(mutex.NewGuarded[int64](c, e.named("guarded"), mutex.WithCodec(codec)).Load(e.ctx)).equals(e, 255)

	got(leader.New[int64](c, e.named("leader"), leader.WithCodec(codec)).Campaign(e.ctx, 255)).must(e)
	got(leader.New[string](c, e.named("leader")).Leader(e.ctx)).equals(e, "ff")

	plain := gather(e, c, 2, "ff")
	e.awaitEntries(e.name, 1)
	got(barrier.Gather(e.ctx, c, e.name, 2, int64(16), barrier.WithCodec(codec))).equals(e, []int64{255, 16})
	equal(e, plain.must(e), []string{"ff", "10"})
}

func recordBelongsToOneRecipe(e *env) {
	c := e.client()
	writes := []func(name string) error{
		func(name string) error { return counters[0].open(c, name).update(e.ctx, addOne) },
		func(name string) error { return counters[1].open(c, name).update(e.ctx, addOne) },
		func(name string) error { return countdown.New(c, name, 5).CountDown(e.ctx) },
	}
	for i, owner := range writes {
		e.ok(owner(e.named(i)))
		for j, intruder := range writes {
			if i != j {
				e.is(intruder(e.named(i)), coord.ErrMismatch)
			}
		}
		e.ok(owner(e.named(i)))
	}
}
