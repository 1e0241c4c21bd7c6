package redis_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver/redisserver"
)

// calls returns how often the server has run the commands that match a pattern.
func (a admin) calls(pattern string) (total int) {
	for _, match := range regexp.MustCompile(`cmdstat_(?:`+pattern+`):calls=(\d+)`).FindAllStringSubmatch(a("info", "commandstats").String(), -1) {
		n, _ := strconv.Atoi(match[1])
		total += n
	}
	return total
}

func TestALockAndAReleaseTakeFewCommands(t *testing.T) {
	c, do := standalone(t, redisserver.Config{})
	connect(t, c.URL(""), time.Minute) // the soonest deadline is then another's
	s, _ := connect(t, c.URL(""), time.Hour)
	enqueue(t, s, "/other", "a")
	do("config", "resetstat")
	own, _, err := s.Enqueue(t.Context(), queue("/q"), driver.Claim{ID: "a", WantList: true})
	expect.OK(t, err)
	expect.OK(t, s.Remove(t.Context(), queue("/q"), own))
	expect.Equal(t, "scripts", do.calls("evalsha|eval"), 2)
	expect.Equal(t, "commands within them", do.calls(`z\w+|time|publish`), 11)
}

func TestMergedWritesAnswerEachCaller(t *testing.T) {
	const n = 120
	c, do := standalone(t, redisserver.Config{})
	wire := expect.Proxy(t, c.Nodes[0].Addr)
	s, _ := connect(t, c.URL("", wire.Addr()), time.Minute)
	wire.Delay(50*time.Millisecond, 0)
	topic := func(i int) driver.Topic { return queue(apart(i % 3)) }
	before, own := do.calls("evalsha"), make([]driver.Entry, n)
	concurrently(t, n, func(i int) (err error) {
		claim := driver.Claim{ID: fmt.Sprint(i), Data: []byte(fmt.Sprint("data ", i)), WantList: i%4 > 0, Range: driver.Range{Limit: i % 2}}
		var listing []driver.Entry
		own[i], listing, err = s.Enqueue(t.Context(), topic(i), claim)
		switch {
		case err != nil:
		case !claim.WantList && listing != nil,
			claim.WantList && claim.Range.Limit == 1 && len(listing) != 1,
			claim.WantList && claim.Range.Limit == 0 && !slices.Contains(idsOf(listing), claim.ID):
			err = fmt.Errorf("%+v got the listing %v", claim, idsOf(listing))
		}
		return err
	})
	for name := range 3 {
		listing, err := s.List(t.Context(), topic(name), driver.Unknown)
		expect.OK(t, err)
		expect.Equal(t, "entries", len(listing), n/3)
		for _, e := range listing {
			i, _ := strconv.Atoi(e.ID)
			expect.Equal(t, "the stored entry", e, own[i])
		}
	}
	concurrently(t, n, func(i int) error {
		e, want := own[i], error(nil)
		if i%5 == 0 {
			e.ID, want = "missing", driver.ErrGone
		}
		if err := s.Remove(t.Context(), topic(i), e); !errors.Is(err, want) {
			return fmt.Errorf("removing %+v gave %s", e, fmt.Sprint(err))
		}
		return nil
	})
	expect.Equal(t, "entries left", do.entries(), n/5)
	if scripts := do.calls("evalsha") - before; scripts > n/2 {
		t.Errorf("%d writes took %d scripts", 2*n, scripts)
	}
}

func TestAnAbandonedWriteCostsOnlyItsConnection(t *testing.T) {
	c, do := standalone(t, redisserver.Config{})
	s, heard := connect(t, c.URL(""), time.Minute)
	expect.OK(t, s.Watch(t.Context(), queue("/q")))
	do("client", "pause", time.Minute.Milliseconds(), "write")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() {
		_, _, err := s.Enqueue(ctx, queue("/other"), driver.Claim{ID: "abandoned"})
		result <- err
	}()
	expect.Until(t, "the server has the write", func() bool { return strings.Contains(do("info", "clients").String(), "blocked_clients:1") })
	cancel()
	expect.Is(t, expect.Next(t, "the write's end", result), context.Canceled)

	do("client", "unpause")
	enqueue(t, s, "/q", "a")
	expect.OK(t, s.Remove(t.Context(), queue("/q"), driver.Entry{ID: "a"}))
	heard.next(t, "removed /q[a]") // and no reset
}
