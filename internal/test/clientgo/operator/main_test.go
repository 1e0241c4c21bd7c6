package main

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/interlock/interlock/internal/test/clientgo"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/kubeserver"
)

// start runs fn until stop is called or the test ends.
func start(t *testing.T, fn func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := fn(ctx); err != nil && ctx.Err() == nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() { <-done })
	return cancel
}

func TestTakesOverFromAManagersOwnElection(t *testing.T) {
	ctrl.SetLogger(logr.Discard())
	cluster := testserver.Require(t, kubeserver.Config{})
	cfg := clientgo.REST(cluster, cluster.Nodes[0].Addr)
	cfg.BearerToken = kubeserver.Admin
	expect.OK(t, kubeserver.Create(t.Context(), cluster, "/api/v1/namespaces/locks/configmaps", kubeserver.Object{"metadata": kubeserver.Object{"name": "settings"}}))

	old, err := ctrl.NewManager(cfg, ctrl.Options{
		LeaderElection: true, LeaderElectionID: lease, LeaderElectionNamespace: kubeserver.Namespace, LeaderElectionReleaseOnCancel: true,
		Metrics: metrics.Options{BindAddress: "0"},
	})
	expect.OK(t, err)
	stopOld := start(t, old.Start)
	expect.Next(t, "the old replica to lead", old.Elected())

	tokens := make(chan int64, 16)
	start(t, func(ctx context.Context) error {
		return run(ctx, cfg, kubeserver.Namespace, func(name string, token int64) {
			if name == "settings" {
				tokens <- token
			}
		})
	})
	select {
	case <-tokens:
		t.Fatal("there are two leaders")
	case <-time.After(3 * time.Second):
	}
	stopOld()
	first := expect.Next(t, "a reconciliation", tokens)

	_, err = kubeserver.Do(t.Context(), cluster, http.MethodDelete, kubeserver.Leases+"/"+lease, nil)
	expect.OK(t, err)
	if second := expect.Next(t, "a reconciliation in the next term", tokens); second <= first {
		t.Errorf("the token %d follows %d", second, first)
	}
}
