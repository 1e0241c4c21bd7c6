//go:build unix

package postgres_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/faultproxy"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/pgserver"
	"github.com/interlock/interlock/mutex"
)

func quietServer(t *testing.T) *testserver.Cluster {
	return testserver.Require(t, pgserver.Config{Settings: []string{"autovacuum=off", "bgwriter_lru_maxpages=0"}})
}

// stopLogWriter sees to it that only a commit that waits for the log gets there.
func stopLogWriter(t *testing.T, cluster *testserver.Cluster) {
	writer := asker(t, cluster)("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'")
	expect.OK(t, syscall.Kill(writer, syscall.SIGSTOP))
}

// A session is a driver's, and counts its resets.
type session struct {
	driver.Session
	resets
}

type resets struct {
	driver.Events
	n atomic.Int64
}

func (r *resets) Reset() { r.n.Add(1) }

func connect(t *testing.T, url string) *session {
	store, err := driver.Open(url)
	expect.OK(t, err)
	s := new(session)
	s.Session, err = store.Connect(expect.Context(t), driver.SessionConfig{TTL: time.Hour, Events: &s.resets, Logger: slog.New(slog.DiscardHandler)})
	expect.OK(t, err)
	t.Cleanup(s.Close)
	return s
}

var topic = driver.Topic{Space: driver.Queue, Name: "/x"}

func TestOnlyAHoldersReleaseSkipsTheFlush(t *testing.T) {
	cluster := quietServer(t)
	ctx, listens, polls := expect.Context(t), connect(t, cluster.URL("")), connect(t, cluster.URL("")+"&poll=true")
	stopLogWriter(t, cluster)
	ask := asker(t, cluster)
	for name, c := range map[string]struct {
		owner, remover driver.Session
		kind           driver.Kind
		ctx            context.Context
		flushes        bool
	}{
		"a holder's release":  {listens, listens, driver.Mutex, driver.Urgent(ctx), false},
		"a break of its own":  {listens, listens, driver.Mutex, ctx, true},
		"another's entry":     {polls, listens, driver.Mutex, driver.Urgent(ctx), true},
		"a leader":            {listens, listens, driver.Candidate, driver.Urgent(ctx), true},
		"a client that polls": {polls, polls, driver.Mutex, driver.Urgent(ctx), true},
	} {
		const flushed = "SELECT (pg_current_wal_flush_lsn() - '0/0')::bigint"
		start := ask(flushed)
		entry, _, err := c.owner.Enqueue(ctx, topic, driver.Claim{ID: driver.Label{Kind: c.kind}.NewID()})
		expect.OK(t, err)
		claimed := ask(flushed)
		expect.OK(t, c.remover.Remove(c.ctx, topic, entry))
		expect.Equal(t, name+": the claim and the removal are flushed", []bool{claimed > start, ask(flushed) > claimed}, []bool{true, c.flushes})
	}
}

func TestAReleaseThatACrashUndidIsRepeated(t *testing.T) {
	cluster := quietServer(t)
	ctx, long := expect.Context(t), coord.WithSessionTTL(10*time.Minute) // no heartbeat flushes the log, and no expiry helps
	wire := expect.Proxy(t, cluster.Nodes[0].Addr)
	a, b := expect.Client(t, cluster.URL("", wire.Addr()), long), expect.Client(t, cluster.URL(""), long)
	for attempt := 0; ; attempt++ { // any other commit in between would save the releases
		free, passed := fmt.Sprint("free", attempt), fmt.Sprint("passed", attempt)
		first, second := expect.Lock(t, a, free), expect.Lock(t, a, passed)
		granted := expect.Queue(t, b, passed)
		stopLogWriter(t, cluster)
		expect.OK(t, first.Release())
		expect.OK(t, second.Release())
		successor := granted()
		cluster.Nodes[0].Kill()
		wire.Blackhole(faultproxy.Both)
		expect.OK(t, cluster.Nodes[0].Restart())
		entries, err := b.Inspect(ctx, free)
		expect.OK(t, err)
		wire.Heal()
		wire.Sever()
		expect.Succeeds(t, first, expect.Lock(t, b, free))
		_, err = mutex.New(a, passed).TryLock(ctx)
		expect.Is(t, err, coord.ErrLocked)
		expect.OK(t, successor.Release())
		if len(entries) == 1 {
			return
		} else if attempt == 4 {
			t.Fatal("no crash undid a release")
		}
	}
}

// A crash breaks the connection, unless it comes while there is none.
func TestLosingAndRegainingTheConnectionBothReset(t *testing.T) {
	cluster, ctx := quietServer(t), expect.Context(t)
	wire := expect.Proxy(t, cluster.Nodes[0].Addr)
	s := connect(t, cluster.URL("", wire.Addr()))
	entry, _, err := s.Enqueue(ctx, topic, driver.Claim{ID: driver.Label{Kind: driver.Mutex}.NewID()})
	expect.OK(t, err)
	expect.OK(t, s.Remove(driver.Urgent(ctx), topic, entry))
	wire.Sever()
	expect.Until(t, "the loss is reported", func() bool { return s.n.Load() == 1 })
	_, err = s.Renew(ctx)
	expect.OK(t, err)
	expect.Equal(t, "resets", s.n.Load(), 2)
}
