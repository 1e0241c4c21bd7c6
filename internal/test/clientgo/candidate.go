// Package clientgo runs interlock's candidates and client-go's side by side, on a real API server.
//
// It is a module of its own, which is not published, so that leaderelection and controller-runtime
// stay out of users' module graph. It also builds the driver with a recent client-go.
package clientgo

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/kubernetes"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/kubeserver"
	"github.com/interlock/interlock/leader"
)

// A Pod is one replica's settings.
type Pod struct {
	REST            *rest.Config
	Namespace       string // kubeserver's by default
	Lease, Identity string
	TTL             time.Duration // whole seconds; client-go's other times keep their usual proportions

	mortal bool
}

// REST returns the settings of a login at addr that may use Leases.
func REST(c *testserver.Cluster, addr string) *rest.Config {
	return &rest.Config{Host: "https://" + addr, BearerToken: kubeserver.Tenant, TLSClientConfig: rest.TLSClientConfig{CAFile: c.Certs.CA}}
}

// Launch starts an API server whose tenant has the rights that both libraries need.
func Launch(ctx context.Context) (*testserver.Cluster, error) {
	c, err := kubeserver.Config{}.Start()
	if err != nil {
		return nil, err
	}
	if err := kubeserver.Grant(ctx, c, "User", kubeserver.Tenant, append([]string{"update"}, kubeserver.Verbs...)...); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// A Library stands for election until ctx ends, and then resigns. It calls lead
// for each term, with a context that ends when the term does.
type Library func(ctx context.Context, p Pod, lead func(context.Context)) error

// Interlock is the [Library] of this repository. Each Lease has a root of its own, as each operator would.
func Interlock(ctx context.Context, p Pod, lead func(context.Context)) error {
	cfg := kubernetes.Config{REST: p.REST, Namespace: p.Namespace, Root: p.Lease}
	c, err := kubernetes.New(cfg, coord.WithIdentity(p.Identity), coord.WithSessionTTL(p.TTL))
	if err != nil {
		return err
	}
	defer c.Close()
	err = leader.New[string](c, "election", leader.Lease(p.Lease)).Run(ctx, p.Identity, func(ctx context.Context) error {
		lead(ctx)
		return nil
	})
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// ClientGo is the [Library] leaderelection, with ReleaseOnCancel.
func ClientGo(ctx context.Context, p Pod, lead func(context.Context)) error {
	client, err := coordination.NewForConfig(p.REST)
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
			Lock: &resourcelock.LeaseLock{
				LeaseMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Lease},
				Client:    client, LockConfig: resourcelock.ResourceLockConfig{Identity: p.Identity},
			},
			LeaseDuration: p.TTL, RenewDeadline: p.TTL * 10 / 15, RetryPeriod: p.TTL * 2 / 15, ReleaseOnCancel: !p.mortal,
			Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: lead, OnStoppedLeading: func() {}},
		})
		if err != nil {
			return err
		}
		elector.Run(ctx)
	}
	return nil
}

// Mortal is for a pod whose death is played by cutting its link. client-go's then does not try to release
// its Lease, as a dead one would not. It would go on leading while it tried, which can outlast the Lease.
func Mortal(library Library) Library {
	return func(ctx context.Context, p Pod, lead func(context.Context)) error {
		p.mortal = true
		return library(ctx, p, lead)
	}
}

// A Term is a time in office.
type Term struct {
	context.Context // ends with it
	Began           time.Time
}

// A Candidate is a pod that stands for election.
type Candidate struct {
	// Terms has each term as it begins.
	Terms <-chan Term
	// Stop resigns, and returns the library's error once it has finished.
	Stop func() error
}

// Stand starts a candidate.
func Stand(library Library, p Pod) Candidate {
	p.Namespace = cmp.Or(p.Namespace, kubeserver.Namespace)
	ctx, cancel := context.WithCancel(context.Background())
	terms, result := make(chan Term, 16), make(chan error)
	go func() {
		result <- library(ctx, p, func(term context.Context) {
			select {
			case terms <- Term{term, time.Now()}:
			default: // nobody is counting
			}
			<-term.Done()
		})
	}()
	return Candidate{terms, sync.OnceValue(func() error {
		cancel()
		return <-result
	})}
}
