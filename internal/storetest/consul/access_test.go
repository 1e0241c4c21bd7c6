package consul_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/hashicorp/consul/api"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/consul"
	"github.com/interlock/interlock/internal/faultproxy"
	"github.com/interlock/interlock/internal/storetest/expect"
	"github.com/interlock/interlock/internal/testserver"
	"github.com/interlock/interlock/internal/testserver/consulserver"
	"github.com/interlock/interlock/mutex"
)

func TestACLs(t *testing.T) {
	t.Setenv(api.HTTPTokenEnvName, "")
	c := testserver.Require(t, consulserver.Config{ACL: true})
	acl := admin(t, c).ACL()
	grant := func(rules string) (token *api.ACLToken) {
		var policy *api.ACLPolicy
		expect.Until(t, "the server has left its legacy ACL mode", func() bool {
			policy, _, _ = acl.PolicyCreate(&api.ACLPolicy{Name: uuid.NewString(), Rules: rules}, nil)
			return policy != nil
		})
		token, _, err := acl.TokenCreate(&api.ACLToken{Policies: []*api.ACLTokenPolicyLink{{ID: policy.ID}}}, nil)
		expect.OK(t, err)
		return token
	}
	const (
		keys     = `key_prefix "app/" { policy = "write" }` + "\n"
		sessions = `session_prefix "" { policy = "write" }` + "\n"
	)
	at := "@" + c.Nodes[0].Addr + "/app"
	token := grant(keys + sessions)
	a := expect.Client(t, "consul://"+token.SecretID+at)
	expect.Shared(t, a, expect.Client(t, "consul://anyone:"+token.SecretID+at))
	expect.OK(t, mutex.NewGuarded[int](a, "n").Delete(expect.Context(t)))

	expect.Refused(t, "consul://"+c.Nodes[0].Addr, "lacks a right", token.SecretID)
	expect.Refused(t, "consul://"+token.SecretID+at+"2", "lacks a right", token.SecretID)
	expect.Refused(t, "consul://"+token.SecretID+"%0A"+at, "control character", token.SecretID)
	for secret, cause := range map[string]string{
		uuid.NewString():     "unknown",
		"mistyped-token":     "unknown",
		grant(keys).SecretID: "lacks a right",
		grant(sessions + `key_prefix "" { policy = "read" }`).SecretID: "lacks a right",
	} {
		expect.Refused(t, "consul://:"+secret+at, cause, secret)
	}

	_, err := acl.TokenDelete(token.AccessorID, nil)
	expect.OK(t, err)
	_, err = mutex.New(a, "x").Lock(expect.Context(t))
	if err == nil || !strings.Contains(err.Error(), "unknown") || errors.Is(err, coord.ErrUnavailable) {
		t.Fatalf("a revoked token gave %v", err)
	}
}

func open(t *testing.T, cfg consul.Config) *coord.Client {
	t.Helper()
	c, err := consul.Open(expect.Context(t), cfg)
	expect.OK(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func TestTLS(t *testing.T) {
	c := testserver.Require(t, consulserver.Config{TLS: true})
	at := "consul://" + c.Nodes[0].Addr
	expect.Shared(t, expect.Client(t, c.URL("")), open(t, consul.Config{URL: at, TLS: c.Certs.ClientConfig()}))
	expect.Refused(t, at+"?tls=true", "certificate", consulserver.ManagementToken)
	expect.Refused(t, at, "add tls=true", consulserver.ManagementToken)
	expect.Refused(t, stock.Get(t).URL("")+"?tls=true", "does not speak TLS", consulserver.ManagementToken)
}

func TestAnExistingClient(t *testing.T) {
	c := stock.Get(t)
	client := admin(t, c)
	borrower := open(t, consul.Config{Client: client, Root: "borrowed"})
	expect.Shared(t, borrower, expect.Client(t, c.URL("borrowed")))
	expect.OK(t, borrower.Close())
	_, err := client.Status().Leader()
	expect.OK(t, err)
}

func TestRootsAndDatacenters(t *testing.T) {
	c := stock.Get(t)
	plain := expect.Client(t, c.URL(""))
	expect.Shared(t, plain, expect.Client(t, c.URL("interlock")+"?dc=dc1"))
	expect.Apart(t, plain, expect.Client(t, c.URL("interlock/%40queue")))
	expect.Refused(t, c.URL("")+"?dc=nowhere", "no such datacenter", consulserver.ManagementToken)
}

func TestASilentAgentIsLeft(t *testing.T) {
	c := stock.Get(t)
	dead, first, second := expect.Proxy(t, c.Nodes[0].Addr), expect.Proxy(t, c.Nodes[0].Addr), expect.Proxy(t, c.Nodes[0].Addr)
	dead.Cut()
	h := expect.Lock(t, expect.Client(t, c.URL("silent")), "x")
	waiter := expect.Client(t, c.URL("silent", dead.Addr(), first.Addr(), second.Addr()))
	own := expect.Lock(t, waiter, "own")
	granted := expect.Queue(t, waiter, "x")
	first.Blackhole(faultproxy.Both)
	expect.HandOff(t, h, granted)
	expect.OK(t, own.Release())
}
