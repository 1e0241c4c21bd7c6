package zookeeper_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/faultproxy"
	"github.com/interlock/interlock/internal/test/testserver/zkserver"
)

// These tests reach states of the driver that the engine makes rare.

type events chan string

func (e events) Removed(_ driver.Topic, ids ...string) { e <- "removed " + strings.Join(ids, " ") }
func (e events) Rewritten(t driver.Topic, id string)   { e.Doubt(t, id) }
func (e events) Doubt(_ driver.Topic, id string)       { e <- "doubt " + id }
func (e events) Changed(t driver.Topic)                { e <- "changed " + string(t.Space) }
func (e events) Reset()                                { e <- "reset" }
func (e events) Expired()                              { e <- "expired" }
func (e events) Lapsed(driver.Lapse)                   {}

type session struct {
	driver.Session
	driver.Follower
	driver.Promoter
	driver.Downgrader
	t      *testing.T
	ctx    context.Context
	events events
}

var queue = driver.Topic{Space: driver.Queue, Name: "/p"}

func connect(t *testing.T, url string, ttl time.Duration) *session {
	t.Helper()
	store, err := driver.Open(url)
	expect.OK(t, err)
	s := &session{t: t, ctx: expect.Context(t), events: make(events, 1000)}
	s.Session, err = store.Connect(s.ctx, driver.SessionConfig{TTL: ttl, Events: s.events})
	expect.OK(t, err)
	s.Follower, s.Promoter, s.Downgrader = s.Session.(driver.Follower), s.Session.(driver.Promoter), s.Session.(driver.Downgrader)
	t.Cleanup(func() {
		defer s.Close()
		expect.OK(t, s.End(s.ctx))
	})
	return s
}

// fresh returns a session under a new root, that root, and a plain client.
func fresh(t *testing.T) (*session, string, *zk.Conn) {
	t.Helper()
	cluster, root := shared.Get(t), newPath()
	return connect(t, cluster.URL(root[1:]), time.Minute), root, plainClient(t, cluster)
}

func (s *session) enqueue(topic driver.Topic, label driver.Label) driver.Entry {
	s.t.Helper()
	own, _, err := s.Enqueue(s.ctx, topic, driver.Claim{ID: label.NewID(), WantList: true})
	expect.OK(s.t, err)
	return own
}

func (s *session) wantList(topic driver.Topic, kind driver.Kind, want ...driver.Entry) {
	s.t.Helper()
	got, err := s.List(s.ctx, topic, kind)
	expect.OK(s.t, err)
	if !slices.EqualFunc(got, want, func(a, b driver.Entry) bool { return a.ID == b.ID && a.Kind == b.Kind && a.Promoted == b.Promoted }) {
		s.t.Fatalf("listed %v, want %v", got, want)
	}
}

func (s *session) wantEvent(want string) {
	s.t.Helper()
	expect.Equal(s.t, "event", expect.Next(s.t, want, s.events), want)
}

func (s *session) get(topic driver.Topic) driver.Record {
	s.t.Helper()
	r, err := s.Get(s.ctx, topic)
	expect.OK(s.t, err)
	return r
}

func (s *session) swap(topic driver.Topic, old, stamp string) error {
	return s.Swap(s.ctx, topic, driver.Swap{Old: old, New: driver.Record{Stamp: stamp, Data: []byte(stamp)}})
}

func TestMergedWritesKeepTheirOwnTokensAndErrors(t *testing.T) {
	s, _, conn := fresh(t)
	var wg sync.WaitGroup
	entries := make([]driver.Entry, 120)
	for i := range entries {
		wg.Go(func() {
			topic := driver.Topic{Space: driver.Queue, Name: fmt.Sprint("/p", i%40)}
			own, _, err := s.Enqueue(s.ctx, topic, driver.Claim{ID: driver.Label{Kind: driver.Mutex}.NewID(), WantList: true})
			goneErr := s.Remove(s.ctx, topic, driver.Entry{ID: own.ID, Ref: own.Ref + "0"})
			if err != nil || !errors.Is(goneErr, driver.ErrGone) {
				t.Errorf("enqueue: %v; removal of a missing node: %v", err, goneErr)
			}
			entries[i] = own
		})
	}
	wg.Wait()
	for i, e := range entries {
		_, stat, err := conn.Get(e.Ref)
		expect.OK(t, err)
		expect.Equal(t, "token", e.Token, stat.Czxid)
		if e.Token == entries[(i+40)%len(entries)].Token {
			t.Fatal("two entries of one name share a token")
		}
	}
}

