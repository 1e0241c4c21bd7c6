// Package zkserver runs Debian's ZooKeeper for tests, or the release whose jars
// are listed in $INTERLOCK_TEST_ZOOKEEPER_JARS, with the jute jar first.
package zkserver

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/interlock/interlock/internal/test/testserver"
)

const (
	serverJar = "/usr/share/java/zookeeper.jar"
	// The server's manifest omits a logger, and the parts of Netty that TLS needs.
	classPath = serverJar + ":/usr/share/java/slf4j-simple.jar" +
		":/usr/share/java/netty-codec.jar:/usr/share/java/netty-resolver.jar" +
		":/usr/share/java/netty-transport-native-unix-common.jar"
	install = "apt-get install zookeeper libnetty-java"
)

// Config describes a cluster. The zero value is one server without fsync.
//
// Sessions may last from 1 s to 60 s, and expire up to one tick of 200 ms late.
// Empty containers vanish within about 300 ms a level.
type Config struct {
	Nodes      int      // 1 (the default) or 3
	ProxyPeers bool     // lets Node.Isolate work
	TLS        bool     // clients need TLS and the certificate in Cluster.Certs
	Fsync      bool     // as in production
	Stock      bool     // timing and limits are those of the sample configuration
	Settings   []string // lines for zoo.cfg, which override the defaults
	JVMFlags   []string // which override the defaults
	// Prepare, if set, sees each node's data folder before its first start.
	Prepare func(dataDir string) error
}

// A server is one node's ports. plain always takes four-letter words.
type server struct{ plain, secure, quorum, election int }

// Start launches the cluster, or returns a [testserver.MissingError].
//
// Its Footprint counts transactions as Writes, so sessions' starts and ends,
// failed writes and reaped containers count too.
func (cfg Config) Start() (*testserver.Cluster, error) {
	if _, err := os.Stat(serverJar); err != nil {
		return nil, &testserver.MissingError{What: "ZooKeeper", How: install}
	}
	java, err := testserver.FindProgram("java", install)
	if err != nil {
		return nil, err
	}
	return testserver.Launch("zookeeper", func(c *testserver.Cluster) (hooks testserver.Hooks, err error) {
		if cfg.TLS {
			if c.Certs, err = testserver.NewCerts(c.Dir); err != nil {
				return hooks, err
			}
		}
		servers := make([]server, max(cfg.Nodes, 1))
		for i := range servers {
			ports, err := c.Ports(4)
			if err != nil {
				return hooks, err
			}
			servers[i] = server{ports[0], ports[1], ports[2], ports[3]}
		}
		for i := range servers {
			if err := cfg.addNode(c, java, servers, i); err != nil {
				return hooks, err
			}
		}
		return testserver.Hooks{
			URL:       c.HostsURL("zk"),
			Footprint: func(ctx context.Context) (testserver.Footprint, error) { return footprint(ctx, c, servers) },
			Leads: func(ctx context.Context, n *testserver.Node) (bool, error) {
				mode, err := servers[n.Index].mode(ctx)
				return mode == "leader" || mode == "standalone", err
			},
		}, nil
	})
}

func (cfg Config) addNode(c *testserver.Cluster, java string, servers []server, i int) error {
	self, dir := servers[i], filepath.Join(c.Dir, "node"+strconv.Itoa(i))
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	addr, main := testserver.Loopback(self.plain), "org.apache.zookeeper.server.ZooKeeperServerMain"
	settings := cfg.baseSettings(dir, self)
	if cfg.TLS {
		more, err := tlsSettings(c.Certs, dir, self)
		if err != nil {
			return err
		}
		addr, settings = testserver.Loopback(self.secure), append(settings, more...)
	}
	if len(servers) > 1 {
		more, err := cfg.peerSettings(c, servers, i)
		if err != nil {
			return err
		}
		main, settings = "org.apache.zookeeper.server.quorum.QuorumPeerMain", append(settings, more...)
	}
	files := map[string]string{
		"myid":    strconv.Itoa(serverID(i)),
		"zoo.cfg": strings.Join(append(settings, cfg.Settings...), "\n"),
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text+"\n"), 0o600); err != nil {
			return err
		}
	}
	if cfg.Prepare != nil {
		if err := cfg.Prepare(dir); err != nil {
			return err
		}
	}
	args := slices.Concat(jvmFlags, cfg.JVMFlags,
		[]string{"-cp", strings.TrimPrefix(os.Getenv("INTERLOCK_TEST_ZOOKEEPER_JARS")+":"+classPath, ":"), main, filepath.Join(dir, "zoo.cfg")})
	c.AddNode(testserver.NodeSpec{
		Addr:    addr,
		Command: func() *exec.Cmd { return exec.Command(java, args...) },
		Ready: func(ctx context.Context) error {
			if _, err := self.mode(ctx); err != nil || !cfg.TLS {
				return err
			}
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr) // that port opens after the plain one
			if err != nil {
				return err
			}
			return conn.Close()
		},
	})
	return nil
}

func serverID(index int) int { return index + 1 }

var jvmFlags = []string{
	"-Xmx512m", "-XX:+UseSerialGC", "-XX:-UsePerfData",
	"-XX:TieredStopAtLevel=1", // the optimising compiler would take a core from short tests
	"-Djava.net.preferIPv4Stack=true",
	"-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
	"-Dznode.container.checkIntervalMs=300",
	"-Dznode.container.maxPerMinute=100000000",
	"-Dzookeeper.fastleader.maxNotificationInterval=1000",
}

func (cfg Config) baseSettings(dir string, self server) []string {
	settings := []string{
		"dataDir=" + dir, "clientPortAddress=127.0.0.1", fmt.Sprint("clientPort=", self.plain),
		"admin.enableServer=false", "4lw.commands.whitelist=*",
	}
	if cfg.Stock {
		return append(settings, "tickTime=2000", "initLimit=10", "syncLimit=5")
	}
	if !cfg.Fsync {
		settings = append(settings, "forceSync=no")
	}
	return append(settings, "tickTime=200", "initLimit=25", "syncLimit=5",
		"minSessionTimeout=1000", "maxSessionTimeout=60000", "maxClientCnxns=0", "preAllocSize=4096")
}

func tlsSettings(certs *testserver.Certs, dir string, self server) ([]string, error) {
	var keyStore []byte
	for _, file := range []string{certs.ServerKey, certs.ServerCert} {
		pem, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		keyStore = append(keyStore, pem...)
	}
	keyStoreFile := filepath.Join(dir, "keystore.pem")
	return []string{
		"secureClientPortAddress=127.0.0.1",
		fmt.Sprint("secureClientPort=", self.secure),
		"serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory",
		"ssl.keyStore.location=" + keyStoreFile, "ssl.keyStore.type=PEM",
		"ssl.trustStore.location=" + certs.CA, "ssl.trustStore.type=PEM",
	}, os.WriteFile(keyStoreFile, keyStore, 0o600)
}
