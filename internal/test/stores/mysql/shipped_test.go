package mysql_test

import (
	"context"
	"database/sql"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/mysql"
	"github.com/interlock/interlock/internal/test/conformance"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/stores/sqlsuite"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/mysqlserver"
)

func TestAsShipped(t *testing.T) {
	conformance.RunCore(t, conformance.Store{Launcher: mysqlserver.Config{Stock: true}, Slack: 500 * time.Millisecond, Poll: 250 * time.Millisecond})
}

func replicated(t *testing.T) *testserver.Cluster {
	t.Parallel()
	cluster := testserver.Require(t, mysqlserver.Config{Replica: true, Stock: true})
	expect.OK(t, mysqlserver.Replicate(cluster.Nodes[1], cluster.Nodes[0]))
	return cluster
}

func TestAFailoverStartsAGracePeriod(t *testing.T) {
	cluster := replicated(t)
	sqlsuite.SurvivesFailover(t, cluster, func() error {
		defer cluster.Nodes[1].Kill()
		return mysqlserver.AwaitReplica(cluster)
	}, func() error { return mysqlserver.FailOver(cluster) })
}

func TestAClockStepStartsAGracePeriod(t *testing.T) {
	t.Parallel()
	expect.SurvivesClockStep(t, testserver.Require(t, mysqlserver.Config{Clock: true, Stock: true}))
}

func TestADemotedPrimaryAcknowledgesNothing(t *testing.T) {
	t.Parallel()
	cluster := testserver.Require(t, mysqlserver.Config{Replica: true})
	expect.OK(t, expect.Client(t, cluster.URL("", cluster.Nodes[0].Addr)).Close()) // a short TTL leaves little time for the set-up
	c := expect.Client(t, cluster.URL("", cluster.Nodes[0].Addr), coord.WithSessionTTL(5*time.Second))
	h := expect.Lock(t, c, "x")
	expect.OK(t, mysqlserver.Replicate(cluster.Nodes[0], cluster.Nodes[1]))
	expect.Lost(t, expect.Patience, h)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := coord.NewValue[int](c, "v").Update(ctx, increment)
	expect.Says(t, err, coord.ErrUnavailable, "replica")
}

func TestGaleraReadsAreFresh(t *testing.T) {
	needMariaDB(t)
	cluster := testserver.Require(t, mysqlserver.Galera{})
	a := expect.Client(t, cluster.URL("", cluster.Nodes[0].Addr))
	b := expect.Client(t, cluster.URL("", cluster.Nodes[1].Addr))
	ctx := expect.Context(t)
	for range 600 {
		written, err := coord.NewValue[int](a, "v").Update(ctx, increment)
		expect.OK(t, err)
		if read, err := coord.NewValue[int](b, "v").Load(ctx); read != written {
			t.Fatalf("Load gave %d, %v after Update gave %d", read, err, written)
		}
	}
	node := 0
	sqlsuite.Works(t, func() (*coord.Client, error) {
		node++
		return coord.Open(t.Context(), cluster.URL("", cluster.Nodes[node%2].Addr))
	})
}

func TestAServicesLife(t *testing.T) {
	cluster := testserver.Require(t, mysqlserver.Config{})
	addr := cluster.Nodes[0].Addr
	setPassword := func(user, password string) { expect.OK(t, mysqlserver.SetPassword(cluster, user, password)) }
	lend := func(t *testing.T, database string, size int) (*coord.Client, *sql.DB) {
		cluster.URL(database)
		db, err := sql.Open("mysql", "interlock@tcp("+addr+")/"+database)
		expect.OK(t, err)
		db.SetMaxOpenConns(size)
		c, err := mysql.New(mysql.Config{DB: db})
		expect.OK(t, err)
		t.Cleanup(func() { _, _ = c.Close(), db.Close() })
		expect.OK(t, c.Ping(expect.Context(t)))
		return c, db
	}

	t.Run("a password rotates", func(t *testing.T) {
		expect.SurvivesRotation(t, cluster, cluster.URL, "rotating", func(password string) { setPassword("rotating", password) })
	})

	t.Run("a release needs no login", func(t *testing.T) {
		setPassword("expiring", "first")
		url := cluster.URL("release")
		expect.Client(t, url) // an installation ends its connection
		sqlsuite.ReleasesWithoutALogin(t, strings.Replace(url, "interlock@", "expiring:first@", 1), url, func() {
			setPassword("expiring", "second")
			admin, err := mysqlserver.Admin(addr, "")
			expect.OK(t, err)
			defer admin.Close()
			var kills string
			expect.OK(t, admin.QueryRow(`SELECT GROUP_CONCAT('KILL ', id SEPARATOR ';') FROM
				(SELECT id FROM information_schema.processlist WHERE user = 'expiring' ORDER BY id LIMIT 1, 9) pooled`).Scan(&kills))
			expect.OK(t, mysqlserver.Exec(addr, "", kills))
		})
	})

	t.Run("a lent pool is used up", func(t *testing.T) {
		c, db := lend(t, "full", 5)
		sqlsuite.LocksInEveryTransaction(t, c, 4, func(ctx context.Context) (func(), error) {
			tx, err := db.BeginTx(ctx, nil)
			return func() { _ = tx.Rollback() }, err
		})
	})

	t.Run("a lent connection is moved to another database", func(t *testing.T) {
		expect.Client(t, cluster.URL("elsewhere"))
		c, db := lend(t, "lent", 2)
		_, err := db.Exec("USE elsewhere")
		expect.OK(t, err)
		expect.Shared(t, c, expect.Client(t, cluster.URL("lent")))
	})

	t.Run("notations of the Go client", func(t *testing.T) {
		a := expect.Client(t, cluster.URL("notations"))
		for _, text := range []string{
			"mariadb://interlock@" + addr + "/notations?parseTime=true&charset=utf8mb4",
			"interlock@tcp(" + addr + ")/notations",
			"interlock@unix(" + filepath.Join(cluster.Dir, "socket") + ")/notations",
		} {
			expect.Shared(t, a, expect.Client(t, text))
		}
		sqlsuite.Refused(t, cluster.URL("notations")+"?no_colour=1", "no_colour")
	})
}

func TestACertificateRotates(t *testing.T) {
	t.Parallel()
	expect.UsesRenewedCertificate(t, testserver.Require(t, mysqlserver.Config{TLS: true}))
}
