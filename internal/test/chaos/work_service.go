package chaos

import (
	"context"
	"fmt"
	"time"

	"github.com/interlock/interlock/multilock"
	"github.com/interlock/interlock/mutex"
	"github.com/interlock/interlock/semaphore"
)

const (
	breakableName = "breakable"
	resizedName   = "resized"
	// answerTime is how long Break waits before it removes a holder that has not been told.
	answerTime = 2 * time.Second
)

// holdUntilAsked keeps a lock until someone asks for it or breaks it, or for TTL/4.
// Were it longer, a waiter behind the other workers could time out again and again.
func (a *actor) holdUntilAsked(ctx context.Context) {
	t := a.attempt(ctx, mutexOn(a.client, breakableName))
	if t == nil {
		return
	}
	defer t.release()
	defer t.verify()
	for until := now().add(a.TTL / 4); t.look() && now() < until && sleep(ctx, 5*time.Millisecond); {
		select {
		case <-t.hold.ReleaseRequested():
			return
		default:
		}
	}
}

func (a *actor) intervene(ctx context.Context) {
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	if a.oneIn(2) {
		a.perform(a.begin(kindBreak, breakableName), func() error { return a.client.Break(ctx, breakableName) })
	} else {
		a.perform(a.begin(kindRequest, breakableName), func() error { return a.client.RequestRelease(ctx, breakableName) })
	}
}

// useResized takes a permit of a semaphore whose size changes, but never exceeds permitCount.
func (a *actor) useResized(ctx context.Context) {
	s := semaphore.New(a.client, resizedName, permitCount-1)
	if !a.oneIn(5) {
		a.holdBriefly(ctx, lock{s.Permits(1), kindPermits, resizedName, 1, permitCount})
		return
	}
	ctx, cancel := a.bounded(ctx)
	defer cancel()
	a.perform(a.begin(kindResize, resizedName), func() error { return s.Resize(ctx, a.rand.IntN(permitCount+1)) })
}

// lockMajority has its members on one store, where they split and are lost as on three.
func (a *actor) lockMajority(ctx context.Context) {
	var members []*mutex.Mutex
	for i := range 3 {
		members = append(members, mutex.New(a.client, fmt.Sprint("majority/", i)))
	}
	a.holdBriefly(ctx, lock{multilock.Majority(members...), kindMajority, "majority", 1, 1})
}
