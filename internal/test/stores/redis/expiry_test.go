package redis_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/faultproxy"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/redisserver"
	"github.com/interlock/interlock/mutex"
)

// awaitDeadline waits until no session with this TTL has time left, by the server's clock.
func (a admin) awaitDeadline(t *testing.T, ttl time.Duration) {
	t.Helper()
	expect.Until(t, "the deadline has passed", func() bool {
		clock := a.strings("time")
		seconds, _ := strconv.ParseInt(clock[0], 10, 64)
		micros, _ := strconv.ParseInt(clock[1], 10, 64)
		ahead := a.strings("zrangebylex", locksKey, fmt.Sprintf("[d %016d", seconds*1e6+micros), "(d!")
		return !strings.Contains(strings.Join(ahead, " ")+" ", fmt.Sprint("-", ttl.Microseconds(), " "))
	})
}

func (a admin) entries() int {
	n, _ := a("zlexcount", locksKey, "[e ", "(e!").Int()
	return n
}

// backdateLapse makes the server look long up, which spares a client with a long TTL its grace period.
func (a admin) backdateLapse() {
	lapse := a.strings("zrangebylex", locksKey, "[l ", "(l!")[0]
	a("eval", `redis.call('ZREM', KEYS[1], ARGV[1]) return redis.call('ZADD', KEYS[1], 0, ARGV[2])`,
		1, locksKey, lapse, "l 0000000000000001"+lapse[len("l ")+16:])
}

// One client follows the failover, and so stops renewing on the old primary. The other
// hears nothing of it, and would be next if that session expired there.
func TestAReplacedPrimaryExpiresNoSurvivor(t *testing.T) {
	const ttl = 5 * time.Second
	d := group(t)
	route, err := testserver.NewRoute(d.Addrs()[2:]...)
	expect.OK(t, err)
	t.Cleanup(route.Close)
	old := adminOf(t, d.Cluster, 0, "")
	survivor := expect.Client(t, d.URL(""), coord.WithSessionTTL(ttl))
	old.backdateLapse()
	straggler := expect.Client(t, d.URL("", route.Addrs()...), coord.WithSessionTTL(2*time.Minute))
	held, ahead := expect.Lock(t, survivor, "held"), expect.Lock(t, straggler, "awaited")
	expect.Queue(t, survivor, "awaited")
	expect.Until(t, "the replica has the entries", func() bool { return adminOf(t, d.Cluster, 1, "").entries() == 3 })
	before, err := survivor.Inspect(expect.Context(t), "awaited")
	expect.OK(t, err)

	route.Each((*faultproxy.Proxy).Cut)
	expect.OK(t, d.Nodes[0].Isolate())
	expect.OK(t, ahead.Release())
	old.awaitDeadline(t, ttl)
	for name, fault := range map[string]string{"held": "two holders", "awaited": "a waiter with a lower token was passed over"} {
		if h, err := mutex.New(straggler, name).TryLock(expect.Context(t)); err == nil {
			t.Errorf("%s: the old primary gave the token %d", fault, h.Token())
			_ = h.Release()
		} else {
			expect.Is(t, err, coord.ErrLocked)
		}
	}
	expect.Kept(t, ttl, held)
	places, err := survivor.Inspect(expect.Context(t), "awaited")
	expect.OK(t, err)
	if len(places) == 0 || places[len(places)-1].Token != before[1].Token {
		t.Errorf("the waiter lost its place: the queue went from %+v to %+v", before, places)
	}
}

// The newcomer has asked the Sentinels only before it first read the server's clock.
func TestUnderSentinelANewcomerFindsADeadHoldersLockFree(t *testing.T) {
	d := deploy(t, redisserver.Config{Topology: redisserver.Sentinel})
	url := strings.Replace(d.URL(""), "accept=two-holders&", "", 1)
	dead, _ := connect(t, url, time.Second)
	enqueue(t, dead, "/q", "a")
	adminOf(t, d.Cluster, 0, "").awaitDeadline(t, time.Second)
	newcomer, _ := connect(t, url, time.Minute)
	listing, err := newcomer.List(t.Context(), queue("/q"), driver.Unknown)
	expect.OK(t, err)
	expect.Equal(t, "entries", len(listing), 0)
}

func queue(name string) driver.Topic { return driver.Topic{Space: driver.Queue, Name: name} }

