package kubernetes_test

import (
	"context"
	"iter"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/interlock/interlock/coord"
	_ "github.com/interlock/interlock/coord/etcd"
	_ "github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/faultproxy"
	"github.com/interlock/interlock/internal/test/testserver/kubeserver"
	"github.com/interlock/interlock/leader"
)

// These cover leader.Lease as far as no other library is needed. The module
// internal/test/clientgo has it contend with client-go.

func (p place) election(c *coord.Client) *leader.Election[string] {
	return leader.New[string](c, "election", leader.Lease(p.root))
}

func (p place) campaign(c *coord.Client, self string) (elected func() *coord.Hold) {
	holds := make(chan *coord.Hold, 1)
	done := make(chan struct{})
	go func() {
		defer close(done)
		if h, err := p.election(c).Campaign(p.t.Context(), self); err == nil {
			holds <- h
		}
	}()
	p.t.Cleanup(func() { <-done })
	return func() *coord.Hold { return expect.Next(p.t, self+" to be elected", holds) }
}

func (p place) awaitCandidates(c *coord.Client, n int) {
	expect.Until(p.t, "the candidates to stand", func() bool {
		all, err := p.election(c).Candidates(p.t.Context())
		return err == nil && len(all) == n
	})
}

func TestLeaseIsHeldAndFreed(t *testing.T) {
	p := newPlace(t)
	a, b := p.client(coord.WithIdentity("pod-a")), p.client(coord.WithIdentity("pod-b"))
	first := p.campaign(a, "a")()
	if holder := p.only("shared").Spec.HolderIdentity; !strings.HasPrefix(holder, "pod-a_") {
		t.Errorf("the Lease's holder is %q", holder)
	}
	second := p.campaign(b, "b")
	p.awaitCandidates(a, 2)
	expect.HandOff(t, first, second)
	expect.Equal(t, "the holder after the last resigned", p.only("shared").Spec.HolderIdentity, "")
}

func TestLeaseKeepsApartTwoElections(t *testing.T) {
	p := newPlace(t)
	h := p.campaign(p.client(), "a")()
	other := leader.New[string](expect.Client(t, p.cluster.URL(p.root+"/other")), "other", leader.Lease(p.root))
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := other.Campaign(ctx, "b")
	expect.Is(t, err, context.DeadlineExceeded)
	expect.OK(t, h.Release())
	h, err = other.Campaign(expect.Context(t), "b")
	expect.OK(t, err)
	expect.OK(t, h.Release())
}

func TestLeaseOfADeadLeaderCostsNoSecondWait(t *testing.T) {
	const ttl = 5 * time.Second
	p := newPlace(t)
	wire := expect.Proxy(t, p.cluster.Nodes[0].Addr)
	h := p.campaign(expect.Client(t, p.cluster.URL(p.root, wire.Addr()), coord.WithSessionTTL(ttl)), "a")()
	c := p.client()
	elected := p.campaign(c, "b")
	p.awaitCandidates(c, 2)
	wire.Blackhole(faultproxy.Both)
	defer wire.Heal()
	cut := time.Now()
	next := elected()
	if took := time.Since(cut); took > ttl*3/2 {
		t.Errorf("the successor came after %v", took)
	}
	expect.Is(t, h.Err(), coord.ErrLost)
	expect.Succeeds(t, h, next)
}

func TestEditedLeaseEndsTheTerm(t *testing.T) {
	for name, patch := range map[string]object{
		"deleted":  nil,
		"taken":    {"spec": object{"holderIdentity": "intruder", "leaseDurationSeconds": 1}},
		"blanked":  {"spec": object{"holderIdentity": ""}},
		"duration": {"spec": object{"leaseDurationSeconds": 1}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlace(t)
			c := p.client()
			h := p.campaign(c, "a")()
			if patch == nil {
				p.do(http.MethodDelete, pathOf(p.only("shared")), nil)
			} else {
				p.do(http.MethodPatch, pathOf(p.only("shared")), patch)
			}
			expect.Lost(t, time.Second, h)
			expect.Is(t, h.Release(), coord.ErrLost)
			expect.Succeeds(t, h, p.campaign(c, "a")())
		})
	}
}

