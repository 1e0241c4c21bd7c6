package mysql_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/mysql"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/stores/sqlsuite"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/mysqlserver"
	"github.com/interlock/interlock/mutex"
)

func TestSetUp(t *testing.T) {
	cluster := testserver.Require(t, mysqlserver.Config{TLS: true})
	addr := cluster.Nodes[0].Addr
	admin := func(t *testing.T, statements string) {
		t.Helper()
		expect.OK(t, mysqlserver.Exec(addr, "", statements))
	}
	as := func(login, database string) string { return "mysql://" + login + "@" + addr + "/" + database }
	const app = "app:" + sqlsuite.Secret
	admin(t, "CREATE DATABASE locks; CREATE USER app IDENTIFIED BY '"+sqlsuite.Secret+"'")

	t.Run("login", func(t *testing.T) {
		sqlsuite.Refused(t, as(app+"x", "locks"), "Access denied for user 'app'")
		sqlsuite.Refused(t, as(app, "locks"), "to database 'locks'")
		sqlsuite.Refused(t, as("interlock", "nowhere"), "Unknown database 'nowhere'")
	})

	t.Run("documented schema and rights", func(t *testing.T) {
		admin(t, sqlsuite.Documented(t, "mysql", "GRANT"))
		sqlsuite.Refused(t, as(app, "locks"), "CREATE ROUTINE and ALTER ROUTINE")

		feedSchema(t, addr, "locks")
		sqlsuite.Opens(t, as(app, "locks"))

		admin(t, "REVOKE INSERT ON locks.* FROM app")
		sqlsuite.Refused(t, as(app, "locks"), "INSERT command denied")
	})

	t.Run("TLS", func(t *testing.T) {
		admin(t, "CREATE USER certified REQUIRE X509; GRANT ALL ON *.* TO certified")
		url := strings.Replace(cluster.URL("secure"), "interlock@", "certified@", 1)
		sqlsuite.Opens(t, url)
		sqlsuite.Refused(t, as("certified", "secure"), "Access denied")
		sqlsuite.Refused(t, as("interlock", "secure")+"?tls=true", "certificate")
	})

	t.Run("read-only", func(t *testing.T) {
		url := cluster.URL("replica")
		sqlsuite.Opens(t, url)
		empty := cluster.URL("empty")
		admin(t, "SET GLOBAL read_only = 1")
		defer admin(t, "SET GLOBAL read_only = 0")
		sqlsuite.Refused(t, url, "read-only replica")
		sqlsuite.Refused(t, empty, "read-only replica")
		sqlsuite.Refused(t, as("admin", "replica"), "read-only replica")
	})

	openDB := func(t *testing.T, params string) *sql.DB {
		t.Helper()
		cluster.URL("borrowed")
		db, err := sql.Open("mysql", "interlock@tcp("+addr+")/borrowed?"+params)
		expect.OK(t, err)
		t.Cleanup(func() { _ = db.Close() })
		return db
	}

	t.Run("existing pool", func(t *testing.T) {
		db := openDB(t, "autocommit=0&interpolateParams=true&clientFoundRows=true&parseTime=true&charset=latin1")
		sqlsuite.Works(t, func() (*coord.Client, error) { return mysql.Open(t.Context(), mysql.Config{DB: db}) })
		expect.OK(t, db.PingContext(t.Context()))
		if n := db.Stats().InUse; n != 0 {
			t.Fatalf("%d connections were not returned", n)
		}

		db.SetMaxOpenConns(1)
		for _, cfg := range []mysql.Config{{}, {DB: db}} {
			if _, err := mysql.Open(t.Context(), cfg); !errors.Is(err, coord.ErrInvalid) {
				t.Fatalf("got %v, want ErrInvalid", err)
			}
		}
	})

	t.Run("killed query", func(t *testing.T) {
		db := openDB(t, "")
		borrower, err := mysql.Open(t.Context(), mysql.Config{DB: db})
		expect.OK(t, err)
		defer borrower.Close()
		owner, err := coord.Open(t.Context(), cluster.URL("borrowed"))
		expect.OK(t, err)
		defer owner.Close()
		for _, c := range []*coord.Client{borrower, owner} {
			killLeavesNoTransaction(t, addr, c)
		}
	})

	t.Run("exhausted pool", func(t *testing.T) {
		const ttl = 3 * time.Second
		db := openDB(t, "")
		db.SetMaxOpenConns(2)
		c, err := mysql.Open(t.Context(), mysql.Config{DB: db}, coord.WithSessionTTL(ttl))
		expect.OK(t, err)
		defer c.Close()
		expect.OK(t, mutex.New(c, "/held").Do(t.Context(), func(ctx context.Context) error {
			last, err := db.Conn(ctx)
			if err != nil {
				return err
			}
			defer last.Close()
			_, err = last.ExecContext(ctx, "DO SLEEP(?)", 1.2*ttl.Seconds())
			return err
		}))
	})
}

// feedSchema sets a database up as an administrator would.
func feedSchema(t *testing.T, addr, database string) {
	t.Helper()
	client, err := mysqlserver.Client()
	testserver.Check(t, err)
	host, port, _ := net.SplitHostPort(addr)
	cmd := exec.CommandContext(t.Context(), client, "--no-defaults", "-h", host, "-P", port, "-u", "admin", database)
	cmd.Stdin = strings.NewReader(sqlsuite.Script(t, "mysql", "schema.sql"))
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, bytes.TrimSpace(output))
	}
}

// killLeavesNoTransaction kills a call within its transaction. The connection must go.
func killLeavesNoTransaction(t *testing.T, addr string, c *coord.Client) {
	t.Helper()
	admin, err := mysqlserver.Admin(addr, "borrowed")
	expect.OK(t, err)
	defer admin.Close()
	value := coord.NewValue[int](c, "/killed")
	update := func(ctx context.Context) error {
		_, err := value.Update(ctx, func(n int) (int, error) { return n + 1, nil })
		return err
	}
	expect.OK(t, update(t.Context()))
	blocker, err := admin.BeginTx(t.Context(), nil)
	expect.OK(t, err)
	_, err = blocker.ExecContext(t.Context(), "SELECT * FROM interlock_records FOR UPDATE")
	expect.OK(t, err)

	updated := make(chan error, 1)
	go func() { updated <- update(t.Context()) }()
	var thread int
	eventually := func(query string, args ...any) {
		t.Helper()
		for range 60 {
			time.Sleep(150 * time.Millisecond) // InnoDB refreshes the table only after a pause
			if admin.QueryRowContext(t.Context(), query, args...).Scan(&thread) == nil {
				return
			}
		}
		t.Fatal("no row came of: " + query)
	}
	eventually("SELECT trx_mysql_thread_id FROM information_schema.innodb_trx WHERE trx_state = 'LOCK WAIT'")
	_, err = admin.ExecContext(t.Context(), fmt.Sprint("KILL QUERY ", thread))
	expect.OK(t, err)
	eventually("SELECT 1 FROM DUAL WHERE NOT EXISTS (SELECT 1 FROM information_schema.processlist WHERE id = ?)", thread)
	expect.OK(t, blocker.Rollback())
	expect.OK(t, <-updated)
}
