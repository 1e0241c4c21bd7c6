package etcd_test

import (
	"testing"
	"time"

	"github.com/interlock/interlock/internal/test/conformance"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/etcdserver"
)

// A renewal here is two requests and, after a timeout, a new connection. With the
// shortest TTL, 2 s, another package's load on two cores can make that too late.
func described(cfg etcdserver.Config) conformance.Store {
	return conformance.Store{Launcher: cfg, TTL: 3 * time.Second, Slack: time.Second, Crowds: true}
}

func TestConformance(t *testing.T) { conformance.Run(t, described(etcdserver.Config{})) }

func TestOldestServer(t *testing.T) {
	testserver.Extended(t)
	conformance.Run(t, described(etcdserver.Config{Installed: true}))
}

func TestCluster(t *testing.T) {
	conformance.RunCluster(t, described(etcdserver.Config{Nodes: 3, ProxyPeers: true}))
}
