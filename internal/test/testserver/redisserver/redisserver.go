// Package redisserver runs Redis for tests.
package redisserver

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/test/testserver"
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
//
// Clients wait out a grace period on a server that has just started. To spare
// tests that, the URL accepts the risk of two holders, and if Volatile that of
// data loss, unless Safe or Stock is set.
type Config struct {
	Topology Topology
	Build    Build
	// Safe gives a URL that accepts no risk. Start then returns once the servers
	// have been up for a grace period.
	Safe bool
	// Stock is Safe, and leaves the data servers' settings as Redis ships them.
	Stock bool
	// Partitions lets Node.Isolate and [Deployment.Lag] come between the servers,
	// while clients reach them all. It needs Linux.
	Partitions bool
	Clock      bool     // the servers read Cluster.Clock
	TLS        bool     // clients need TLS and the certificate in Cluster.Certs
	Volatile   bool     // a restart loses all data
	Password   string   // of the data servers
	Settings   []string // more lines for the data servers' redis.conf
}

// A Deployment is a Config that runs. Each Node.Addr is the address that
// Sentinels and Cluster nodes announce.
type Deployment struct {
	*testserver.Cluster

	cfg     Config
	program string
	// By node: where it listens for clients and for a Cluster's gossip, and what it announces.
	ports, busses, publicPorts, publicBusses []int

	streams      testserver.Route // from each data server to each other
	switchboards []func()         // each stops one
}

// Start is [Config.Deploy] for a [testserver.Launcher].
func (cfg Config) Start() (*testserver.Cluster, error) {
	d, err := cfg.Deploy()
	if err != nil {
		return nil, err
	}
	return d.Cluster, nil
}

// Deploy launches the servers, or returns a [testserver.MissingError].
//
// The cluster's URL has the root as its key prefix, and leads to the Sentinels
// if there are any. Its Leader is the primary; in a Cluster, that of the
// default prefix. For its Footprint see [Deployment.footprint].
func (cfg Config) Deploy() (*Deployment, error) {
	program, err := cfg.Build.program()
	if err != nil {
		return nil, err
	}
	if cfg.Partitions && runtime.GOOS != "linux" {
		return nil, &testserver.MissingError{What: "a range of loopback addresses", How: "a run on Linux"}
	}
	cfg.Safe = cfg.Safe || cfg.Stock
	d := &Deployment{cfg: cfg, program: program}
	if _, err := testserver.Launch("redis", d.plan); err != nil {
		return nil, err
	}
	aged := time.Now().Add(driver.MinGrace + time.Second) // Redis counts its uptime in whole seconds
	if err := d.form(); err != nil {
		d.Close()
		return nil, err
	}
	if cfg.Safe {
		time.Sleep(time.Until(aged))
	}
	return d, nil
}

func (d *Deployment) plan(c *testserver.Cluster) (hooks testserver.Hooks, err error) {
	d.Cluster = c
	c.OnClose(func() { // last, when the proxies have hung up
		for _, stop := range d.switchboards {
			stop()
		}
	})
	if d.cfg.TLS {
		if c.Certs, err = testserver.NewCerts(c.Dir); err != nil {
			return hooks, err
		}
	}
	if d.cfg.Clock {
		if err := c.AddClock(); err != nil {
			return hooks, err
		}
	}
	nodes := [...]int{Standalone: 1, Sentinel: 5, Cluster: 6}[d.cfg.Topology]
	ports, err := c.Ports(2 * nodes)
	if err != nil {
		return hooks, err
	}
	d.ports, d.busses = ports[:nodes], ports[nodes:]
	public := slices.Clone(ports)
	d.publicPorts, d.publicBusses = public[:nodes], public[nodes:]
	if d.cfg.Topology != Cluster {
		ports = d.ports
	}
	for i, port := range ports {
		if public[i], err = d.announce(i%nodes, port); err != nil {
			return hooks, err
		}
	}
	for i := range nodes {
		if err := d.addNode(i); err != nil {
			return hooks, err
		}
	}
	return testserver.Hooks{URL: d.url, Footprint: d.footprint, Leads: d.leads}, nil
}

func (d *Deployment) isSentinel(i int) bool { return d.cfg.Topology == Sentinel && i >= 2 }

