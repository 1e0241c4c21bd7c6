package kubernetes_test

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/kubernetes"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/kubeserver"
)

// A place is one test's root on the shared server.
type place struct {
	t       *testing.T
	cluster *testserver.Cluster
	root    string
}

func newPlace(t *testing.T) place {
	t.Parallel()
	return place{t, server.Get(t), strings.ToLower(rand.Text()[:10])}
}

func (p place) client(opts ...coord.Option) *coord.Client {
	p.t.Helper()
	return expect.Client(p.t, p.cluster.URL(p.root), opts...)
}

// as returns the URL of the root with another login.
func (p place) as(user string) string {
	return kubeserver.URL(p.root, kubeserver.Kubeconfig(p.cluster, "", user))
}

func (p place) open(cfg kubernetes.Config, opts ...coord.Option) *coord.Client {
	p.t.Helper()
	c, err := kubernetes.Open(expect.Context(p.t), cfg, opts...)
	expect.OK(p.t, err)
	p.t.Cleanup(func() { _ = c.Close() })
	return c
}

// behind returns a client whose requests go to front, which may pass them on to the API server.
func (p place) behind(front func(w http.ResponseWriter, r *http.Request, server http.Handler), opts ...coord.Option) *coord.Client {
	p.t.Helper()
	secure := p.cluster.Certs.ClientConfig()
	secure.Certificates = nil
	transport := &http.Transport{TLSClientConfig: secure, ForceAttemptHTTP2: true}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: p.cluster.Nodes[0].Addr})
	proxy.Transport, proxy.ErrorHandler = transport, func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { front(w, r, proxy) }))
	p.t.Cleanup(func() {
		listener.Close()
		transport.CloseIdleConnections()
	})
	return p.open(kubernetes.Config{REST: &rest.Config{Host: listener.URL, BearerToken: kubeserver.Tenant}, Namespace: kubeserver.Namespace, Root: p.root}, opts...)
}

func isWatch(r *http.Request) bool { return r.URL.Query().Has("watch") }

func (p place) do(method, path string, body kubeserver.Object) []byte {
	p.t.Helper()
	answer, err := kubeserver.Do(context.Background(), p.cluster, method, path, body)
	expect.OK(p.t, err)
	return answer
}

// leases returns the root's Leases of one kind.
func (p place) leases(kind string) (found []kubeserver.Lease) {
	p.t.Helper()
	all, err := kubeserver.List(expect.Context(p.t), p.cluster)
	expect.OK(p.t, err)
	for _, l := range all {
		for label, value := range l.Metadata.Labels {
			if strings.Contains(label, p.root) && value == kind {
				found = append(found, l)
			}
		}
	}
	return found
}

// only returns the root's one Lease of a kind.
func (p place) only(kind string) kubeserver.Lease {
	p.t.Helper()
	found := p.leases(kind)
	expect.Equal(p.t, "Leases of the kind "+kind, len(found), 1)
	return found[0]
}

func pathOf(l kubeserver.Lease) string { return kubeserver.Leases + "/" + l.Metadata.Name }
