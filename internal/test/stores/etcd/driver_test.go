package etcd_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/faultproxy"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/etcdserver"
)

// events records what a session reports, as text.
type events chan string

func (e events) Removed(t driver.Topic, ids ...string) {
	e <- fmt.Sprint("removed ", t.Name, " ", slices.Sorted(slices.Values(ids)))
}
func (e events) Rewritten(t driver.Topic, id string) { e.Doubt(t, id) }
func (e events) Doubt(t driver.Topic, id string)     { e <- "doubt " + t.Name + " " + id }
func (e events) Changed(t driver.Topic)              { e <- "changed " + t.Name }
func (e events) Reset()                              { e <- "reset" }
func (e events) Expired()                            { e <- "expired" }
func (e events) Lapsed(driver.Lapse)                 {}

func (e events) expect(t *testing.T, want ...string) {
	t.Helper()
	for _, w := range want {
		if got := expect.Next(t, w, e); got != w {
			t.Fatalf("event %q, want %q", got, w)
		}
	}
}

func connect(t *testing.T, url string) (driver.Session, events) {
	t.Helper()
	store, err := driver.Open(url)
	expect.OK(t, err)
	t.Cleanup(store.Close)
	seen := make(events, 1<<12)
	session, err := store.Connect(expect.Context(t), driver.SessionConfig{TTL: expect.Patience, Events: seen})
	expect.OK(t, err)
	t.Cleanup(session.Close)
	return session, seen
}

func queue(name string) driver.Topic { return driver.Topic{Space: driver.Queue, Name: name} }

func newClaim() driver.Claim { return driver.Claim{ID: driver.Label{Kind: driver.Mutex}.NewID()} }

func enqueue(t *testing.T, s driver.Session, name string) driver.Entry {
	t.Helper()
	e, _, err := s.Enqueue(expect.Context(t), queue(name), newClaim())
	expect.OK(t, err)
	return e
}

func renew(s driver.Session) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := s.Renew(ctx)
		return err
	}
}

func TestEventsCoverOneNameAndKeepStepsWhole(t *testing.T) {
	onShared(t, func(t *testing.T, cluster *testserver.Cluster) {
		ctx, url := expect.Context(t), cluster.URL(newRoot())
		watcher, seen := connect(t, url)
		other, _ := connect(t, url)
		expect.OK(t, watcher.Watch(ctx, queue("/a")))
		enqueue(t, other, "/a/nested")
		enqueue(t, other, "/ab")
		first := enqueue(t, other, "/a")
		seen.expect(t, "changed /a")
		second := enqueue(t, other, "/a")
		expect.OK(t, watcher.Rewrite(ctx, queue("/a"), first, []byte("new")))
		seen.expect(t, "changed /a", "doubt /a "+first.ID)
		expect.OK(t, other.End(ctx))
		seen.expect(t, fmt.Sprint("removed /a ", slices.Sorted(slices.Values([]string{first.ID, second.ID}))))
	})
}

func TestRewriteComparesTheData(t *testing.T) {
	onShared(t, func(t *testing.T, cluster *testserver.Cluster) {
		ctx := expect.Context(t)
		s, _ := connect(t, cluster.URL(newRoot()))
		e := enqueue(t, s, "/a")
		expect.OK(t, s.Rewrite(ctx, queue("/a"), e, []byte("first")))
		if err := s.Rewrite(ctx, queue("/a"), e, []byte("stale")); !errors.Is(err, driver.ErrConflict) {
			t.Errorf("Rewrite from stale data gave %v", err)
		}
		expect.OK(t, s.Rewrite(ctx, queue("/a"), driver.Entry{ID: e.ID}, []byte("forced")))
		e.Data = []byte("forced")
		expect.OK(t, s.Rewrite(ctx, queue("/a"), e, nil))
		expect.OK(t, s.Remove(ctx, queue("/a"), e))
		if err := s.Rewrite(ctx, queue("/a"), e, nil); !errors.Is(err, driver.ErrGone) {
			t.Errorf("Rewrite of a removed entry gave %v", err)
		}
	})
}

