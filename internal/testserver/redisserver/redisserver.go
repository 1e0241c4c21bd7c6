// Package redisserver runs Redis for tests.
package redisserver

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/interlock/interlock/internal/testserver"
)

// Master is the name under which the Sentinels know their group.
const Master = "locks"

// A Topology is an arrangement of servers.
type Topology int

// The topologies. In the last two a failover starts after a second's silence,
// and clients learn the servers' own addresses, so no proxy stays in their way.
const (
	Standalone Topology = iota // one server
	Sentinel                   // a primary, a replica, and then three Sentinels
	Cluster                    // three primaries, and then a replica of each
)

// Config describes a deployment. The zero value is one server that keeps every
// acknowledged write when it is killed.
type Config struct {
	Topology Topology
	TLS      bool     // clients need TLS and the certificate in Cluster.Certs
	Volatile bool     // a restart loses all data
	Password string   // of the data servers
	Settings []string // more lines for the data servers' redis.conf
}

// A deployment is a Config that runs.
type deployment struct {
	Config
	cluster *testserver.Cluster
	program string
	ports   []int // for clients, by node
	busses  []int // for a Cluster's gossip, by data server
}

// Start launches the servers, or returns a [testserver.MissingError].
//
// The cluster's URL has the root as its key prefix, and leads to the Sentinels
// if there are any. Its Leader is the primary; in a Cluster, that of the
// default prefix. For its Footprint see [deployment.footprint].
func (cfg Config) Start() (*testserver.Cluster, error) {
	program, err := testserver.FindProgram("redis-server", "apt-get install redis-server")
	if err != nil {
		return nil, err
	}
	d := &deployment{Config: cfg, program: program}
	c, err := testserver.Launch("redis", d.plan)
	if err != nil {
		return nil, err
	}
	if err := d.form(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (d *deployment) plan(c *testserver.Cluster) (hooks testserver.Hooks, err error) {
	d.cluster = c
	if d.TLS {
		if c.Certs, err = testserver.NewCerts(c.Dir); err != nil {
			return hooks, err
		}
	}
	nodes := [...]int{Standalone: 1, Sentinel: 5, Cluster: 6}[d.Topology]
	ports, err := c.Ports(2 * nodes)
	if err != nil {
		return hooks, err
	}
	d.ports, d.busses = ports[:nodes], ports[nodes:]
	for i := range nodes {
		if err := d.addNode(i); err != nil {
			return hooks, err
		}
	}
	return testserver.Hooks{URL: d.url, Footprint: d.footprint, Leads: d.leads}, nil
}

func (d *deployment) isSentinel(i int) bool { return d.Topology == Sentinel && i >= 2 }

func (d *deployment) addNode(i int) error {
	dir := filepath.Join(d.cluster.Dir, fmt.Sprint("node", i))
	lines := append(d.listening(i), fmt.Sprintf("dir %q", dir))
	args := []string{filepath.Join(dir, "redis.conf")}
	if d.isSentinel(i) {
		lines, args = append(lines, d.sentinelSettings()...), append(args, "--sentinel")
	} else {
		lines = slices.Concat(lines, d.dataSettings(i), d.Settings)
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	d.cluster.AddNode(testserver.NodeSpec{
		Addr:    testserver.Loopback(d.ports[i]),
		Command: func() *exec.Cmd { return exec.Command(d.program, args...) },
		Ready: func(ctx context.Context) error {
			_, err := d.do(ctx, i, "ping")
			return err
		},
	})
	return os.WriteFile(args[0], []byte(strings.Join(lines, "\n")+"\n"), 0o600)
}

func (d *deployment) listening(i int) []string {
	if !d.TLS {
		return []string{"bind 127.0.0.1", "port " + strconv.Itoa(d.ports[i])}
	}
	certs := d.cluster.Certs
	return []string{
		"bind 127.0.0.1", "port 0", "tls-port " + strconv.Itoa(d.ports[i]), "tls-replication yes", "tls-cluster yes",
		fmt.Sprintf("tls-ca-cert-file %q\ntls-cert-file %q\ntls-key-file %q", certs.CA, certs.ServerCert, certs.ServerKey),
	}
}

func (d *deployment) dataSettings(i int) []string {
	// The log is written before the reply, so only the machine's death needs fsync.
	lines := []string{`save ""`, "appendfsync no", "repl-diskless-sync-delay 0", "repl-ping-replica-period 1"}
	if !d.Volatile {
		lines = append(lines, "appendonly yes")
	}
	if d.Password != "" {
		lines = append(lines, fmt.Sprintf("requirepass %q\nmasterauth %[1]q", d.Password))
	}
	switch {
	case d.Topology == Sentinel && i == 1:
		lines = append(lines, fmt.Sprint("replicaof 127.0.0.1 ", d.ports[0]))
	case d.Topology == Cluster:
		lines = append(lines, "cluster-enabled yes", "cluster-node-timeout 1000", fmt.Sprint("cluster-port ", d.busses[i]))
	}
	return lines
}

func (d *deployment) sentinelSettings() []string {
	lines := []string{
		fmt.Sprintf("sentinel monitor %s 127.0.0.1 %d 2", Master, d.ports[0]),
		fmt.Sprintf("sentinel known-replica %s 127.0.0.1 %d", Master, d.ports[1]),
		"sentinel down-after-milliseconds " + Master + " 1000",
		"sentinel failover-timeout " + Master + " 3000",
	}
	if d.Password != "" {
		lines = append(lines, fmt.Sprintf("sentinel auth-pass %s %q", Master, d.Password))
	}
	return lines
}

func (d *deployment) url(root string, addrs []string) string {
	u, params := url.URL{Scheme: "redis"}, url.Values{}
	if d.TLS {
		u.Scheme = "rediss"
		params, _ = url.ParseQuery(d.cluster.Certs.Query())
	}
	if d.Password != "" {
		u.User = url.UserPassword("", d.Password)
	}
	if root != "" {
		params.Set("prefix", root)
	}
	if d.Topology == Cluster {
		params.Set("cluster", "true")
	}
	if d.Topology == Sentinel {
		params.Set("master", Master)
		if len(addrs) == len(d.ports) {
			addrs = addrs[2:]
		}
	}
	u.Host, u.RawQuery = strings.Join(addrs, ","), params.Encode()
	return u.String()
}
