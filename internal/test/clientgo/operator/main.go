// Operator runs a controller-runtime manager under interlock's election. Replicas that still
// use the manager's own election, with the same Lease as LeaderElectionID, never lead beside it.
//
//	go run ./operator -namespace default
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/kubernetes"
	"github.com/interlock/interlock/leader"
)

const lease = "example-operator" // what LeaderElectionID was

func main() {
	namespace := flag.String("namespace", "default", "where the Lease and the ConfigMaps are")
	flag.Parse()
	ctrl.SetLogger(funcr.New(func(prefix, line string) { log.Println(prefix, line) }, funcr.Options{}))
	err := run(ctrl.SetupSignalHandler(), ctrl.GetConfigOrDie(), *namespace, func(name string, token int64) {
		fmt.Printf("reconciled %s under the token %d\n", name, token)
	})
	if err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(ctx context.Context, cfg *rest.Config, namespace string, reconciled func(name string, token int64)) error {
	c, err := kubernetes.Open(ctx, kubernetes.Config{REST: cfg, Namespace: namespace, Root: lease})
	if err != nil {
		return err
	}
	defer c.Close()
	pod, _ := os.Hostname()

	// A manager starts only once, so each term makes its own. After a loss the process stands again.
	return leader.New[string](c, "manager", leader.Lease(lease)).Run(ctx, pod, func(ctx context.Context) error {
		manager, err := ctrl.NewManager(cfg, ctrl.Options{
			Cache:      cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
			Controller: config.Controller{SkipNameValidation: new(true)}, // the last term used the same names
			Metrics:    metrics.Options{BindAddress: "0"},
		})
		if err != nil {
			return err
		}
		token := coord.HoldFrom(ctx).Token()
		err = ctrl.NewControllerManagedBy(manager).For(&corev1.ConfigMap{}).Complete(reconcile.Func(
			func(_ context.Context, request ctrl.Request) (ctrl.Result, error) {
				reconciled(request.Name, token)
				return ctrl.Result{}, nil
			}))
		if err != nil {
			return err
		}
		return manager.Start(ctx)
	})
}
