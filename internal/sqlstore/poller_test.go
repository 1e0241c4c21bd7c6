package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/test/faketime"
)

type unheeded struct{ driver.Events }

func (unheeded) Changed(driver.Topic)       {}
func (unheeded) Doubt(driver.Topic, string) {}

// A hundred entries a second pass through the queue, and reads show each.
func TestViewDoesNotGrowWhilePollsFail(t *testing.T) {
	const ttl, perSecond = 3 * time.Second, 100
	for name, fault := range map[string]func(context.Context) error{
		"at once":  func(context.Context) error { return errors.New("refused") },
		"silently": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		t.Run(name, func(t *testing.T) {
			faketime.Test(t, func(t *testing.T) {
				p := startPoller(driver.SessionConfig{TTL: ttl, Events: unheeded{}}, func(ctx context.Context, _ []question) (map[int]*snapshot, error) {
					return nil, fault(ctx)
				})
				defer p.close()
				if err := p.Watch(t.Context(), lock); err != nil {
					t.Fatal(err)
				}
				most := 0
				for token := range int64(60 * perSecond) {
					p.listed(lock, map[string]version{fmt.Sprint(token): {token: token + 1}})
					p.ifWatched(lock, func(v *view) { most = max(most, len(v.entries)) })
					time.Sleep(time.Second / perSecond)
				}
				if most == 0 || most > 2*perSecond {
					t.Fatalf("the view came to have %d entries", most)
				}
			})
		})
	}
}
