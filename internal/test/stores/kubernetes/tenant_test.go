package kubernetes_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/faultproxy"
	"github.com/interlock/interlock/mutex"
)

// A tally counts a client's requests, apart from dry runs.
type tally struct{ watches, reads, writes atomic.Int64 }

func (n *tally) count(w http.ResponseWriter, r *http.Request, server http.Handler) {
	switch {
	case isWatch(r):
		n.watches.Add(1)
	case r.Method == http.MethodGet:
		n.reads.Add(1)
	case !r.URL.Query().Has("dryRun"):
		n.writes.Add(1)
	}
	server.ServeHTTP(w, r)
}

func TestClientIsAGoodTenant(t *testing.T) {
	const ttl = 5 * time.Second
	p := newPlace(t)
	var n tally
	c := p.behind(n.count, coord.WithSessionTTL(ttl))
	writesInATTL := func() int64 {
		before := n.writes.Load()
		time.Sleep(ttl)
		return n.writes.Load() - before
	}
	expect.Equal(t, "writes of Open", n.writes.Load(), 0)

	var holds []*coord.Hold
	for i := range 5 {
		holds = append(holds, expect.Lock(t, c, fmt.Sprint(i)))
	}
	for i := range holds {
		expect.Until(t, "each hold to say since when", func() bool {
			entries, err := c.Inspect(t.Context(), fmt.Sprint(i))
			return err == nil && !entries[0].HeldSince.IsZero()
		})
	}
	if beats := writesInATTL(); beats < 3 || beats > 6 {
		t.Errorf("a holder wrote %d times in a TTL, want 5", beats)
	}

	for _, h := range holds {
		expect.OK(t, h.Release())
	}
	expect.Until(t, "the session's Lease to go", func() bool { return len(p.leases("session")) == 0 })
	expect.Equal(t, "writes of an idle client", writesInATTL(), 0)
	expect.OK(t, expect.Lock(t, c, "again").Release())
	expect.Equal(t, "watches", n.watches.Load(), 1)
}

func TestRetryAfterIsHonoured(t *testing.T) {
	p := newPlace(t)
	var mu sync.Mutex
	var armed bool
	var arrivals []time.Time
	c := p.behind(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		mu.Lock()
		refuse := false
		if armed && r.Method == http.MethodPost {
			arrivals = append(arrivals, time.Now())
			refuse = len(arrivals) == 1
		}
		mu.Unlock()
		if refuse {
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		server.ServeHTTP(w, r)
	})
	kept := expect.Lock(t, c, "kept")
	mu.Lock()
	armed = true
	mu.Unlock()
	expect.OK(t, expect.Lock(t, c, "throttled").Release())
	expect.OK(t, kept.Release())
	mu.Lock()
	defer mu.Unlock()
	if len(arrivals) != 2 || arrivals[1].Sub(arrivals[0]) < 2*time.Second {
		t.Errorf("the writes came at %v, want two that are 2 s apart", arrivals)
	}
}

func TestRefusedTidyingPausesNoHeartbeat(t *testing.T) {
	const ttl = 5 * time.Second
	p := newPlace(t)
	wire := expect.Proxy(t, p.cluster.Nodes[0].Addr)
	expect.Lock(t, expect.Client(t, p.cluster.URL(p.root, wire.Addr()), coord.WithSessionTTL(ttl)), "dead")
	dead := p.only("session").Metadata.Name
	var refusals, beats atomic.Int64
	c := p.behind(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, dead) {
			refusals.Add(1)
			w.Header().Set("Retry-After", "60")
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		if refusals.Load() > 0 && r.Method == http.MethodPatch {
			beats.Add(1)
		}
		server.ServeHTTP(w, r)
	}, coord.WithSessionTTL(ttl))
	h := expect.Lock(t, c, "kept")
	wire.Blackhole(faultproxy.Both)
	defer wire.Heal()
	expect.Until(t, "heartbeats after the refusal", func() bool { return beats.Load() > 2 || h.Err() != nil })
	expect.OK(t, h.Err())
}

// A gateway's 404 must not pass for the API server's word that a holder's session is gone.
func TestGatewaysNotFoundProvesNothing(t *testing.T) {
	p := newPlace(t)
	var lying atomic.Bool
	var lies atomic.Int64
	c := p.behind(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if lying.Load() {
			lies.Add(1)
			http.NotFound(w, r)
			return
		}
		server.ServeHTTP(w, r)
	})
	h := expect.Lock(t, c, "lock")
	lying.Store(true)
	expect.Until(t, "renewals to be refused", func() bool { return lies.Load() > 8 })
	lying.Store(false)
	_, err := mutex.New(p.client(), "lock").TryLock(expect.Context(t))
	expect.Is(t, err, coord.ErrLocked)
	expect.OK(t, h.Release())
}

// A mute is a response that passes nothing on once it is set.
type mute struct {
	http.ResponseWriter
	set *atomic.Bool
}

func (m mute) Write(p []byte) (int, error) {
	if m.set.Load() {
		return len(p), nil
	}
	return m.ResponseWriter.Write(p)
}

func (m mute) Unwrap() http.ResponseWriter { return m.ResponseWriter }

func TestSilentWatchIsReplaced(t *testing.T) {
	p := newPlace(t)
	var muted atomic.Bool
	var watches atomic.Int64
	c := p.behind(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if isWatch(r) && watches.Add(1) == 1 {
			w = mute{w, &muted}
		}
		server.ServeHTTP(w, r)
	}, coord.WithSessionTTL(6*time.Second))
	h := expect.Lock(t, p.client(), "lock")
	granted := expect.Queue(t, c, "lock")
	muted.Store(true)
	expect.Until(t, "another watch", func() bool { return watches.Load() == 2 })
	expect.HandOff(t, h, granted)
}
