package barrier

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/engine/hold"
)

// A round is agreed on through session-bound entries alone, so that nothing
// outlives its parties. Each party posts an arrival, and the first arrivals in
// the queue are the roster. It then posts a mark for each step, and takes the
// next step once the whole roster has posted this one:
//
//	alive  it knows this roster; a party that died before never says so
//	ready  it has seen all alive; once all are ready, each enters
//	done   it has called Leave
//	over   it has seen all done
//
// It then withdraws its arrival, but keeps its marks until every arrival is gone.
// So a party with neither did not finish, or is dead.
//
// If one goes while the round fills or ends, the rest agree on what that means. The
// round is spared if one of them is not ready, as nobody can have entered and they
// can start afresh, or if one has seen all done. Otherwise each marks it as failed,
// and fails once all have. See settle.
type round struct {
	*Double
	census  *engine.Census
	arrival *hold.Hold
	marks   []*hold.Hold
	roster  *roster    // nil until there is one with this party
	reached step       // of the latest of marks
	failure *hold.Hold // the mark that the round has failed, or nil
	// finishPost, unless nil, waits for a mark that its caller gave up on, and adds it to marks.
	finishPost func()
}

var errPartyGone = fmt.Errorf("%w: a party is gone", ErrBroken)

// join returns a round that has filled. It arrives again after losing its place.
func (d *Double) join(ctx context.Context, payload []byte) (*round, error) {
	ctx, cancel := d.target.Waiting(ctx)
	defer cancel()
	for d.target.Check() == nil {
		arrival, err := d.target.Post(ctx, d.label(""), payload)
		if err != nil {
			return nil, err
		}
		r := &round{Double: d, census: d.target.Census(driver.Party), arrival: arrival}
		if err = r.fill(ctx); err == nil {
			return r, nil
		}
		r.withdraw()
		switch {
		case ctx.Err() != nil || !errors.Is(err, coord.ErrLost):
			return nil, err
		case r.reached == ready: // others may have entered
			return nil, broken(err)
		}
	}
	return nil, d.target.Check()
}

func (d *Double) label(note string) driver.Label {
	return driver.Label{Kind: driver.Party, Weight: 1, Size: d.parties, Note: note}
}

func (r *round) fill(ctx context.Context) error {
	ctx, cancel := r.arrival.Scope(ctx)
	defer cancel()
	accepted := false
	return r.census.Until(ctx, func(v *engine.Roll) (bool, error) {
		if !v.Has(r.arrival.ID()) || slices.ContainsFunc(r.marks, func(h *hold.Hold) bool { return h.Err() != nil }) {
			return false, fmt.Errorf("%w: an entry was removed from the store", coord.ErrLost)
		}
		if !accepted && v.Entries[0].ID != r.arrival.ID() {
			if _, err := engine.Agreeing(v.Entries[:1], r.label("")); err != nil {
				return false, err
			}
		}
		accepted = true
		return r.advance(ctx, v)
	})
}

// advance takes the next step towards entering, and reports whether all are ready.
func (r *round) advance(ctx context.Context, v *engine.Roll) (bool, error) {
	if r.roster != nil && r.roster.tally(v).gone > 0 {
		if spared, err := r.settle(ctx, v, !r.roster.tally(v).restPosted(ready)); !spared {
			return false, err
		}
		releaseAll(r.marks)
		r.roster, r.marks, r.reached = nil, nil, ""
	}
	switch {
	case r.roster == nil:
		first := rosterOf(v, r.label(""))
		if !first.has(r.arrival.ID()) {
			return false, nil
		}
		r.roster = first
		return false, r.post(ctx, alive)
	case r.reached == alive && r.roster.tally(v).posted(alive):
		return false, r.post(ctx, ready)
	}
	return r.roster.tally(v).posted(ready), nil
}

// settle takes the next step towards agreeing on the round's fate, after a party has gone.
// It reports whether the round is spared, given whether v shows a reason to spare it. That
// reason may go with a further party. So it counts only in a view that lacks this party's
// mark of failure: while the mark stands, another party may be failing on the strength of it.
func (r *round) settle(ctx context.Context, v *engine.Roll, reason bool) (spared bool, err error) {
	switch marked := r.failure != nil; {
	case !marked && v.HasNote(r.roster.note(failed, r.arrival.ID())): // it is still being taken back
	case !marked && reason:
		return true, nil
	case !marked:
		r.failure, err = r.mark(ctx, failed)
	case reason:
		_ = r.failure.ReleaseWithin(0)
		r.failure = nil
	case r.roster.tally(v).restPosted(failed), r.failure.Err() != nil:
		err = errPartyGone
	}
	return false, err
}

// attend watches over the round while working lasts, and then waits until all are done.
func (r *round) attend(ctx, working context.Context) error {
	ctx, cancel := r.arrival.Scope(ctx)
	defer cancel()
	allDone := func(v *engine.Roll) (bool, error) {
		t := r.roster.tally(v)
		switch {
		case t.marksOfGone[done] == t.gone:
			return t.posted(done), nil
		case !t.restPosted(done): // so nobody has seen all done, or ever will
			return false, errPartyGone
		}
		return r.settle(ctx, v, t.marks[over] > 0)
	}

	untilLeave, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(working, stop)()
	if err := r.census.Until(untilLeave, allDone); working.Err() == nil || errors.Is(err, ErrBroken) {
		return err
	}
	if err := r.post(ctx, done); err != nil {
		return err
	}
	if err := r.census.Until(ctx, allDone); err != nil {
		return err
	}
	_ = r.post(ctx, over) // the round is complete, whatever happens now
	return nil
}

// disband waits until every party has seen that all are done.
func (r *round) disband() {
	r.depart(0)
	// Once its marks are lost, this party can no longer help the others by waiting.
	_ = r.census.Until(r.marks[len(r.marks)-1].Context(), func(v *engine.Roll) (bool, error) {
		return r.roster.tally(v).gone == r.parties, nil
	})
}

// depart releases the arrival, and waits up to limit for it to go. No mark may land after
// that, as others judge the party by what it had posted then.
func (r *round) depart(limit time.Duration) {
	if r.finishPost != nil {
		r.finishPost()
		r.finishPost = nil
	}
	_ = r.arrival.ReleaseWithin(limit)
}

// withdraw removes this party's entries. The marks stay until the arrival is gone,
// however long that takes, so that the party never seems to be here and not ready.
func (r *round) withdraw() {
	r.census.Stop()
	gone := make(chan struct{})
	err := r.target.Client.Sessions().Go(func() {
		defer close(gone)
		r.depart(math.MaxInt64) // the wait ends with the session
		if r.failure != nil {
			r.marks = append(r.marks, r.failure)
		}
		releaseAll(r.marks)
	})
	if err == nil { // otherwise they go with the closed client's session
		hold.Await(gone, hold.TidyTime)
	}
}

// arrivals returns the roster's entries, described, less any that are gone.
func (r *round) arrivals(ctx context.Context) ([]engine.Entry, error) {
	ctx, cancel := r.arrival.Scope(ctx)
	defer cancel()
	return r.census.Describe(ctx, r.roster.arrivals)
}
