// Package redis_test runs the Redis driver against real servers.
package redis_test

import (
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	_ "github.com/interlock/interlock/coord/redis"
	"github.com/interlock/interlock/internal/test/conformance"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/redisserver"
)

func TestMain(m *testing.M) { conformance.Main(m) }

func TestConformance(t *testing.T) {
	conformance.Run(t, conformance.Store{Launcher: redisserver.Config{}, TTL: 3 * time.Second, Slack: 200 * time.Millisecond, Crowds: true})
}

func TestAsShipped(t *testing.T) {
	conformance.RunCore(t, conformance.Store{Launcher: redisserver.Config{Stock: true}, Slack: 200 * time.Millisecond})
}

const (
	locksKey = "{interlock}:locks"
	password = "s3cr3t-pw"
)

// An admin runs commands on one server, and ends the test if one fails.
type admin func(args ...any) *goredis.Cmd

func adminOf(t *testing.T, c *testserver.Cluster, node int, password string) admin {
	options := goredis.Options{Addr: c.Nodes[node].Addr, Password: password, Protocol: 2}
	if c.Certs != nil {
		options.TLSConfig = c.Certs.ClientConfig()
	}
	client := goredis.NewClient(&options)
	t.Cleanup(func() { _ = client.Close() })
	return func(args ...any) *goredis.Cmd {
		t.Helper()
		cmd := client.Do(t.Context(), args...)
		expect.OK(t, cmd.Err())
		return cmd
	}
}

func (a admin) strings(args ...any) []string {
	texts, _ := a(args...).StringSlice()
	return texts
}

func standalone(t *testing.T, cfg redisserver.Config) (*testserver.Cluster, admin) {
	c := testserver.Require(t, cfg)
	return c, adminOf(t, c, 0, cfg.Password)
}