func TestAForeignKeyUsedAgainIsAnotherEntry(t *testing.T) {
	onShared(t, func(t *testing.T, cluster *testserver.Cluster) {
		ctx, root := expect.Context(t), newRoot()
		peer := plainClient(t, cluster.Addrs()...)
		s, seen := connect(t, cluster.URL(root))
		expect.OK(t, s.Watch(ctx, queue("/a")))
		key := "/" + root + "/a/694d"
		putAndList := func() driver.Entry {
			_, err := peer.Put(ctx, key, "")
			expect.OK(t, err)
			seen.expect(t, "changed /a")
			listing, err := s.List(ctx, queue("/a"), driver.Mutex)
			if err != nil || len(listing) != 1 || listing[0].Data == nil {
				t.Fatalf("List = %v, %v", listing, err)
			}
			return listing[0]
		}
		old := putAndList()
		_, err := peer.Delete(ctx, key)
		expect.OK(t, err)
		seen.expect(t, "doubt /a ")
		current := putAndList()

		_, readErr := s.Read(ctx, queue("/a"), old)
		for _, err := range []error{readErr, s.Rewrite(ctx, queue("/a"), old, nil), s.Remove(ctx, queue("/a"), old)} {
			if !errors.Is(err, driver.ErrGone) {
				t.Errorf("a call on the old entry gave %v", err)
			}
		}
		expect.OK(t, s.Remove(ctx, queue("/a"), current))
	})
}

// A watch resumed at a compacted deletion skips it on some servers.
func TestAWatchIsNeverResumed(t *testing.T) {
	onShared(t, func(t *testing.T, cluster *testserver.Cluster) {
		ctx, root, route := expect.Context(t), newRoot(), newRoute(t, cluster)
		watcher, seen := connect(t, cluster.URL(root, route.Addrs()...))
		other, _ := connect(t, cluster.URL(root))
		expect.OK(t, watcher.Watch(ctx, queue("/a")))
		e := enqueue(t, other, "/a")
		seen.expect(t, "changed /a")

		route.Each((*faultproxy.Proxy).Cut)
		expect.OK(t, other.Remove(ctx, queue("/a"), e))
		expect.OK(t, cluster.Compact())
		route.Each((*faultproxy.Proxy).Heal)
		seen.expect(t, "reset")

		enqueue(t, other, "/a")
		expect.OK(t, watcher.Watch(ctx, queue("/b")))
		enqueue(t, other, "/b")
		seen.expect(t, "changed /b")
	})
}

func TestConcurrentWritesShareTransactionsButNotTokens(t *testing.T) {
	onShared(t, func(t *testing.T, cluster *testserver.Cluster) {
		const names, each = 100, 3
		ctx, route := expect.Context(t), newRoute(t, cluster)
		s, _ := connect(t, cluster.URL(newRoot(), route.Addrs()...))
		route[0].Delay(20*time.Millisecond, 0)
		var tokens [names * each]int64
		var all sync.WaitGroup
		for i := range tokens {
			all.Go(func() {
				claim := newClaim()
				claim.WantList = true
				if i%20 == 0 {
					claim.Data = make([]byte, driver.MaxData)
				}
				own, listing, err := s.Enqueue(ctx, queue(fmt.Sprint("/", i/each)), claim)
				if last := len(listing) - 1; err != nil || listing[last].ID != own.ID || listing[last].Token != own.Token {
					t.Errorf("entry %d is not last in its listing: %v", i, err)
				}
				tokens[i] = own.Token
			})
		}
		all.Wait()
		distinct := func(tokens []int64) int { return len(slices.Compact(slices.Sorted(slices.Values(tokens)))) }
		for ofName := range slices.Chunk(tokens[:], each) {
			if distinct(ofName) != each {
				t.Errorf("entries of one name have the tokens %v", ofName)
			}
		}
		if n := distinct(tokens[:]); n > len(tokens)/2 {
			t.Errorf("%d writes took %d transactions", len(tokens), n)
		}
	})
}

