package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/test/testserver"
)

// withClient lends fn a client that no fault touches.
func (c *conductor) withClient(fn func(context.Context, *coord.Client) error) error {
	const limit = 10 * time.Minute
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	client, err := openPatiently(ctx, coord.Open, c.cluster.URL(root, c.entrances()...))
	if err != nil {
		return err
	}
	return errors.Join(fn(ctx, client), client.Close())
}

// baseline measures the store once it has whatever first use leaves for good.
func (c *conductor) baseline() (testserver.Footprint, error) {
	err := c.withClient(func(ctx context.Context, client *coord.Client) error {
		if !c.keepsRecords() {
			return nil
		}
		return removeRecords(ctx, client, 0, newJournal())
	})
	if err != nil {
		return testserver.Footprint{}, err
	}
	return c.cluster.Footprint()
}

// expect notes a violation unless try succeeds in time, and reports whether it did.
func (c *conductor) expect(r rule, try func() error) bool {
	err := retry(c.patience, try)
	if err != nil {
		c.violate(r, "after %v: %v", c.patience, err)
	}
	return err == nil
}

func retry(limit time.Duration, try func() error) error {
	deadline := time.Now().Add(limit)
	for {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// settle checks that the healed system works, and then that it goes quiet.
func (c *conductor) settle(baseline testserver.Footprint) error {
	healed := now()
	c.retireRoles(healed)
	if !c.expect(ruleNoCrash, func() error { return c.allSucceeded(healed, string(kindIdle)) }) {
		c.dumpStacks()
		return nil
	}
	epochs := int(time.Duration(now()-c.start)/epochLength) + 1
	err := c.withClient(func(ctx context.Context, client *coord.Client) error {
		// The workers' sessions are still alive, so expiry hides no orphan.
		clean := c.expect(ruleNothingLeft, c.noEntries(ctx, client))
		c.closeWorkers()
		for epoch := 0; clean && c.keepsRecords() && epoch < epochs; epoch++ {
			if err := removeRecords(ctx, client, epoch, c.journal); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && len(c.violations) == 0 {
		c.expect(ruleNothingLeft, func() error { return c.backTo(baseline) })
	}
	return err
}

// retireRoles stops each role once every worker has succeeded in it. On a busy
// machine that makes room for the slower roles, so only a stuck one fails.
func (c *conductor) retireRoles(healed instant) {
	var active []string
	for _, r := range rolesFor(c.keepsRecords()) {
		active = append(active, r.name)
	}
	retireIf := func(done func(role string) bool) {
		active = slices.DeleteFunc(active, func(role string) bool {
			if !done(role) {
				return false
			}
			for _, s := range c.seats {
				_, _ = fmt.Fprintln(s.stdin, role) // a crash is reported when the seat is emptied
			}
			return true
		})
	}
	c.expect(ruleResumes, func() error {
		retireIf(func(role string) bool { return role != leaderRole && c.allSucceeded(healed, role) == nil })
		return c.allSucceeded(healed, active...)
	})
	retireIf(func(string) bool { return true })
}

func (c *conductor) allSucceeded(since instant, actors ...string) error {
	var stuck []string
	for _, s := range c.seats {
		for _, actor := range actors {
			if !c.journal.succeededSince(performer{s.number, actor}, since) {
				stuck = append(stuck, fmt.Sprintf("%v: %s", s, actor))
			}
		}
	}
	if len(stuck) > 0 {
		return fmt.Errorf("still waiting for %q", stuck)
	}
	return nil
}

// noEntries returns a check that every name that workers queued on is idle.
func (c *conductor) noEntries(ctx context.Context, client *coord.Client) func() error {
	queued := c.journal.history().byName(func(o *op) bool {
		return o.Weight > 0 || ofKind(kindUpdate, kindDouble, kindGather, kindMember)(o)
	})
	return func() error {
		for ; len(queued) > 0; queued = queued[1:] {
			name := queued[0][0].Name
			entries, err := client.Inspect(ctx, name)
			if err != nil {
				return err
			}
			if len(entries) > 0 {
				return fmt.Errorf("%s still has %+v", name, entries)
			}
		}
		return nil
	}
}

func (c *conductor) closeWorkers() {
	for _, s := range c.seats {
		_ = s.stdin.Close()
	}
	closed := c.expect(ruleNoCrash, func() error {
		for _, s := range c.seats {
			if !s.process.HasExited() {
				return fmt.Errorf("%v is still closing", s)
			}
		}
		return nil
	})
	if !closed {
		c.dumpStacks()
	}
}

func (c *conductor) dumpStacks() {
	for _, s := range c.seats {
		s.dumpStacks()
	}
}

func (c *conductor) backTo(baseline testserver.Footprint) error {
	f, err := c.cluster.Footprint()
	if err == nil && (f.Items > baseline.Items || f.Sessions > baseline.Sessions || f.Watches > baseline.Watches) {
		return fmt.Errorf("the store holds %+v, and began with %+v", f, baseline)
	}
	return err
}
