// Package mysqlserver runs Debian's MariaDB for tests, or the MySQL 8 server
// whose path is in $INTERLOCK_TEST_MYSQLD.
//
// A URL's root is a database, made when first asked for. The user "interlock"
// may create and use tables and procedures in each, and "admin" may do anything.
// Neither has a password.
package mysqlserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/interlock/interlock/internal/testserver"
	"github.com/interlock/interlock/internal/testserver/nonroot"
)

// Config describes a server. The zero value has no fsync, yet keeps every
// acknowledged write when it is killed, and takes 2,000 connections.
type Config struct {
	TLS      bool     // clients may use TLS; see Cluster.Certs
	Fsync    bool     // as in production
	Settings []string // "--name=value", which override the defaults
}

const install = "apt-get install mariadb-server"

const users = `CREATE USER IF NOT EXISTS admin, interlock;
GRANT ALL ON *.* TO admin WITH GRANT OPTION;
GRANT SELECT, INSERT, UPDATE, DELETE, EXECUTE, CREATE, REFERENCES, CREATE ROUTINE ON *.* TO interlock;
`

// A flavour is how MariaDB and MySQL differ.
type flavour struct {
	server     string
	initialize []string // a program and its first arguments
	settings   []string
}

func findFlavour() (f flavour, err error) {
	if mysqld := os.Getenv("INTERLOCK_TEST_MYSQLD"); mysqld != "" {
		return flavour{
			server:     mysqld,
			initialize: []string{mysqld, "--no-defaults", "--initialize-insecure"},
			settings:   []string{"--mysqlx=OFF", "--skip-log-bin"},
		}, nil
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
		a := &admin{cluster: c, databases: map[string]bool{}}
		return testserver.Hooks{URL: a.url, Footprint: a.footprint}, cfg.addNode(c, f)
	})
}

func (cfg Config) addNode(c *testserver.Cluster, f flavour) error {
	ports, err := c.Ports(1)
	if err != nil {
		return err
	}
	usersFile := filepath.Join(c.Dir, "users.sql")
	if err := os.WriteFile(usersFile, []byte(users), 0o600); err != nil {
		return err
	}
	// A starting server deletes the temporary tables that it finds, so it gets a folder of its own.
	folders := []string{"--datadir=" + filepath.Join(c.Dir, "data"), "--tmpdir=" + c.Dir}
	if err := nonroot.Run(c.Dir, f.initialize[0], slices.Concat(f.initialize[1:], folders)...); err != nil {
		return err
	}
	args := slices.Concat([]string{
		"--no-defaults", "--bind-address=127.0.0.1", fmt.Sprint("--port=", ports[0]),
		"--socket=" + filepath.Join(c.Dir, "socket"), "--init-file=" + usersFile,
		"--skip-name-resolve", "--max-connections=2000", "--max-connect-errors=1000000000",
		"--performance-schema=OFF", "--innodb-monitor-enable=trx_rw_commits",
	}, folders, f.settings)
	if !cfg.Fsync {
		args = append(args, "--innodb-flush-log-at-trx-commit=2")
	}
	if c.Certs != nil {
		args = append(args, "--ssl-ca="+c.Certs.CA, "--ssl-cert="+c.Certs.ServerCert, "--ssl-key="+c.Certs.ServerKey)
	}
	addr := testserver.Loopback(ports[0])
	c.AddNode(testserver.NodeSpec{
		Addr:    addr,
		Command: func() *exec.Cmd { return nonroot.Command(c.Dir, f.server, slices.Concat(args, cfg.Settings)...) },
		Ready:   func(ctx context.Context) error { return execute(ctx, addr, "", "DO 0") },
	})
	return nil
}
