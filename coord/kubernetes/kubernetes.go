// Package kubernetes keeps locks in the Leases of one Kubernetes namespace.
//
// Importing it registers the scheme k8s with [coord.Open]:
//
//	k8s://
//	k8s://NAMESPACE/root?kubeconfig=FILE&context=NAME
//
// What the URL omits is found as kubectl or a pod would find it. A value has at most
// 64 KiB, and a queue about 500 places. See docs/stores/kubernetes.md for the Role.
package kubernetes

import (
	"context"

	"k8s.io/client-go/rest"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
)

const scheme = "k8s"

// Config describes a deployment. The zero Config is the URL k8s://.
type Config struct {
	// URL is a k8s:// URL.
	URL string
	// REST, if set, says how to reach the API server and log in, in place of a kubeconfig.
	// It is copied. Its rate limits, timeout and content type are not used.
	REST *rest.Config

	// Namespace, if set, is where the Leases are kept, in place of the URL's.
	Namespace string
	// Root, if set, keeps these locks apart from others in the namespace, in place of the URL's.
	Root string
}

// Open connects to the deployment that cfg describes.
func Open(ctx context.Context, cfg Config, opts ...coord.Option) (*coord.Client, error) {
	store, err := cfg.store()
	if err != nil {
		return nil, err
	}
	c, err := engine.Open(ctx, store, opts...)
	return (*coord.Client)(c), err
}

// New is Open without the wait, as [coord.New] is.
func New(cfg Config, opts ...coord.Option) (*coord.Client, error) {
	store, err := cfg.store()
	if err != nil {
		return nil, err
	}
	c, err := engine.New(store, opts...)
	return (*coord.Client)(c), err
}

func init() {
	driver.Register(driver.Scheme{Name: scheme, Params: []string{"kubeconfig", "context"}, Open: Config{}.storeAt})
}
