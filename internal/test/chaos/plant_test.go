package chaos

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/etcdserver"
)

// plantVariable names the bug that workers plant in their driver.
const plantVariable = "INTERLOCK_CHAOS_PLANT"

var plants = map[string]struct {
	wrap   func(driver.Session) driver.Session
	breaks []rule // at least one of
}{
	"late loss signal": {
		func(s driver.Session) driver.Session { return lateLoss{s} },
		[]rule{ruleExclusion, rulePermits, ruleOneLeader},
	},
	"reused token": {
		func(s driver.Session) driver.Session { return reusedToken{s} },
		[]rule{ruleTokens},
	},
	"skipped clean-up": {
		func(s driver.Session) driver.Session { return skippedCleanUp{s} },
		[]rule{ruleNothingLeft},
	},
}

func TestPlantedBugsAreCaught(t *testing.T) {
	testserver.Extended(t)
	for name, plant := range plants {
		t.Run(name, func(t *testing.T) {
			t.Setenv(plantVariable, name)
			// A bug shows only if a fault finds the worker at the wrong moment, which for
			// the late loss signal is most runs.
			for seed := range uint64(20) {
				report := run(t, Config{
					Store: Store{Launcher: etcdserver.Config{}}, Seed: seed, Duration: 3 * time.Second, Out: t.TempDir(),
					only: "blackhole", patience: 10 * time.Second,
				})
				if slices.ContainsFunc(report.violations, func(v violation) bool { return slices.Contains(plant.breaks, v.rule) }) {
					return
				}
			}
			t.Errorf("no run broke any of %q", plant.breaks)
		})
	}
}

// lateLoss takes a renewal that went unanswered for one that succeeded.
type lateLoss struct{ driver.Session }

func (s lateLoss) Renew(ctx context.Context) (time.Time, error) {
	since, err := s.Session.Renew(ctx)
	if !driver.IsDefinite(err) {
		return time.Now(), nil
	}
	return since, err
}

// reusedToken gives entries that are close in time the same token.
type reusedToken struct{ driver.Session }

func (s reusedToken) Enqueue(ctx context.Context, t driver.Topic, c driver.Claim) (driver.Entry, []driver.Entry, error) {
	own, listing, err := s.Session.Enqueue(ctx, t, c)
	if t.Name == "/hot" {
		own.Token |= 63
		for i := range listing {
			listing[i].Token |= 63
		}
	}
	return own, listing, err
}

// skippedCleanUp claims to remove the entries of a name that workers soon
// move on from, and never does.
type skippedCleanUp struct{ driver.Session }

func (s skippedCleanUp) Remove(ctx context.Context, t driver.Topic, e driver.Entry) error {
	if t.Name == "/"+nameIn(0, guardedPrefix) {
		return nil
	}
	return s.Session.Remove(ctx, t, e)
}

func openWithPlant(ctx context.Context, url string, opts ...coord.Option) (*coord.Client, error) {
	plant, planted := plants[os.Getenv(plantVariable)]
	if !planted {
		return coord.Open(ctx, url, opts...)
	}
	store, err := driver.Open(url)
	if err != nil {
		return nil, err
	}
	client, err := engine.Open(ctx, plantedStore{store, plant.wrap}, opts...)
	return (*coord.Client)(client), err
}

type plantedStore struct {
	driver.Store
	wrap func(driver.Session) driver.Session
}

func (s plantedStore) Connect(ctx context.Context, cfg driver.SessionConfig) (driver.Session, error) {
	session, err := s.Store.Connect(ctx, cfg)
	if err != nil {
		return nil, err
	}
	switch session.(type) {
	case driver.Follower, driver.Reaper, driver.Promoter, driver.Downgrader:
		// Hiding one would be a second bug, and the test could pass for the wrong reason.
		panic(fmt.Sprintf("a plant would hide the optional methods of %T", session))
	}
	return s.wrap(session), nil
}
