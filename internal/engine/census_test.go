package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/group"
	"github.com/interlock/interlock/internal/test/expect"
)

// The figures are those that docs/guarantees.md gives for a crowd.
func TestOnlyACrowdsWatcherRestsBetweenListings(t *testing.T) {
	for _, tt := range []struct {
		members        int
		listTime, rest time.Duration
	}{
		{32, 10 * time.Millisecond, 0},
		{33, 0, 33 * 50 * time.Microsecond},
		{100, 10 * time.Millisecond, 25 * time.Millisecond},
		{100, 2 * time.Second, time.Second + 5*time.Millisecond},
	} {
		t.Run(fmt.Sprintf("%d listed in %v", tt.members, tt.listTime), func(t *testing.T) {
			play(t, &script{listTime: tt.listTime}, func(t *testing.T, watcher, joiner *coord.Client) {
				var last *coord.Hold
				for i := range tt.members {
					h, err := group.New[int](joiner, "x").Join(t.Context(), i)
					expect.OK(t, err)
					defer h.Release()
					last = h
				}
				var left time.Time
				for members, err := range group.New[int](watcher, "x").Watch(t.Context()) {
					expect.OK(t, err)
					if len(members) < tt.members {
						break
					}
					expect.OK(t, last.Release())
					left = time.Now()
				}
				expect.Equal(t, "the rest", time.Since(left)-tt.listTime, tt.rest)
			})
		})
	}
}
