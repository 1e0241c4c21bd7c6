// Package kubeserver runs kube-apiserver for tests, over an etcd of its own.
package kubeserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/etcdserver"
)

// Namespace is where the cluster's URL keeps its Leases.
const Namespace = "locks"

// The logins. Each is a user's name and also its token.
const (
	Admin    = "admin"    // may do anything
	Tenant   = "tenant"   // has the Role that the manual gives, in Namespace; the cluster's URL uses it
	Stranger = "stranger" // has no rights, until a test grants some
)

// Verbs are those of the Role that the manual gives.
var Verbs = []string{"get", "list", "watch", "create", "patch", "delete"}

// Config describes a control plane. The zero value is one API server, which is ready in about 4 s.
// Killing it leaves its etcd running.
type Config struct {
	Flags []string // which override the defaults
}

// Start launches the API server, or returns a [testserver.MissingError].
//
// Its Footprint counts revisions of etcd as Writes, and watches of Leases as Watches.
func (cfg Config) Start() (*testserver.Cluster, error) {
	dir := filepath.Join(testserver.CacheDir(), "kubernetes")
	program, err := testserver.FindProgram("kube-apiserver", "micromamba create -y -p "+dir+" -c conda-forge kubernetes-server", filepath.Join(dir, "bin"))
	if err != nil {
		return nil, err
	}
	c, err := testserver.Launch("kubernetes", func(c *testserver.Cluster) (hooks testserver.Hooks, err error) {
		etcd, err := etcdserver.Config{}.Start()
		if err != nil {
			return hooks, err
		}
		c.OnClose(etcd.Close)
		if c.Certs, err = testserver.NewCerts(c.Dir); err != nil {
			return hooks, err
		}
		return testserver.Hooks{
			URL:       func(root string, addrs []string) string { return URL(root, Kubeconfig(c, addrs[0], "token: "+Tenant)) },
			Footprint: func(ctx context.Context) (testserver.Footprint, error) { return footprint(ctx, c, etcd) },
			Compact:   func(context.Context) error { return etcd.Compact() },
		}, cfg.addNode(c, program, etcd.Addrs()[0])
	})
	if err != nil {
		return nil, err
	}
	err = testserver.Await(func(ctx context.Context) error {
		return errors.Join(
			Create(ctx, c, "/api/v1/namespaces", Object{"metadata": Object{"name": Namespace}}),
			Grant(ctx, c, "User", Tenant, Verbs...))
	})
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (cfg Config) addNode(c *testserver.Cluster, program, etcd string) error {
	ports, err := c.Ports(1)
	if err != nil {
		return err
	}
	tokens := filepath.Join(c.Dir, "tokens.csv")
	flags := append([]string{
		"--etcd-servers=http://" + etcd, "--cert-dir=" + c.Dir,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + strconv.Itoa(ports[0]),
		"--tls-cert-file=" + c.Certs.ServerCert, "--tls-private-key-file=" + c.Certs.ServerKey, "--client-ca-file=" + c.Certs.CA,
		"--service-account-key-file=" + c.Certs.ServerCert, "--service-account-signing-key-file=" + c.Certs.ServerKey,
		"--service-account-issuer=https://127.0.0.1", "--service-cluster-ip-range=10.0.0.0/24", "--endpoint-reconciler-type=none",
		"--token-auth-file=" + tokens, "--authorization-mode=RBAC", "--profiling=false",
	}, cfg.Flags...)
	c.AddNode(testserver.NodeSpec{
		Addr: testserver.Loopback(ports[0]),
		Command: func() *exec.Cmd {
			cmd := exec.Command(program, flags...)
			cmd.Env = append(os.Environ(), "GOGC=400") // it shares few cores with the clients under test
			return cmd
		},
		Ready: func(ctx context.Context) error {
			_, err := Do(ctx, c, http.MethodGet, "/readyz", nil)
			return err
		},
	})
	return os.WriteFile(tokens, fmt.Appendf(nil, "%s,%[1]s,1,system:masters\n%s,%[2]s,2\n%s,%[3]s,3\n", Admin, Tenant, Stranger), 0o600)
}

// URL returns the URL of a root in Namespace.
func URL(root, kubeconfig string) string {
	return strings.TrimSuffix("k8s://"+Namespace+"/"+root, "/") + "?kubeconfig=" + url.QueryEscape(kubeconfig)
}

// Kubeconfig writes a file that reaches the API server at addr, or directly if that is "",
// and returns its path. user is the YAML of its login, on one line.
func Kubeconfig(c *testserver.Cluster, addr, user string) string {
	const form = `{apiVersion: v1, kind: Config, current-context: test,
contexts: [{name: test, context: {cluster: test, user: test, namespace: %s}}],
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: %q}}],
users: [{name: test, user: {%s}}]}
`
	file, err := os.CreateTemp(c.Dir, "kubeconfig-")
	if err != nil { // whoever opens the path is told that it is missing
		return filepath.Join(c.Dir, "unwritable")
	}
	defer file.Close()
	_, _ = fmt.Fprintf(file, form, Namespace, cmp.Or(addr, c.Nodes[0].Addr), c.Certs.CA, user) // a short file fails to parse
	return file.Name()
}
