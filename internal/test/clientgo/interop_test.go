package clientgo

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/faultproxy"
	"github.com/interlock/interlock/internal/test/testserver"
)

const ttl = 5 * time.Second

// An election is one test's Lease.
type election struct {
	t       *testing.T
	cluster *testserver.Cluster
}

func (e election) stand(library Library, identity string) (Candidate, *faultproxy.Proxy) {
	wire := expect.Proxy(e.t, e.cluster.Nodes[0].Addr)
	lease := strings.ToLower(strings.NewReplacer("/", ".", "_", "-").Replace(e.t.Name()))
	c := Stand(library, Pod{REST: REST(e.cluster, wire.Addr()), Lease: lease, Identity: identity, TTL: ttl})
	e.t.Cleanup(func() {
		wire.Heal()
		expect.OK(e.t, c.Stop())
	})
	return c, wire
}

func (e election) leads(c Candidate) Term {
	e.t.Helper()
	return expect.Next(e.t, "a term", c.Terms)
}

// waits checks that c is not elected, and that term goes on, for d.
func (e election) waits(c Candidate, term Term, d time.Duration) {
	e.t.Helper()
	select {
	case <-c.Terms:
		e.t.Fatal("there are two leaders")
	case <-term.Done():
		e.t.Fatal("the leader lost its term")
	case <-time.After(d):
	}
}

// succeeds checks that c is elected, and only after term has ended.
func (e election) succeeds(c Candidate, term Term) Term {
	e.t.Helper()
	next := e.leads(c)
	if term.Err() == nil {
		e.t.Fatal("there are two leaders")
	}
	return next
}

func TestInterop(t *testing.T) {
	testserver.Slow(t)
	klog.SetLogger(logr.Discard())
	cluster, err := Launch(t.Context())
	testserver.Check(t, err)
	t.Cleanup(cluster.Close)
	run := func(name string, test func(election)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(election{t, cluster})
		})
	}
	for name, pair := range map[string][2]Library{"ours then theirs": {Interlock, ClientGo}, "theirs then ours": {ClientGo, Interlock}} {
		run(name+"/resigns", func(e election) {
			first, _ := e.stand(pair[0], "first")
			term := e.leads(first)
			second, _ := e.stand(pair[1], "second")
			e.waits(second, term, 2*ttl)
			resigned := time.Now()
			expect.OK(e.t, first.Stop())
			if took := e.succeeds(second, term).Began.Sub(resigned); took > ttl*3/5 {
				e.t.Errorf("the successor came after %v, as if the Lease had not been freed", took)
			}
		})
		run(name+"/dies", func(e election) {
			first, wire := e.stand(Mortal(pair[0]), "first")
			term := e.leads(first)
			second, _ := e.stand(pair[1], "second")
			e.waits(second, term, ttl/2)
			wire.Cut()
			term = e.succeeds(second, term)
			wire.Heal()
			e.waits(first, term, ttl)
		})
	}
	run("ours hangs", func(e election) {
		first, wire := e.stand(Interlock, "first")
		term := e.leads(first)
		second, _ := e.stand(ClientGo, "second")
		e.waits(second, term, ttl/2)
		wire.Blackhole(faultproxy.Both)
		term = e.succeeds(second, term)
		wire.Heal() // its late requests must not disturb its successor
		e.waits(first, term, ttl)
	})
	run("rolling deploy", rollingDeploy)
}

// rollingDeploy replaces three pods of client-go's with ours, one by one, and then rolls back.
func rollingDeploy(e election) {
	terms := make(chan Term, 16)
	stand := func(library Library, i int) Candidate {
		c, _ := e.stand(func(ctx context.Context, p Pod, _ func(context.Context)) error {
			return library(ctx, p, func(term context.Context) {
				terms <- Term{term, time.Now()}
				<-term.Done()
			})
		}, fmt.Sprint("pod-", i))
		return c
	}
	anyone := Candidate{Terms: terms}
	pods := []Candidate{stand(ClientGo, 0), stand(ClientGo, 1), stand(ClientGo, 2)}
	term, changes := e.leads(anyone), 0
	for i, library := range []Library{Interlock, Interlock, Interlock, ClientGo, ClientGo, ClientGo} {
		pods = append(pods, stand(library, 3+i))
		e.waits(anyone, term, ttl/5)
		if expect.OK(e.t, pods[i].Stop()); term.Err() != nil {
			term = e.leads(anyone)
			changes++
		}
	}
	e.waits(anyone, term, ttl/5)
	if changes == 0 {
		e.t.Error("the first leader outlived its pod")
	}
}
