package lane_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/interlock/interlock/internal/lane"
	"github.com/interlock/interlock/internal/test/faketime"
)

// wait starts a request, which reports on served once it has a slot.
func wait(ctx context.Context, l *lane.Limiter, c lane.Class, served chan<- lane.Class) {
	go func() {
		if l.Acquire(ctx, c) == nil {
			served <- c
		}
	}()
	synctest.Wait()
}

func TestOrdinaryRequestsLeaveRoomForUrgentOnes(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		l, served := lane.New(4), make(chan lane.Class, 8)
		for range 5 {
			wait(t.Context(), l, lane.Other, served)
		}
		if len(served) != 3 {
			t.Fatalf("%d ordinary requests have one of 4 slots, want 3", len(served))
		}
		if wait(t.Context(), l, lane.Release, served); len(served) != 4 {
			t.Fatal("a release waits behind them")
		}
	})
}

func TestUrgentRequestsGoFirstAndStarveNone(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		l, served := lane.New(1), make(chan lane.Class, 1)
		abandoned, giveUp := context.WithCancel(t.Context())
		wait(t.Context(), l, lane.Other, served)
		wait(abandoned, l, lane.Other, served)
		wait(t.Context(), l, lane.Other, served)
		for range 20 {
			wait(t.Context(), l, lane.Release, served)
		}
		giveUp()
		synctest.Wait()
		var order []lane.Class
		for range 22 {
			order = append(order, <-served)
			l.Release(order[len(order)-1])
		}
		if at := slices.Index(order[1:], lane.Other); at < 1 || at > 4 {
			t.Errorf("served in the order %v", order)
		}
	})
}
