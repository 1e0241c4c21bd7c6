package redis_test

import (
	"context"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/redis"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/redisserver"
	"github.com/interlock/interlock/mutex"
)

func TestRefusalsNameTheirCause(t *testing.T) {
	c, do := standalone(t, redisserver.Config{Password: password})
	for user, lack := range map[string]string{
		"nochannels": "resetchannels", "nokeys": "resetkeys", "noscripts": "-@scripting", "nowrites": "-@write", "nopublish": "-publish",
	} {
		do("acl", "setuser", user, "on", ">"+password, "allkeys", "allchannels", "+@all", lack)
		t.Run(user, func(t *testing.T) {
			expect.Refused(t, "redis://"+user+":"+password+"@"+c.Nodes[0].Addr, "permission denied", password)
		})
	}
	do("set", "{taken}:locks", "text")
	do("zadd", "{newer}:locks", 0, "f 2")
	at := "redis://:" + password + "@" + c.Nodes[0].Addr
	for cause, url := range map[string]string{
		"wrong user name or password": "redis://:not-" + password + "@" + c.Nodes[0].Addr,
		"needs a password":            "redis://" + c.Nodes[0].Addr,
		"no such database":            at + "/99",
		"no Cluster node":             at + "?cluster=true",
		"no Sentinel":                 at + "?master=m&sentinel_password=" + password,
		"another program":             at + "?prefix=taken",
		"newer format":                at + "?prefix=newer",
	} {
		t.Run(cause, func(t *testing.T) { expect.Refused(t, url, cause, password) })
	}
}

func TestAReplicaIsRefusedAtFirst(t *testing.T) {
	primary := testserver.Require(t, redisserver.Config{})
	replica, do := standalone(t, redisserver.Config{})
	host, port, _ := strings.Cut(primary.Nodes[0].Addr, ":")
	running := expect.Client(t, replica.URL(""))
	do("replicaof", host, port)
	expect.Refused(t, replica.URL(""), "read-only replica", password)

	// For a running client it is a failover, which ends.
	_, err := coord.MaxWait(mutex.New(running, "x"), 300*time.Millisecond).Lock(expect.Context(t))
	expect.Is(t, err, context.DeadlineExceeded)
	do("replicaof", "no", "one")
	expect.OK(t, expect.Lock(t, running, "x").Release())
}

// documentedUser makes a user with the rights that the manual lists, and returns its URL.
func documentedUser(c *testserver.Cluster, do admin, path string) string {
	rule := []any{"acl", "setuser", "app", "on", ">" + password}
	for right := range strings.FieldsSeq(`~{interlock}:* &{interlock}:* +eval +evalsha +time +info +select +ping
		+subscribe +unsubscribe +publish +zadd +zrem +zrangebylex +zremrangebylex +hget +hmget +hset +del`) {
		rule = append(rule, right)
	}
	do(rule...)
	return "redis://app:" + password + "@" + c.Nodes[0].Addr + path + "?accept=two-holders"
}

func TestTheDocumentedRightsSuffice(t *testing.T) {
	c, do := standalone(t, redisserver.Config{})
	url := documentedUser(c, do, "/2")
	client := expect.Client(t, url)
	expect.Shared(t, client, expect.Client(t, url))
	value := coord.NewValue[int](client, "n")
	_, err := value.Update(expect.Context(t), func(n int) (int, error) { return n + 1, nil })
	expect.OK(t, err)
	expect.OK(t, value.Delete(expect.Context(t)))
}

func TestARefusedPublishAppliesNothing(t *testing.T) {
	cluster, admin := standalone(t, redisserver.Config{})
	admin("acl", "setuser", "app", "on", ">"+password, "~*", "&*", "+@all")
	c, ctx := expect.Client(t, "redis://app:"+password+"@"+cluster.Nodes[0].Addr, coord.AcceptTwoHolders()), expect.Context(t)
	value, increment := coord.NewValue[int](c, "v"), func(n int) (int, error) { return n + 1, nil }
	_, err := value.Update(ctx, increment)
	expect.OK(t, err)

	admin("acl", "setuser", "app", "-publish")
	_, updateErr := value.Update(ctx, increment)
	if n, err := value.Load(ctx); updateErr == nil || n != 1 || err != nil {
		t.Errorf("Update gave %v, and then Load %d, %v", updateErr, n, err)
	}
	_, lockErr := mutex.New(c, "m").Lock(ctx)
	if entries, err := c.Inspect(ctx, "m"); lockErr == nil || len(entries) > 0 || err != nil {
		t.Errorf("Lock gave %v, and then Inspect %v, %v", lockErr, entries, err)
	}
}

