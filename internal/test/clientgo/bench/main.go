// Bench measures interlock's election on Kubernetes beside client-go's, on one API server on loopback.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/interlock/interlock/internal/test/clientgo"
	"github.com/interlock/interlock/internal/test/testserver"
)

// A rig is one run's server and settings.
type rig struct {
	cluster                *testserver.Cluster
	ttl, window            time.Duration
	trials, pods, replicas int
	neighbours             int
}

type contender struct {
	name    string
	library clientgo.Library
}

var contenders = []contender{{"interlock", clientgo.Interlock}, {"client-go", clientgo.ClientGo}}

func main() {
	var r rig
	flag.DurationVar(&r.ttl, "ttl", 15*time.Second, "the lease's duration, in whole seconds")
	flag.IntVar(&r.trials, "trials", 40, "of each way to lose a leader")
	flag.IntVar(&r.pods, "pods", 1000, "that elect while requests are counted")
	flag.IntVar(&r.replicas, "replicas", 2, "pods in each of those elections")
	flag.IntVar(&r.neighbours, "neighbours", 10, "of those elections in each namespace")
	flag.DurationVar(&r.window, "window", 30*time.Second, "in which requests are counted")
	only := flag.String("only", "", "the one case to run: resigns, dies, hangs or load")
	flag.Parse()
	if r.ttl < time.Second || r.ttl%time.Second != 0 || min(r.trials, r.pods, r.replicas, r.neighbours) < 1 || r.window <= 0 {
		log.Fatal("the figures must be positive, and -ttl whole seconds")
	}
	klog.SetLogger(logr.Discard())
	if err := r.run(*only); err != nil {
		log.Fatal(err)
	}
}

func (r *rig) run(only string) (err error) {
	cases := []struct {
		name    string
		measure func(contender) (string, error)
	}{
		{"resigns", r.succession("resigns", resign)}, {"dies", r.death}, {"hangs", r.succession("hangs", hang)}, {"load", r.load},
	}
	if !slices.Contains([]string{"", "resigns", "dies", "hangs", "load"}, only) {
		return fmt.Errorf("there is no case %q", only)
	}
	if r.cluster, err = clientgo.Launch(context.Background()); err != nil {
		return err
	}
	defer r.cluster.Close()
	fmt.Println("| Case | Library | Result |\n|---|---|---|")
	for _, c := range cases {
		for _, who := range contenders {
			if only != "" && only != c.name {
				continue
			}
			result, err := c.measure(who)
			if err != nil {
				return fmt.Errorf("%s with %s: %w", c.name, who.name, err)
			}
			fmt.Printf("| %s | %s | %s |\n", c.name, who.name, result)
		}
	}
	return nil
}

func (r *rig) stand(who contender, addr, namespace, lease string, i int) clientgo.Candidate {
	return clientgo.Stand(who.library, clientgo.Pod{
		REST: clientgo.REST(r.cluster, addr), Namespace: namespace, Lease: who.name + "-" + lease, Identity: fmt.Sprint("pod-", i), TTL: r.ttl,
	})
}

func (r *rig) elected(terms <-chan clientgo.Term) (clientgo.Term, error) {
	select {
	case term := <-terms:
		return term, nil
	case <-time.After(4*r.ttl + time.Minute):
		return clientgo.Term{}, fmt.Errorf("nobody was elected in %v", 4*r.ttl+time.Minute)
	}
}
