package kubernetes_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/kubernetes"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/kubeserver"
)

func refusal(t *testing.T, url string) error {
	t.Helper()
	c, err := coord.Open(expect.Context(t), url)
	if err == nil {
		_ = c.Close()
	}
	return err
}

func TestMissingNamespaceNamesTheFix(t *testing.T) {
	p := newPlace(t)
	url := strings.Replace(p.as("token: "+kubeserver.Admin), "://"+kubeserver.Namespace, "://nowhere", 1)
	expect.Refused(t, url, "kubectl create namespace nowhere", "no secret")
}

func TestEachMissingRightIsNamed(t *testing.T) {
	p := newPlace(t)
	url := p.as("token: " + kubeserver.Stranger)
	for i, verb := range kubeserver.Verbs {
		expect.OK(t, kubeserver.Grant(t.Context(), p.cluster, "User", kubeserver.Stranger, slices.Delete(slices.Clone(kubeserver.Verbs), i, i+1)...))
		expect.Says(t, refusal(t, url), coord.ErrDenied, "cannot "+verb, "bind a Role", `"locks"`)
	}
}

func TestRefusedLogins(t *testing.T) {
	p := newPlace(t)
	expect.Refused(t, p.as("token: hunter2"), "refuses the login", "hunter2")
	expect.Refused(t, p.as(`token: "hunter2\n"`), "Authorization", "hunter2")
	expect.Is(t, refusal(t, p.as("token: hunter2")), coord.ErrDenied)

	other, err := testserver.NewCerts(t.TempDir())
	expect.OK(t, err)
	_, err = kubernetes.Open(expect.Context(t), kubernetes.Config{Namespace: kubeserver.Namespace, REST: &rest.Config{
		Host: p.cluster.Nodes[0].Addr, BearerToken: kubeserver.Tenant, TLSClientConfig: rest.TLSClientConfig{CAFile: other.CA},
	}})
	expect.Says(t, err, coord.ErrDenied, "certificate")
}

func TestEveryWayToNameTheStoreSharesItsLocks(t *testing.T) {
	p := place{t, server.Get(t), "ways"}
	t.Setenv("KUBECONFIG", kubeserver.Kubeconfig(p.cluster, "", "token: "+kubeserver.Tenant))
	expect.Shared(t, expect.Client(t, "k8s://"), expect.Client(t, p.cluster.URL("")))
	expect.Shared(t, p.open(kubernetes.Config{}), expect.Client(t, "K8S://Locks/?context=test"))
	expect.Apart(t, p.open(kubernetes.Config{}), p.client())

	certs := p.cluster.Certs
	expect.OK(t, kubeserver.Grant(t.Context(), p.cluster, "User", "client", kubeserver.Verbs...))
	given := &rest.Config{Host: p.cluster.Nodes[0].Addr, TLSClientConfig: rest.TLSClientConfig{CAFile: certs.CA, CertFile: certs.ClientCert, KeyFile: certs.ClientKey}}
	expect.Shared(t, p.open(kubernetes.Config{REST: given, Root: p.root}), expect.Client(t, "k8s:///ways"))
	expect.Equal(t, "the given config's certificate data", given.CertData, nil)

	plugin := fmt.Sprintf(`exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: echo, args: [%q]}`,
		`{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"`+kubeserver.Tenant+`"}}`)
	expect.Shared(t, expect.Client(t, p.as(plugin)), p.client())
}

// An account is a service account whose tokens can be revoked.
type account struct {
	place
	name string
}

func (p place) newAccount() account {
	p.do(http.MethodPost, "/api/v1/namespaces/locks/serviceaccounts", kubeserver.Object{"metadata": kubeserver.Object{"name": p.root}})
	expect.OK(p.t, kubeserver.Grant(p.t.Context(), p.cluster, "ServiceAccount", p.root, kubeserver.Verbs...))
	return account{p, p.root}
}

// issue returns a token that is bound to a new Secret, and a function that deletes that.
func (a account) issue(serial string) (token string, revoke func()) {
	secret := a.name + "-" + serial
	a.do(http.MethodPost, "/api/v1/namespaces/locks/secrets", kubeserver.Object{"metadata": kubeserver.Object{"name": secret}})
	var request struct{ Status struct{ Token string } }
	expect.OK(a.t, json.Unmarshal(a.do(http.MethodPost, "/api/v1/namespaces/locks/serviceaccounts/"+a.name+"/token", kubeserver.Object{
		"spec": kubeserver.Object{"boundObjectRef": kubeserver.Object{"apiVersion": "v1", "kind": "Secret", "name": secret}},
	}), &request))
	return request.Status.Token, func() {
		a.do(http.MethodDelete, "/api/v1/namespaces/locks/secrets/"+secret, nil)
		url := a.as("token: " + request.Status.Token)
		expect.OK(a.t, testserver.Await(func(context.Context) error { // the server remembers a good token for 10 s
			if refusal(a.t, url) == nil {
				time.Sleep(500 * time.Millisecond)
				return fmt.Errorf("the token of %s still works", secret)
			}
			return nil
		}))
	}
}

func TestRotatedTokensArePickedUp(t *testing.T) {
	a := newPlace(t).newAccount()
	first, revoke := a.issue("first")
	file := filepath.Join(t.TempDir(), "token")
	expect.OK(t, os.WriteFile(file, []byte(first), 0o600))
	var current atomic.Pointer[string]
	current.Store(&first)
	login := coord.WithCredentials(func(context.Context, string) (string, string, error) { return "", *current.Load(), nil })
	clients := []*coord.Client{expect.Client(t, a.as("tokenFile: "+file)), expect.Client(t, a.as("token: unused"), login)}
	holds := []*coord.Hold{expect.Lock(t, clients[0], "file"), expect.Lock(t, clients[1], "function")}

	second, _ := a.issue("second")
	expect.OK(t, os.WriteFile(file, []byte(second), 0o600))
	current.Store(&second)
	revoke()
	for i, c := range clients {
		expect.OK(t, c.Ping(expect.Context(t)))
		expect.OK(t, holds[i].Release())
	}
}
