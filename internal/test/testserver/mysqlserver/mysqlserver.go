// Package mysqlserver runs MariaDB or MySQL for tests. See [testserver.CurrentSQL] for which.
//
// A URL's root is a database, made when first asked for. The user "interlock"
// may create and use tables and procedures in each, and "admin" may do anything.
// Neither has a password.
package mysqlserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/nonroot"
)

// Config describes a server. The zero value has no fsync, yet keeps every
// acknowledged write when it is killed, and takes 2,000 connections.
type Config struct {
	TLS      bool     // clients may use TLS; see Cluster.Certs
	Fsync    bool     // as in production
	Stock    bool     // every setting is as it ships, apart from where it listens and keeps files
	Clock    bool     // the servers read Cluster.Clock
	Replica  bool     // adds a second node, for Replicate and FailOver
	Settings []string // "--name=value", which override the defaults
}

const install = "apt-get install mariadb-server"

const users = `SET sql_log_bin = 0;
CREATE USER IF NOT EXISTS admin, interlock;
GRANT ALL ON *.* TO admin WITH GRANT OPTION;
GRANT SELECT, INSERT, UPDATE, DELETE, EXECUTE, CREATE, REFERENCES, CREATE ROUTINE ON *.* TO interlock;
`

// A flavour is how MariaDB and MySQL differ.
type flavour struct {
	server     string
	initialize []string // a program and its first arguments
	always     []string // settings
	settings   []string // unless Stock
}

// IsMariaDB reports whether the servers are MariaDB's.
func IsMariaDB() bool { return !testserver.CurrentSQL() }

func findFlavour() (f flavour, err error) {
	if !IsMariaDB() {
		mysqld, err := testserver.FromConda("mysql", "mysqld")
		return flavour{
			server:     mysqld,
			initialize: []string{mysqld, "--no-defaults", "--initialize-insecure"},
			always:     []string{"--mysqlx=OFF"},
			settings:   []string{"--skip-log-bin"},
		}, err
	}
	if f.server, err = testserver.FindProgram("mariadbd", install, "/usr/sbin"); err != nil {
		return f, err
	}
	installer, err := testserver.FindProgram("mariadb-install-db", install)
	f.initialize = []string{installer, "--no-defaults", "--skip-test-db", "--skip-name-resolve", "--innodb-log-file-size=16M"}
	f.settings = []string{"--innodb-log-file-size=16M"}
	return f, err
}

// Client returns the path of the command-line client.
func Client() (string, error) { return testserver.FindProgram("mariadb", install) }

// Start launches the server, or returns a [testserver.MissingError].
//
// Its Footprint counts writing transactions as Writes, and has no Watches.
func (cfg Config) Start() (*testserver.Cluster, error) {
	f, err := findFlavour()
	if err != nil {
		return nil, err
	}
	return testserver.Launch("mysql", func(c *testserver.Cluster) (hooks testserver.Hooks, err error) {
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
		if err = cfg.addNode(c, f, c.Dir); err == nil && cfg.Replica {
			err = cfg.addNode(c, f, replicaFolder(c))
		}
		a := &admin{cluster: c, databases: map[string]bool{}}
		return testserver.Hooks{URL: a.url, Footprint: a.footprint}, err
	})
}

// addNode adds a server that keeps its files in dir.
func (cfg Config) addNode(c *testserver.Cluster, f flavour, dir string) error {
	ports, err := c.Ports(1)
	if err != nil {
		return err
	}
	usersFile, data := filepath.Join(dir, "users.sql"), filepath.Join(dir, "data")
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(usersFile, []byte(users), 0o600)); err != nil {
		return err
	}
	// A starting server deletes the temporary tables that it finds, so it gets a folder of its own.
	folders := []string{"--datadir=" + data, "--tmpdir=" + dir}
	if err := nonroot.Run(c.Dir, f.initialize[0], slices.Concat(f.initialize[1:], folders)...); err != nil {
		return err
	}
	args := slices.Concat([]string{
		"--no-defaults", "--bind-address=127.0.0.1", fmt.Sprint("--port=", ports[0]),
		"--socket=" + filepath.Join(dir, "socket"), "--init-file=" + usersFile,
	}, folders, f.always)
	if !cfg.Stock {
		args = slices.Concat(args, f.settings, []string{
			"--skip-name-resolve", "--max-connections=2000", "--max-connect-errors=1000000000",
			"--performance-schema=OFF", "--innodb-monitor-enable=trx_rw_commits",
		})
	}
	if !cfg.Stock && !cfg.Fsync {
		args = append(args, "--innodb-flush-log-at-trx-commit=2")
	}
	if cfg.Replica {
		args = append(args, "--log-bin=bin", "--relay-log=relay", "--skip-slave-start")
		if err := os.WriteFile(filepath.Join(data, idFile), fmt.Append(nil, len(c.Nodes)+1), 0o600); err != nil {
			return err
		}
	}
	if c.Certs != nil {
		args = append(args, "--ssl-ca="+c.Certs.CA, "--ssl-cert="+c.Certs.ServerCert, "--ssl-key="+c.Certs.ServerKey)
	}
	addr := testserver.Loopback(ports[0])
	c.AddNode(testserver.NodeSpec{
		Addr: addr,
		Command: func() *exec.Cmd {
			return c.Clock.Drive(nonroot.Command(c.Dir, f.server, slices.Concat(args, serverID(data), cfg.Settings)...))
		},
		Ready: func(ctx context.Context) error { return execute(ctx, addr, "", "DO 0") },
	})
	return nil
}