func TestUnansweredDowngrade(t *testing.T) {
	s, _, _ := fresh(t)
	writer := s.enqueue(queue, driver.Label{Kind: driver.Writer})
	next := s.enqueue(queue, driver.Label{Kind: driver.Writer})
	_, err := s.Follow(s.ctx, queue, writer)
	expect.OK(t, err)
	for range 2 {
		reader, err := s.Downgrade(s.ctx, queue, writer, nil)
		expect.OK(t, err)
		expect.Equal(t, "token", reader.Token, writer.Token)
	}
	s.wantEvent("doubt " + writer.ID)
	s.wantList(queue, driver.Writer, driver.Entry{ID: writer.ID, Kind: driver.Reader}, next)

	_, err = s.Follow(s.ctx, queue, writer)
	expect.Says(t, err, driver.ErrConflict)
	expect.OK(t, s.Rewrite(s.ctx, queue, writer, []byte("new")))
	read, err := s.Read(s.ctx, queue, writer)
	expect.OK(t, err)
	expect.Equal(t, "data", string(read.Data), "new")
	value := driver.Topic{Space: driver.Values, Name: queue.Name}
	expect.OK(t, s.Swap(s.ctx, value, driver.Swap{New: driver.Record{Stamp: "a"}, Guard: &writer}))
	expect.OK(t, s.Remove(s.ctx, queue, writer))
	expect.Says(t, s.Swap(s.ctx, value, driver.Swap{Old: "wrong", Guard: &writer}), driver.ErrGone)
	_, err = s.Downgrade(s.ctx, queue, writer, nil)
	expect.Says(t, err, driver.ErrGone)
}

func TestRewriteAndDowngradeCompareTheData(t *testing.T) {
	s, root, _ := fresh(t)
	other := connect(t, shared.Get(t).URL(root[1:]), time.Minute)
	writer := s.enqueue(queue, driver.Label{Kind: driver.Writer})
	_, err := s.Follow(s.ctx, queue, writer)
	expect.OK(t, err)
	expect.OK(t, other.Rewrite(s.ctx, queue, writer, []byte("asked")))
	s.wantEvent("doubt " + writer.ID)
	_, err = s.Downgrade(s.ctx, queue, writer, []byte("reading"))
	expect.Says(t, err, driver.ErrConflict)
	expect.Says(t, s.Rewrite(s.ctx, queue, writer, []byte("stale")), driver.ErrConflict)

	writer.Data = []byte("asked")
	reader, err := s.Downgrade(s.ctx, queue, writer, []byte("reading"))
	expect.OK(t, err)
	expect.Says(t, other.Rewrite(s.ctx, queue, writer, []byte("stale")), driver.ErrConflict)
	writer.Data = nil
	expect.OK(t, other.Rewrite(s.ctx, queue, writer, []byte("forced")))
	expect.OK(t, s.Remove(s.ctx, queue, reader))
	expect.Says(t, s.Rewrite(s.ctx, queue, reader, nil), driver.ErrGone)
}

func TestLeaseIsOneEntryOfSeveralNodes(t *testing.T) {
	s, root, conn := fresh(t)
	gate := s.enqueue(queue, driver.Label{Kind: driver.Permit, Weight: 3, Size: 5})
	next := s.enqueue(queue, driver.Label{Kind: driver.Permit, Weight: 1, Size: 5})
	lease, err := s.Promote(s.ctx, queue, gate)
	expect.OK(t, err)
	again, err := s.Promote(s.ctx, queue, gate)
	expect.OK(t, err)
	expect.Equal(t, "token when promoted again", again.Token, lease.Token)
	again, err = s.Read(s.ctx, queue, driver.Entry{ID: gate.ID})
	expect.OK(t, err)
	expect.Equal(t, "token when looked up by ID", again.Token, lease.Token)
	expect.Equal(t, "nodes", len(children(t, conn, root+"/p/leases")), 3)
	s.wantList(queue, driver.Permit, lease, next)

	expect.OK(t, conn.Delete(lease.Ref, -1))
	s.wantList(queue, driver.Permit, lease, next)
	expect.OK(t, s.Remove(s.ctx, queue, gate)) // as after a Promote that went unanswered
	expect.Equal(t, "nodes", len(children(t, conn, root+"/p/leases")), 0)
	_, err = s.Promote(s.ctx, queue, gate)
	expect.Says(t, err, driver.ErrGone)
}

