package conformance

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/cron"
	"github.com/interlock/interlock/group"
	"github.com/interlock/interlock/once"
	"github.com/interlock/interlock/shard"
)

func groupChecks() []check {
	return []check{
		{"Group_ListsAndWatchesItsMembers", quick, groupListsMembers},
		{"Group_KeepsValuesThroughRequests", long, groupKeepsValues},
		{"Group_CutOffMemberIsToldAndRejoins", expiry, cutOffMemberRejoins},
		{"G12_SharingRecipesDoNotMix", quick, sharingRecipesDoNotMix},
	}
}

func valuesOf[T any](members []group.Member[T]) (values []T) {
	for _, m := range members {
		values = append(values, m.Value)
	}
	return values
}

func groupListsMembers(e *env) {
	a, b := e.client(coord.WithIdentity("a")), e.client()
	g := group.New[int](a, e.name)
	states := follow(e, group.New[int](b, e.name).Watch(e.ctx))
	equal(e, len(receive(e, states, "the first state").must(e)), 0)
	first := got(g.Join(e.ctx, 1)).must(e)
	got(group.New[string](b, e.name).Join(e.ctx, "not a number")).must(e)
	third := got(g.Join(first.Context(), 3)).must(e) // no re-entry

	members := until(e, states, func(ms []group.Member[int]) bool { return len(ms) == 3 })
	equal(e, []group.Member[int]{members[0], members[2]}, []group.Member[int]{{Value: 1, Identity: "a", Token: first.Token()}, {Value: 3, Identity: "a", Token: third.Token()}})
	e.is(members[1].Err, coord.ErrMismatch)
	e.that(first.Token() < third.Token(), "the tokens are %d and %d", first.Token(), third.Token())
	equal(e, e.inspect(e.name)[0].Recipe, "group")

	e.release(first)
	equal(e, valuesOf(got(g.Members(e.ctx)).must(e)), []int{0, 3})
	until(e, states, func(ms []group.Member[int]) bool { return len(ms) == 2 })
	got(group.New[string](a, e.name).Join(e.ctx, strings.Repeat("x", e.store.maxValue()+1))).fails(e, coord.ErrInvalid)
}

// groupKeepsValues has the entry rewritten by a request, by its answer, and to say since when it holds.
func groupKeepsValues(e *env) {
	g := group.New[string](e.client(), e.name)
	h := got(g.Join(e.ctx, "two\nlines")).must(e)
	e.ok(e.admin().RequestRelease(e.ctx, e.name))
	receive(e, h.ReleaseRequested(), "the request")
	e.awaitLasting(e.name, 0)
	equal(e, valuesOf(got(g.Members(e.ctx)).must(e)), []string{"two\nlines"})
	e.ok(e.admin().Break(e.ctx, e.name))
	e.lost(h)
}

func cutOffMemberRejoins(e *env) {
	c, wire := e.faulty()
	w := newWork(e)
	run := e.begin(func() error { return group.New[string](c, e.name).Run(e.ctx, "me", w.run) })
	first := w.begins(e)
	wire.blackhole()
	e.awaitEntriesWithin(e.lifetime()+time.Second, e.name, 0)
	e.is(context.Cause(first), coord.ErrLost)
	wire.heal()
	w.ends(e, errWork)
	e.live(coord.HoldFrom(w.begins(e)))
	equal(e, valuesOf(got(group.New[string](e.admin(), e.name).Members(e.ctx)).must(e)), []string{"me"})
	w.ends(e, errWork)
	run.fails(e, errWork)
	e.awaitEntries(e.name, 0)
}

func sharingRecipesDoNotMix(e *env) {
	type user func(ctx context.Context, c *coord.Client, name string, work func(context.Context) error) error
	locking := func(lock newLocker) user {
		return func(ctx context.Context, c *coord.Client, name string, work func(context.Context) error) error {
			_, err := coord.Do(ctx, lock(c, name), valued(work))
			return err
		}
	}
	users := []user{
		locking(newMutex), locking(newReader),
		func(ctx context.Context, c *coord.Client, name string, work func(context.Context) error) error {
			return group.New[int](c, name).Run(ctx, 0, work)
		},
		func(ctx context.Context, c *coord.Client, name string, work func(context.Context) error) error {
			return shard.New(c, name, 1).Run(ctx, func(ctx context.Context, _ int) error { return work(ctx) })
		},
		func(ctx context.Context, c *coord.Client, name string, work func(context.Context) error) error {
			_, h, err := shard.Claim(ctx, c, name, 2)
			if err != nil {
				return err
			}
			return errors.Join(work(ctx), h.Release())
		},
		func(ctx context.Context, c *coord.Client, name string, work func(context.Context) error) error {
			return got(once.Do(ctx, c, name, valued(work))).err
		},
		func(ctx context.Context, c *coord.Client, name string, work func(context.Context) error) error {
			return got(once.Flight(ctx, c, name, valued(work))).err
		},
		func(ctx context.Context, c *coord.Client, name string, work func(context.Context) error) error {
			return got(cron.New(c, name, "@daily").Do(ctx, time.Now(), work)).err
		},
	}
	a, b := e.client(), e.client()
	for i, first := range users {
		name, w := e.named(i), newWork(e)
		e.begin(func() error { return first(e.ctx, a, name, w.run) })
		w.begins(e)
		e.together(len(users), func(_ context.Context, j int) error {
			if i == j {
				return nil
			}
			if err := users[j](e.within(patience), b, name, func(context.Context) error { return errWork }); !errors.Is(err, coord.ErrMismatch) {
				return fmt.Errorf("recipe %d under the name of recipe %d gave %w", j, i, err)
			}
			return nil
		})
	}
}

// valued gives work the form of a function with a result.
func valued(work func(context.Context) error) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) { return 0, work(ctx) }
}
