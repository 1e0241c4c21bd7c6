package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/mutex"
)

const (
	// gracePeriod is the least time for which a store that has just started may grant nothing.
	gracePeriod = 15 * time.Second
	// newsTime is how long a watch may take. It is under the 5 s after which an idle waiter reads the store anyway.
	newsTime = 4 * time.Second
	// settleTime lets a waiter finish reading the queue, so that only a watch can wake it.
	settleTime = 300 * time.Millisecond
	// steadyTTL is the shortest with which a brief outage is promised to cost no hold.
	steadyTTL = 5 * time.Second
)

const oneStore = "see that the URL leads every client to the same store"

// A trial uses a store as two clients would, under a name that no listing shows.
type trial struct {
	one, other *coord.Client
	name       string
	readTime   time.Duration // once it is measured
}

func newTrial(one, other *coord.Client) *trial {
	return &trial{one: one, other: other, name: "/.interlock-doctor-" + rand.Text()[:10]}
}

func (t *trial) run(ctx context.Context, askedTTL time.Duration) []finding {
	findings := slices.Concat([]finding{t.roundTrip(ctx), judgeTTL(askedTTL, t.one.TTL())}, t.lock(ctx), []finding{t.value(ctx)})
	if !anyFails(findings) {
		findings = append(findings, passed("rights", "the login may lock, watch, and write and delete values"))
	}
	return findings
}

func passed(check, detail string) finding { return finding{check, coord.VerdictOK, detail, ""} }

func brief(d time.Duration) time.Duration { return d.Round(10 * time.Microsecond) }

func (t *trial) roundTrip(ctx context.Context) finding {
	const check = "round-trip"
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	times := make([]time.Duration, 5)
	for i := range times {
		start := time.Now()
		if _, err := t.one.Inspect(ctx, t.name); err != nil {
			return refusal(check, err)
		}
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	t.readTime = times[len(times)/2]
	detail := fmt.Sprintf("a read takes %v", brief(t.readTime))
	if t.readTime > t.one.TTL()/30 { // a third of the time between heartbeats
		return finding{check, coord.VerdictWarn, detail + ", which leaves a renewal little time to be repeated", "use a longer TTL, or a nearer store"}
	}
	return passed(check, detail)
}

func judgeTTL(asked, granted time.Duration) finding {
	const check = "ttl"
	detail := fmt.Sprintf("asked for %v and got %v", asked, granted)
	switch {
	case granted < steadyTTL:
		return finding{check, coord.VerdictWarn, detail + ", so even a brief outage can cost holds", fmt.Sprintf("use %v or more", steadyTTL)}
	case (granted - asked).Abs() >= time.Second: // less is rounding
		return finding{check, coord.VerdictWarn, detail + ", which is what counts", "ask for that, or change the server's limits"}
	}
	return passed(check, detail)
}

// lock tries exclusion, and then the watch by which a lock passes on.
func (t *trial) lock(ctx context.Context) []finding {
	const check = "lock"
	ctx, cancel := context.WithTimeout(ctx, max(gracePeriod, t.one.TTL())+requestTime)
	defer cancel()
	own := mutex.New(t.one, t.name)
	hold, err := own.TryLock(ctx)
	if errors.Is(err, coord.ErrUnavailable) {
		say("waiting: %s", explain(err))
		hold, err = own.Lock(ctx)
	}
	if err != nil {
		return []finding{refusal(check, err)}
	}
	defer hold.Release()

	rival := mutex.New(t.other, t.name)
	second, err := rival.TryLock(ctx)
	for errors.Is(err, coord.ErrUnavailable) && pause(ctx, settleTime) { // its grace period may end a little later
		second, err = rival.TryLock(ctx)
	}
	switch {
	case err == nil:
		_ = second.Release() // it guarded nothing
		return []finding{{check, coord.VerdictFail, "two clients held one lock at once", oneStore}}
	case !errors.Is(err, coord.ErrLocked):
		return []finding{refusal(check, err)}
	}
	return []finding{passed(check, "a lock kept a second client out"), t.handOver(ctx, hold, rival)}
}

func (t *trial) handOver(ctx context.Context, hold *coord.Hold, rival *mutex.Mutex) finding {
	const check = "watch"
	wait := settleTime + 8*t.readTime
	ctx, cancel := context.WithTimeout(ctx, wait+newsTime)
	defer cancel()
	released := make(chan time.Time, 1)
	go func() {
		pause(ctx, wait)
		at := time.Now()
		_ = hold.Release() // a failure shows in the rival's wait
		released <- at
	}()
	next, err := rival.Lock(ctx)
	granted := time.Now()
	took := granted.Sub(<-released)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return finding{check, coord.VerdictFail, fmt.Sprintf("a waiter did not hear of a release in %v", newsTime),
			"see that no proxy drops idle connections, subscriptions or notifications"}
	case err != nil:
		return refusal(check, err)
	}
	defer next.Release()
	if took < 0 || next.Token() <= hold.Token() {
		return finding{check, coord.VerdictFail, "a waiter was granted before the release, or with no higher token", oneStore}
	}
	return passed(check, fmt.Sprintf("a released lock passed on in %v, with a higher token", brief(took)))
}

func (t *trial) value(ctx context.Context) finding {
	const check, written = "value", "written by interlock doctor"
	if ctx.Err() != nil {
		return refusal(check, ctx.Err())
	}
	value := coord.NewValue[string](t.one, t.name)
	// An interrupted write might arrive after the deletion, so nothing interrupts this.
	writing, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTime)
	defer cancel()
	_, err := value.Update(writing, func(string) (string, error) { return written, nil })
	var read string
	if err == nil {
		read, err = coord.NewValue[string](t.other, t.name).Load(writing)
	}
	deleting, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTime)
	defer cancel()
	switch deleteErr := value.Delete(deleting); {
	case err != nil:
		return refusal(check, err)
	case deleteErr != nil:
		return refusal(check, deleteErr)
	case read != written:
		return finding{check, coord.VerdictFail, "a second client did not see a value that was written", oneStore}
	}
	return passed(check, "a value was written, read by a second client, and deleted")
}
