// Package chaos runs worker processes on every recipe while it breaks them, their
// links and their store, and then checks the history that they recorded.
package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/test/testserver"
)

const (
	workerCount = 4
	root        = "chaos"
)

// Config describes a run.
type Config struct {
	Store    Store
	Seed     uint64        // chooses the faults and the work, but not their timing
	Duration time.Duration // for which new faults begin
	TTL      time.Duration // of sessions; 2 s by default, and 6 s on a store with lapses, so that holds outlast one
	Out      string        // the folder in which a failed run makes one for its evidence

	only     string        // if set, the one fault to use, always at its longest
	patience time.Duration // for each step of recovery; a minute by default
}

// A conductor owns everything in one run.
type conductor struct {
	Config
	cluster      *testserver.Cluster
	journal      *journal
	register     *Register
	rpc          *rpc.Server // serves the register
	logs         string      // a folder
	start        instant
	passwordFile string // "" unless workers log in with a password

	seatsMu   sync.Mutex // held by a fault that touches workers or their routes
	seats     []*seat
	processes int // started so far

	mu         sync.Mutex
	violations []violation
}

// Run makes one run; the end of ctx only cuts its faults short. An error means
// that the run itself broke down, and comes with a report if work had begun.
func Run(ctx context.Context, cfg Config) (*Report, error) {
	if !supported {
		return nil, fmt.Errorf("a chaos run needs Linux or macOS: %w", errors.ErrUnsupported)
	}
	if cfg.Store.lapses != nil {
		cfg.TTL = cmp.Or(cfg.TTL, 6*time.Second)
	}
	cfg.TTL, cfg.patience = cmp.Or(cfg.TTL, cfg.Store.ttl, 2*time.Second), cmp.Or(cfg.patience, time.Minute)
	cluster, err := cfg.Store.Start()
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	c := &conductor{Config: cfg, cluster: cluster, journal: newJournal(), rpc: rpc.NewServer()}
	c.register = &Register{journal: c.journal, readers: make(chan int)}
	if c.logs, err = os.MkdirTemp(cluster.Dir, "workers"); err != nil {
		return nil, err
	}
	if err := c.rpc.Register(c.register); err != nil {
		return nil, err
	}
	baseline, err := c.baseline()
	if err != nil {
		return nil, err
	}

	if c.Store.setPassword != nil {
		c.passwordFile = filepath.Join(c.logs, "..", "password")
		if err := c.changePassword(func() {}); err != nil {
			return nil, err
		}
	}

	c.start = now()
	err = c.shake(ctx)
	duration := time.Duration(now() - c.start)
	if err == nil {
		err = c.settle(baseline)
	}
	for _, s := range c.seats {
		c.killWorker(s)
		s.route.Close()
	}
	for _, node := range cluster.Nodes {
		node.Kill()
	}

	h, checking := c.journal.history(), time.Now()
	report := summarize(h, append(check(h), c.violations...))
	report.Store, report.Seed, report.Duration, report.CheckTime = cluster.Store, c.Seed, duration, time.Since(checking)
	if err != nil || report.Failed() {
		err = errors.Join(err, c.saveEvidence(report, h))
	}
	return report, err
}

// shake starts the workers, and inflicts faults on them and on the servers side by side.
func (c *conductor) shake(ctx context.Context) error {
	for range workerCount {
		route, err := testserver.NewRoute(c.entrances()...)
		if err != nil {
			return err
		}
		s := &seat{route: route}
		c.seats = append(c.seats, s)
		if err := c.startWorker(s); err != nil {
			return err
		}
	}
	// A fault that finds a worker still starting tests nothing.
	_ = retry(5*c.TTL, func() error { return c.allSucceeded(c.start, warmUpRole) })
	ctx, cancel := context.WithTimeout(ctx, c.Duration)
	defer cancel()
	lanes, ctx := errgroup.WithContext(ctx)
	lanes.Go(func() error { return c.inflict(ctx, workerFaults, 0, c.TTL*3/4) })
	lanes.Go(func() error {
		if c.Store.lapses != nil { // some come within the last one's grace period, and most after it
			return c.inflict(ctx, c.Store.lapses, 1, min(driver.MinGrace, c.Duration/2))
		}
		return c.inflict(ctx, c.serverFaults(), 1, c.TTL*5/2)
	})
	<-ctx.Done()
	return lanes.Wait()
}

func (c *conductor) keepsRecords() bool { return c.Store.lapses == nil }

// entrances are the addresses that clients are given. A standby takes its primary's.
func (c *conductor) entrances() []string {
	if c.cluster.Store == "postgres" {
		return c.cluster.Addrs()[:1]
	}
	return c.cluster.Addrs()
}

// violate notes a violation that the history does not show.
func (c *conductor) violate(r rule, format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.violations = append(c.violations, violation{rule: r, detail: fmt.Sprintf(format, args...)})
}