// concurrently calls fn with each number below n.
func concurrently(t *testing.T, n int, fn func(i int) error) {
	t.Helper()
	var calls errgroup.Group
	calls.SetLimit(128)
	for i := range n {
		calls.Go(func() error { return fn(i) })
	}
	expect.OK(t, calls.Wait())
}

// fill gives s n entries, in the queues that name gives.
func fill(t *testing.T, s driver.Session, n int, name func(i int) string) {
	t.Helper()
	concurrently(t, n, func(i int) error {
		_, _, err := s.Enqueue(t.Context(), queue(name(i)), driver.Claim{ID: fmt.Sprint(i), Data: []byte("data")})
		return err
	})
}

func apart(i int) string { return fmt.Sprintf("/%05d", i) }

// expire gives the session with this TTL a deadline in the past.
func (a admin) expire(ttl time.Duration) {
	for _, member := range a.strings("zrangebylex", locksKey, "[s ", "(s!") {
		if fields := strings.Fields(member); strings.HasSuffix(fields[1], fmt.Sprint("-", ttl.Microseconds())) {
			const past = "0000000000000001"
			a("zrem", locksKey, member, "d "+fields[2]+" "+fields[1])
			a("zadd", locksKey, 0, "s "+fields[1]+" "+past, 0, "d "+past+" "+fields[1])
		}
	}
}

func TestALargeSessionExpiresInSteps(t *testing.T) {
	const n, mostInAStep = 4000, 500
	c, do := standalone(t, redisserver.Config{})
	other, _ := connect(t, c.URL(""), time.Minute)
	dying, told := connect(t, c.URL(""), time.Hour)
	fill(t, dying, n, apart)
	do.expire(time.Hour)

	last := queue(apart(n - 1))
	listing, err := other.List(t.Context(), last, driver.Unknown)
	expect.OK(t, err)
	expect.Equal(t, "entries in the queue that was asked for", len(listing), 0)
	if gone := n - do.entries(); gone > mostInAStep {
		t.Fatalf("one request removed %d entries", gone)
	}

	told.next(t, "expired")
	_, err = dying.Renew(t.Context())
	expect.Is(t, err, driver.ErrExpired)
	_, _, err = dying.Enqueue(t.Context(), last, driver.Claim{ID: "late"})
	expect.Is(t, err, driver.ErrExpired)
	guarded := driver.Swap{New: driver.Record{Stamp: "1"}, Guard: &driver.Entry{ID: fmt.Sprint(n - 2)}}
	expect.Is(t, dying.Swap(t.Context(), driver.Topic{Space: driver.Values, Name: apart(n - 2)}, guarded), driver.ErrGone)

	reaper, _ := other.(driver.Reaper)
	_, err = reaper.Reap(t.Context())
	expect.OK(t, err)
	expect.OK(t, other.End(t.Context()))
	expect.Equal(t, "members, of which the last token and lapse stay", do("zcard", locksKey).Val(), any(int64(2)))
}

func TestALargeSessionEndsInSteps(t *testing.T) {
	const n, mostInAStep = 4000, 500
	c, do := standalone(t, redisserver.Config{})
	s, _ := connect(t, c.URL(""), time.Minute)
	fill(t, s, n, apart)
	inventory, _ := s.(driver.Inventory)
	owned, err := inventory.Owned(t.Context())
	expect.OK(t, err)
	expect.Equal(t, "queues with an entry of the session", len(owned), n)

	do("config", "set", "maxmemory", 1) // which must not keep it from ending
	before := do.calls("evalsha")
	expect.OK(t, s.End(t.Context()))
	if steps := do.calls("evalsha") - before; steps < n/mostInAStep {
		t.Errorf("%d entries went in %d steps", n, steps)
	}
	expect.Equal(t, "members, of which the last token and lapse stay", do("zcard", locksKey).Val(), any(int64(2)))
}

// A double barrier's parties must not see half of a session's entries.
func TestASessionLeavesAQueueInOneStep(t *testing.T) {
	const parties = 4 * 1024 // each with its marks
	c, _ := standalone(t, redisserver.Config{})
	watcher, heard := connect(t, c.URL(""), time.Minute)
	s, _ := connect(t, c.URL(""), time.Minute)
	fill(t, s, 100+parties, func(i int) string { return apart(min(i, 100)) })
	expect.OK(t, watcher.Watch(t.Context(), queue(apart(100))))
	expect.OK(t, s.End(t.Context()))
	expect.Equal(t, "words in the first news", len(strings.Fields(expect.Next(t, "news", heard))), 1+parties)
}