func TestBrokenLeaderStopsEvenIfItsEntryStays(t *testing.T) {
	p := newPlace(t)
	var refusing atomic.Bool
	c := p.behind(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if refusing.Load() && r.Method != http.MethodGet && strings.Contains(r.URL.Path, "-election-") {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		server.ServeHTTP(w, r)
	})
	h := p.campaign(c, "a")()
	refusing.Store(true)
	defer refusing.Store(false)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	_, _ = c.BreakNow(ctx, "election")
	expect.Equal(t, "the Lease's holder", p.only("shared").Spec.HolderIdentity, "")
	expect.Is(t, h.Err(), coord.ErrLost)
}

func TestObserversSeeWhoHoldsTheLease(t *testing.T) {
	p := newPlace(t)
	p.do(http.MethodPost, kubeserver.Leases, object{"metadata": object{"name": p.root}, "spec": object{"holderIdentity": "stranger", "leaseDurationSeconds": 3600}})
	c := p.client()
	next, stop := iter.Pull2(p.election(p.client()).Observe(expect.Context(t)))
	defer stop()
	nextLeader := func() leader.Term[string] {
		for {
			term, err, _ := next()
			if expect.OK(t, err); !term.Vacant {
				return term
			}
		}
	}
	expect.Equal(t, "the term", nextLeader(), leader.Term[string]{Leader: "stranger"})
	elected := p.campaign(c, "ours")
	p.awaitCandidates(c, 2)
	name, err := p.election(c).Leader(expect.Context(t))
	expect.OK(t, err)
	expect.Equal(t, "the leader", name, "stranger")

	p.do(http.MethodPatch, kubeserver.Leases+"/"+p.root, object{"spec": object{"holderIdentity": ""}})
	h := elected()
	defer h.Release()
	expect.Equal(t, "the term", nextLeader(), leader.Term[string]{Leader: "ours", Token: h.Token()})
}

func TestShutdownEndsAWaitForTheLease(t *testing.T) {
	p := newPlace(t)
	p.do(http.MethodPost, kubeserver.Leases, object{"metadata": object{"name": p.root}, "spec": object{"holderIdentity": "stranger", "leaseDurationSeconds": 3600}})
	c, ended := p.client(), make(chan error, 1)
	go func() {
		_, err := p.election(c).Campaign(t.Context(), "ours")
		ended <- err
	}()
	p.awaitCandidates(c, 2)
	expect.OK(t, c.Shutdown(expect.Context(t)))
	expect.Is(t, expect.Next(t, "the campaign to end", ended), coord.ErrClosed)
	expect.Equal(t, "the holder", p.only("shared").Spec.HolderIdentity, "stranger")
}

func TestLeaseRefusals(t *testing.T) {
	p := newPlace(t)
	c := p.client()
	for _, name := range []string{"", "Upper", "a/b", "../pods", strings.Repeat("x", 254)} {
		_, err := leader.New[string](c, "election", leader.Lease(name)).Campaign(expect.Context(t), "a")
		expect.Says(t, err, coord.ErrInvalid, "no name for a Lease")
	}

	p.do(http.MethodPost, kubeserver.Leases, object{"metadata": object{"name": p.root}, "spec": object{"strategy": "OldestEmulationVersion"}})
	_, err := p.election(c).Campaign(expect.Context(t), "a")
	expect.Says(t, err, coord.ErrMismatch, "strategy")

	_, err = p.election(expect.Client(t, "mem://"+p.root)).Campaign(expect.Context(t), "a")
	expect.OK(t, err)
	elsewhere, err := coord.New("etcd://" + expect.Proxy(t, p.cluster.Nodes[0].Addr).Addr())
	expect.OK(t, err)
	defer elsewhere.Close()
	_, err = p.election(elsewhere).Campaign(expect.Context(t), "a")
	expect.Says(t, err, coord.ErrInvalid, "k8s://")
}