func (d *Deployment) addNode(i int) error {
	dir := filepath.Join(d.Dir, fmt.Sprint("node", i))
	lines := slices.Concat(d.listening(i), d.announcing(i), []string{fmt.Sprintf("dir %q", dir)})
	args := []string{filepath.Join(dir, "redis.conf")}
	if d.isSentinel(i) {
		lines, args = append(lines, d.sentinelSettings()...), append(args, "--sentinel")
	} else {
		lines = slices.Concat(lines, d.dataSettings(i), d.cfg.Settings)
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	d.AddNode(testserver.NodeSpec{
		Addr:    testserver.Loopback(d.publicPorts[i]),
		Command: func() *exec.Cmd { return d.Clock.Drive(exec.Command(d.program, args...)) },
		Ready: func(ctx context.Context) error {
			_, err := d.do(ctx, i, "ping")
			return err
		},
	})
	return os.WriteFile(args[0], []byte(strings.Join(lines, "\n")+"\n"), 0o600)
}

func (d *Deployment) listening(i int) []string {
	if !d.cfg.TLS {
		return []string{"bind 127.0.0.1", "port " + strconv.Itoa(d.ports[i])}
	}
	certs := d.Certs
	return []string{
		"bind 127.0.0.1", "port 0", "tls-port " + strconv.Itoa(d.ports[i]), "tls-replication yes", "tls-cluster yes",
		fmt.Sprintf("tls-ca-cert-file %q\ntls-cert-file %q\ntls-key-file %q", certs.CA, certs.ServerCert, certs.ServerKey),
	}
}

func (d *Deployment) announcing(i int) []string {
	if !d.cfg.Partitions {
		return nil
	}
	source, port := "bind-source-addr "+sourceOf(i), strconv.Itoa(d.publicPorts[i])
	switch {
	case d.isSentinel(i):
		return []string{source, "sentinel announce-ip 127.0.0.1", "sentinel announce-port " + port}
	case d.cfg.Topology == Cluster:
		return []string{source, "cluster-announce-ip 127.0.0.1", "cluster-announce-port " + port, fmt.Sprint("cluster-announce-bus-port ", d.publicBusses[i])}
	}
	return []string{source, "replica-announce-ip 127.0.0.1", "replica-announce-port " + port}
}

func (d *Deployment) dataSettings(i int) []string {
	var lines []string
	if !d.cfg.Stock {
		// The log is written before the reply, so only the machine's death needs fsync.
		lines = []string{`save ""`, "appendfsync no", "repl-diskless-sync-delay 0", "repl-ping-replica-period 1"}
	}
	if !d.cfg.Stock && !d.cfg.Volatile {
		lines = append(lines, "appendonly yes")
	}
	if d.cfg.Password != "" {
		lines = append(lines, fmt.Sprintf("requirepass %q\nmasterauth %[1]q", d.cfg.Password))
	}
	switch {
	case d.cfg.Topology == Sentinel && i == 1:
		lines = append(lines, fmt.Sprint("replicaof 127.0.0.1 ", d.publicPorts[0]))
	case d.cfg.Topology == Cluster:
		lines = append(lines, "cluster-enabled yes", "cluster-node-timeout 1000", fmt.Sprint("cluster-port ", d.busses[i]))
	}
	return lines
}

func (d *Deployment) sentinelSettings() []string {
	lines := []string{
		fmt.Sprintf("sentinel monitor %s 127.0.0.1 %d 2", Master, d.publicPorts[0]),
		fmt.Sprintf("sentinel known-replica %s 127.0.0.1 %d", Master, d.publicPorts[1]),
		"sentinel down-after-milliseconds " + Master + " 1000",
		"sentinel failover-timeout " + Master + " 3000",
	}
	if d.cfg.Password != "" {
		lines = append(lines, fmt.Sprintf("sentinel auth-pass %s %q", Master, d.cfg.Password))
	}
	return lines
}

func (d *Deployment) url(root string, addrs []string) string {
	u, params := url.URL{Scheme: "redis"}, url.Values{}
	if d.cfg.TLS {
		u.Scheme = "rediss"
		params, _ = url.ParseQuery(d.Certs.Query())
	}
	if d.cfg.Password != "" {
		u.User = url.UserPassword("", d.cfg.Password)
	}
	switch {
	case d.cfg.Safe:
	case d.cfg.Volatile:
		params.Set("accept", "two-holders,data-loss")
	default:
		params.Set("accept", "two-holders")
	}
	if root != "" {
		params.Set("prefix", root)
	}
	if d.cfg.Topology == Cluster {
		params.Set("cluster", "true")
	}
	if d.cfg.Topology == Sentinel {
		params.Set("master", Master)
		if len(addrs) == len(d.ports) {
			addrs = addrs[2:]
		}
	}
	u.Host, u.RawQuery = strings.Join(addrs, ","), params.Encode()
	return u.String()
}