func TestNamespaces(t *testing.T) {
	c := testserver.Require(t, redisserver.Config{Password: password})
	at := "redis://" + password + "@" + c.Nodes[0].Addr
	client := func(url string) *coord.Client { return expect.Client(t, url, coord.AcceptTwoHolders()) }
	plain := client(at)
	expect.Shared(t, plain, client(at+"/0?prefix=interlock"))
	expect.Apart(t, plain, client(at+"/1"))
	expect.Apart(t, plain, client(at+"?prefix="+url.QueryEscape("app *:{locks}")))
}

func open(t *testing.T, cfg redis.Config) *coord.Client {
	t.Helper()
	c, err := redis.Open(expect.Context(t), cfg, coord.AcceptTwoHolders())
	expect.OK(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func TestTLS(t *testing.T) {
	c := testserver.Require(t, redisserver.Config{TLS: true})
	at := "rediss://" + c.Nodes[0].Addr
	expect.Shared(t, expect.Client(t, c.URL("")), open(t, redis.Config{URL: at, TLS: c.Certs.ClientConfig()}))
	expect.Refused(t, at, "certificate", password)
}

// checkBorrowed locks through client, and checks that it outlives the locks.
func checkBorrowed(t *testing.T, client goredis.UniversalClient, url string) {
	t.Helper()
	defer client.Close()
	borrower := open(t, redis.Config{Client: client})
	expect.Shared(t, borrower, expect.Client(t, url))
	expect.OK(t, borrower.Close())
	expect.OK(t, client.Ping(t.Context()).Err())
}

func TestAnExistingClient(t *testing.T) {
	c := testserver.Require(t, redisserver.Config{TLS: true, Password: password})
	client := goredis.NewClient(&goredis.Options{Addr: c.Nodes[0].Addr, Password: password, DB: 3, TLSConfig: c.Certs.ClientConfig()})
	checkBorrowed(t, client, strings.Replace(c.URL(""), "?", "/3?", 1))
}

func TestAUserWithoutInfoIsRefused(t *testing.T) {
	c, do := standalone(t, redisserver.Config{})
	do("acl", "setuser", "default", "-info")
	_, err := coord.Open(expect.Context(t), "redis://"+c.Nodes[0].Addr)
	expect.Says(t, err, coord.ErrUnsafe, "+info", "accept=two-holders")
	expect.Shared(t, expect.Client(t, c.URL("")), expect.Client(t, c.URL("")))
}

func TestURLsOfGoRedis(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "redis.sock")
	c, _ := standalone(t, redisserver.Config{Password: password, Settings: []string{"unixsocket " + socket}})
	login, accept := ":"+password+"@", coord.AcceptTwoHolders()
	plain := expect.Client(t, "redis://"+login+c.Nodes[0].Addr+"/2", accept)
	t.Setenv("REDISCLI_AUTH", password)
	for _, url := range []string{
		"valkey://" + login + c.Nodes[0].Addr + "/2",
		"redis://" + c.Nodes[0].Addr + "?db=2&dial_timeout=3s&pool_size=20&client_name=shop",
		"unix://" + login + socket + "?db=2",
	} {
		expect.Shared(t, plain, expect.Client(t, url, accept))
	}
}

func TestAPasswordRotates(t *testing.T) {
	c, do := standalone(t, redisserver.Config{})
	expect.SurvivesRotation(t, c, c.URL, "app", func(password string) {
		do("acl", "setuser", "app", "on", "resetpass", ">"+password, "~*", "&*", "+@all")
	})
}

func TestACertificateRotates(t *testing.T) {
	expect.UsesRenewedCertificate(t, testserver.Require(t, redisserver.Config{TLS: true}))
}