func TestPromotionIsNoRemoval(t *testing.T) {
	s, root, _ := fresh(t)
	other := connect(t, shared.Get(t).URL(root[1:]), time.Minute)
	gate := s.enqueue(queue, driver.Label{Kind: driver.Permit, Weight: 1, Size: 1})
	for _, follower := range []*session{s, other} {
		_, err := follower.Follow(s.ctx, queue, gate)
		expect.OK(t, err)
	}
	lease, err := s.Promote(s.ctx, queue, gate)
	expect.OK(t, err)
	expect.Equal(t, "the owner's events", len(s.events), 0)
	other.wantEvent("doubt " + gate.ID)
	_, err = other.Follow(s.ctx, queue, gate)
	expect.Says(t, err, driver.ErrConflict)

	_, err = other.Follow(s.ctx, queue, lease)
	expect.OK(t, err)
	expect.OK(t, s.Remove(s.ctx, queue, lease))
	other.wantEvent("removed " + gate.ID)
}

func TestNamesInsideASemaphoreAreIndependent(t *testing.T) {
	s, _, _ := fresh(t)
	permit := s.enqueue(queue, driver.Label{Kind: driver.Permit, Weight: 1, Size: 1})
	for _, name := range []string{"/p/locks", "/p/leases", "/p/leases/lease-0000000000"} {
		topic := driver.Topic{Space: driver.Queue, Name: name}
		s.wantList(topic, driver.Mutex, s.enqueue(topic, driver.Label{Kind: driver.Mutex}))
	}
	s.wantList(queue, driver.Permit, permit)
	names, err := s.Names(s.ctx, "")
	expect.OK(t, err)
	slices.Sort(names)
	expect.Equal(t, "names", strings.Join(names, " "), "/p /p/leases /p/leases/lease-0000000000 /p/locks")

	mutex := s.enqueue(queue, driver.Label{Kind: driver.Mutex})
	s.wantList(queue, driver.Mutex, permit, mutex)
	s.wantList(queue, driver.Permit, mutex, permit)
}

func TestOversizedRequestSparesTheConnection(t *testing.T) {
	s, _, _ := fresh(t)
	name := "/" + strings.Repeat("x", driver.MaxName)
	gate := s.enqueue(driver.Topic{Space: driver.Queue, Name: name}, driver.Label{Kind: driver.Permit, Weight: 1024, Size: 1024})
	_, err := s.Promote(s.ctx, driver.Topic{Space: driver.Queue, Name: name}, gate)
	expect.Says(t, err, driver.ErrInvalid, "jute.maxbuffer")
	s.wantList(queue, driver.Mutex)
	expect.Equal(t, "reconnects", len(s.events), 0)
}

func TestStampOutlivesRecreation(t *testing.T) {
	s, _, _ := fresh(t)
	value := driver.Topic{Space: driver.Values, Name: "/v"}
	expect.OK(t, s.swap(value, "", "a"))
	expect.OK(t, s.swap(value, "a", ""))
	expect.OK(t, s.swap(value, "", ""))
	expect.OK(t, s.swap(value, "", ".."))
	expect.Says(t, s.swap(value, "a", "c"), driver.ErrConflict)
	expect.Says(t, s.swap(value, "", "c"), driver.ErrConflict)
	expect.Equal(t, "stamp", s.get(value).Stamp, "..")
}

func TestCachedSizesFollowChanges(t *testing.T) {
	cluster, root := shared.Get(t), newPath()[1:]
	route := newRoute(t, cluster)
	reader, writer := connect(t, cluster.URL(root, route.Addrs()...), expect.Patience), connect(t, cluster.URL(root), time.Minute)
	size := driver.Topic{Space: driver.Sizes, Name: "/s"}
	old := ""
	for _, stamp := range []string{"a", "b", "", "c"} {
		reader.wantList(queue, driver.Mutex) // its answer follows every earlier event
		expect.Equal(t, "stamp", reader.get(size).Stamp, old)
		if old != "" { // with no record, the directory may be reaped at any time
			before := route[0].Counters()
			expect.Equal(t, "cached stamp", reader.get(size).Stamp, old)
			expect.Equal(t, "stamp of another name", reader.get(driver.Topic{Space: driver.Sizes, Name: "/t"}).Stamp, "")
			expect.Equal(t, "requests", route[0].Counters().Sub(before).Writes, 0)
		}
		expect.OK(t, writer.swap(size, old, stamp))
		old = stamp
	}
}