func TestARefusedEnqueueFailsNoRemoval(t *testing.T) {
	faults := map[string]func(*testing.T, driver.Session, *clientv3.Client){
		"expired": func(t *testing.T, s driver.Session, _ *clientv3.Client) { expect.OK(t, s.End(expect.Context(t))) },
		"space exceeded": func(t *testing.T, _ driver.Session, admin *clientv3.Client) {
			alarm := &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_ACTIVATE, Alarm: etcdserverpb.AlarmType_NOSPACE}
			_, err := etcdserverpb.NewMaintenanceClient(admin.ActiveConnection()).Alarm(expect.Context(t), alarm)
			expect.OK(t, err)
		},
	}
	for cause, inject := range faults {
		t.Run(cause, func(t *testing.T) {
			onPrivate(t, etcdserver.Config{}, func(t *testing.T, cluster *testserver.Cluster) {
				ctx, route := expect.Context(t), newRoute(t, cluster)
				owner, _ := connect(t, cluster.URL("r"))
				s, _ := connect(t, cluster.URL("r", route.Addrs()...))
				var entries []driver.Entry
				for range 20 {
					entries = append(entries, enqueue(t, owner, "/a"))
				}
				inject(t, s, plainClient(t, cluster.Addrs()...))
				route[0].Delay(20*time.Millisecond, 0)
				var all sync.WaitGroup
				for _, e := range entries {
					all.Go(func() {
						if _, _, err := s.Enqueue(ctx, queue("/"+e.ID), newClaim()); err == nil || !strings.Contains(err.Error(), cause) {
							t.Errorf("Enqueue: %v", err)
						}
					})
					all.Go(func() {
						if err := s.Remove(ctx, queue("/a"), e); err != nil {
							t.Errorf("Remove: %v", err)
						}
					})
				}
				all.Wait()
			})
		})
	}
}

func TestASickMemberIsLeft(t *testing.T) {
	onPrivate(t, etcdserver.Config{Nodes: 3, ProxyPeers: true}, func(t *testing.T, cluster *testserver.Cluster) {
		for _, fault := range []struct {
			name       string
			begin, end func(*testserver.Node) error
		}{
			{"frozen", (*testserver.Node).Pause, (*testserver.Node).Resume},
			{"isolated", (*testserver.Node).Isolate, func(n *testserver.Node) error { n.Rejoin(); return nil }},
		} {
			t.Run(fault.name, func(t *testing.T) {
				leader, err := cluster.Leader()
				expect.OK(t, err)
				url := cluster.URL(newRoot(), append([]string{leader.Addr}, cluster.Addrs()...)...)
				s, seen := connect(t, url)
				expect.OK(t, fault.begin(leader))
				eventually(t, renew(s))
				seen.expect(t, "reset")
				late, _ := connect(t, url)
				eventually(t, renew(late))
				expect.OK(t, fault.end(leader))
				expect.OK(t, cluster.AwaitReady())
			})
		}
	})
}

func TestAnIsolatedLeaderConfirmsNoRenewal(t *testing.T) {
	onPrivate(t, etcdserver.Config{Nodes: 3, ProxyPeers: true}, func(t *testing.T, cluster *testserver.Cluster) {
		leader, err := cluster.Leader()
		expect.OK(t, err)
		s, _ := connect(t, cluster.URL("r", leader.Addr))
		expect.OK(t, leader.Isolate())
		ctx, cancel := context.WithTimeout(expect.Context(t), time.Second)
		defer cancel()
		if _, err := s.Renew(ctx); driver.IsDefinite(err) {
			t.Errorf("Renew without a quorum gave %v", err)
		}
		leader.Rejoin()
		eventually(t, renew(s))
	})
}
