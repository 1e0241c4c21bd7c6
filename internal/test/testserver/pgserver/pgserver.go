// Package pgserver runs PostgreSQL and PgBouncer for tests. See [testserver.CurrentSQL] for which.
//
// A URL's root is a database, made when first asked for. Its owner is the
// ordinary user "interlock". That user and the superuser "admin" need no
// password; other users do.
package pgserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/nonroot"
)

// Config describes a server. The zero value has no fsync, yet keeps every
// acknowledged write when it is killed, and takes 1,500 connections.
type Config struct {
	TLS       bool     // clients may use TLS; see Cluster.Certs
	Standby   bool     // adds an asynchronous standby as the second node; see FailOver
	PgBouncer bool     // the only node is PgBouncer in transaction mode, with a server behind it
	Fsync     bool     // as in production
	Stock     bool     // every setting is as it ships, apart from where it listens and keeps files
	Clock     bool     // the servers read Cluster.Clock
	Settings  []string // "name=value", which override the defaults
}

const access = `host all,replication admin,interlock 127.0.0.1/32 trust
local all interlock trust
host all all 127.0.0.1/32 scram-sha-256
`

// Program returns the path of one of PostgreSQL's programs, such as psql.
func Program(name string) (string, error) {
	if testserver.CurrentSQL() {
		return testserver.FromConda("postgresql", name)
	}
	return testserver.FindProgram(name, "apt-get install postgresql", "/usr/lib/postgresql/*/bin")
}

// Start launches the server, or returns a [testserver.MissingError].
//
// Its Footprint counts writing transactions as Writes, and sees no Watches.
func (cfg Config) Start() (*testserver.Cluster, error) {
	if cfg.PgBouncer {
		return cfg.startPooled()
	}
	initdb, err := Program("initdb")
	if err != nil {
		return nil, err
	}
	c, err := testserver.Launch("postgres", func(c *testserver.Cluster) (hooks testserver.Hooks, err error) {
		if cfg.TLS {
			if c.Certs, err = testserver.NewCerts(c.Dir); err != nil {
				return hooks, err
			}
		}
		if cfg.Clock {
			if err := c.AddClock(); err != nil {
				return hooks, err
			}
		}
		if err := cfg.addNodes(c, initdb); err != nil {
			return hooks, err
		}
		return newAdmin(c).hooks(), nil
	})
	if err != nil {
		return nil, err
	}
	if err := Exec(c.Nodes[0].Addr, "postgres", "CREATE ROLE interlock LOGIN"); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (cfg Config) addNodes(c *testserver.Cluster, initdb string) error {
	ports, err := c.Ports(2)
	if err != nil {
		return err
	}
	primary, standby := folders(c)
	if err := nonroot.Run(c.Dir, initdb, "-D", primary, "-U", "admin", "-E", "UTF8", "--no-locale", "--no-sync"); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(primary, "pg_hba.conf"), []byte(access), 0o600); err != nil {
		return err
	}
	postgres := filepath.Join(filepath.Dir(initdb), "postgres")
	cfg.addNode(c, postgres, primary, ports[0])
	if cfg.Standby {
		if err := copyAsStandby(standby, primary); err != nil {
			return err
		}
		link, err := c.PeerLink(1, 0, c.Nodes[0].Addr)
		if err != nil {
			return err
		}
		cfg.addNode(c, postgres, standby, ports[1], "primary_conninfo="+AdminURL(link, "postgres"))
	}
	return nonroot.Give(c.Dir)
}

func copyAsStandby(standby, primary string) error {
	if err := os.Mkdir(standby, 0o700); err != nil {
		return err
	}
	if err := os.CopyFS(standby, os.DirFS(primary)); err != nil {
		return err
	}
	return markAsStandby(standby)
}

func (cfg Config) addNode(c *testserver.Cluster, postgres, data string, port int, more ...string) {
	settings := []string{
		"listen_addresses=127.0.0.1", fmt.Sprint("port=", port), "unix_socket_directories=" + data,
		"dynamic_shared_memory_type=mmap", // in the data folder, so that a kill leaves nothing elsewhere
	}
	if !cfg.Stock {
		settings = append(settings, "max_connections=1500", "shared_buffers=64MB", fmt.Sprint("fsync=", cfg.Fsync),
			"wal_retrieve_retry_interval=100ms")
	}
	if cfg.Standby {
		settings = append(settings, "wal_keep_size=256MB") // for a standby that lags
	}
	if c.Certs != nil {
		settings = append(settings, "ssl=on",
			"ssl_cert_file="+c.Certs.ServerCert, "ssl_key_file="+c.Certs.ServerKey, "ssl_ca_file="+c.Certs.CA)
	}
	args := []string{"-D", data}
	for _, setting := range slices.Concat(settings, more, cfg.Settings) {
		args = append(args, "-c", setting)
	}
	addr := testserver.Loopback(port)
	c.OnClose(func() { forgetKilled(data) })
	c.AddNode(testserver.NodeSpec{
		Addr: addr,
		Command: func() *exec.Cmd {
			forgetKilled(data)
			return c.Clock.Drive(nonroot.Command(c.Dir, postgres, args...))
		},
		Ready: func(ctx context.Context) error { return execute(ctx, addr, "postgres", "SELECT") },
	})
}

// forgetKilled removes the lock file and shared memory segment of a killed server.
// They would outlast the test, and bar a restart while its children are dying.
func forgetKilled(data string) {
	const segmentLine = 6
	lockFile := filepath.Join(data, "postmaster.pid")
	text, _ := os.ReadFile(lockFile)
	if lines := strings.Split(string(text), "\n"); len(lines) > segmentLine {
		var key uint64
		var id int
		if _, err := fmt.Sscan(lines[segmentLine], &key, &id); err == nil {
			removeSegment(id)
		}
	}
	_ = os.Remove(lockFile)
}