func TestParentIsNoBarrier(t *testing.T) {
	s, root, conn := fresh(t)
	barrier := driver.Topic{Space: driver.Barriers, Name: "/b"}
	create(t, conn, root, 0)
	create(t, conn, root+"/b", 0)
	child := create(t, conn, root+"/b/child", 0)
	expect.Equal(t, "stamp", s.get(barrier).Stamp, "")
	expect.Says(t, s.swap(barrier, "", "a"), driver.ErrMismatch)
	expect.OK(t, conn.Delete(child, -1))
	expect.OK(t, s.swap(barrier, "", "a"))

	create(t, conn, child, 0)
	expect.OK(t, s.swap(barrier, s.get(barrier).Stamp, ""))
	expect.Equal(t, "stamp", s.get(barrier).Stamp, "")
}

func TestWatchesLeaveTheServer(t *testing.T) {
	s, root, _ := fresh(t)
	watched := func() bool {
		answer, err := zkserver.Ask(s.ctx, shared.Get(t).Addrs()[0], "wchp")
		expect.OK(t, err)
		return strings.Contains(answer, root)
	}
	_, err := s.Follow(s.ctx, queue, s.enqueue(queue, driver.Label{Kind: driver.Mutex}))
	expect.OK(t, err)
	expect.Equal(t, "watched", watched(), true)
	s.Unfollow(queue)
	expect.Until(t, "the entry's watch is gone", func() bool { return !watched() })

	missing := driver.Topic{Space: driver.Values, Name: "/v"}
	expect.OK(t, s.Watch(s.ctx, missing))
	s.get(missing)
	expect.Equal(t, "watched", watched(), true)
	s.Unwatch(missing)
	expect.Until(t, "the record's watch is gone", func() bool { return !watched() })
}

func TestExpiryOpensNoSecondSession(t *testing.T) {
	cluster, root := shared.Get(t), newPath()
	route, conn := newRoute(t, cluster), plainClient(t, cluster)
	s := connect(t, cluster.URL(root[1:], route.Addrs()...), 2*time.Second)
	s.enqueue(queue, driver.Label{Kind: driver.Mutex})
	route.Each((*faultproxy.Proxy).Cut)
	awaitChildren(t, conn, root+"/p", 0)
	route.Each((*faultproxy.Proxy).Heal)
	s.wantEvent("expired")
	before := route[0].Counters()
	_, _, err := s.Enqueue(s.ctx, queue, driver.Claim{ID: driver.Label{Kind: driver.Mutex}.NewID()})
	expect.Says(t, err, driver.ErrExpired)
	_, err = s.Renew(s.ctx)
	expect.Says(t, err, driver.ErrExpired)
	expect.Equal(t, "connections", route[0].Counters().Sub(before).Connections, 0)
}

func TestReconnectOverASlowLink(t *testing.T) {
	cluster := shared.Get(t)
	route := newRoute(t, cluster)
	s := connect(t, cluster.URL("", route.Addrs()...), 12*time.Second)
	route[0].Delay(600*time.Millisecond, 0) // a handshake takes longer than TTL/12
	defer route[0].Heal()
	route[0].Sever()
	s.wantEvent("reset")
}

// A new server may lag behind the events of the old one. A write catches it up.
func TestFirstReadAfterAReconnectFollowsAWrite(t *testing.T) {
	cluster := shared.Get(t)
	route := newRoute(t, cluster)
	s := connect(t, cluster.URL(newPath()[1:], route.Addrs()...), time.Minute)
	route[0].Sever()
	s.wantEvent("reset")
	for _, requests := range []int64{2, 1} {
		before := route[0].Counters()
		_, err := s.Relist(s.ctx, queue, driver.Mutex)
		expect.OK(t, err)
		expect.Equal(t, "requests", route[0].Counters().Sub(before).Writes, requests)
	}
}

func TestRemovalWaitsForAnAbandonedClaim(t *testing.T) {
	cluster, root := shared.Get(t), newPath()
	route, conn := newRoute(t, cluster), plainClient(t, cluster)
	s := connect(t, cluster.URL(root[1:], route.Addrs()...), time.Minute)
	route[0].Delay(20*time.Millisecond, 0) // making the parents takes several round trips
	id := driver.Label{Kind: driver.Mutex}.NewID()
	ctx, cancel := context.WithCancel(s.ctx)
	before, abandoned := route[0].Counters(), make(chan error)
	go func() {
		_, _, err := s.Enqueue(ctx, queue, driver.Claim{ID: id})
		abandoned <- err
	}()
	expect.Until(t, "the claim is under way", func() bool { return route[0].Counters().Sub(before).Writes > 0 })
	cancel()
	if err := expect.Next(t, "the claim", abandoned); !errors.Is(err, context.Canceled) {
		expect.OK(t, err)
	}
	expect.OK(t, s.Remove(s.ctx, queue, driver.Entry{ID: id}))
	expect.Equal(t, "nodes", len(children(t, conn, root+"/p")), 0)
}
