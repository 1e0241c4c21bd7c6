package postgres_test

import (
	"context"
	"database/sql"
	"fmt"
	"iter"
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/postgres"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/sqlstore"
	"github.com/interlock/interlock/internal/test/conformance"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/faultproxy"
	"github.com/interlock/interlock/internal/test/stores/sqlsuite"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/pgserver"
	"github.com/interlock/interlock/leader"
)

func TestAsShipped(t *testing.T) {
	conformance.RunCore(t, conformance.Store{Launcher: pgserver.Config{Stock: true}, Slack: 500 * time.Millisecond})
}

func TestAPromotionStartsAGracePeriod(t *testing.T) {
	t.Parallel()
	cluster := testserver.Require(t, pgserver.Config{Standby: true, Stock: true})
	sqlsuite.SurvivesFailover(t, cluster, func() error {
		if err := pgserver.AwaitStandby(cluster); err != nil {
			return err
		}
		return cluster.Nodes[1].Isolate()
	}, func() error { return pgserver.FailOver(cluster) })
}

// The promotion brings back the entry of the first leader, whose call began after the second's.
func TestAnObserverDoesNotGoBackAfterAPromotion(t *testing.T) {
	t.Parallel()
	cluster := testserver.Require(t, pgserver.Config{Standby: true, Stock: true})
	ctx := expect.Context(t)
	election := func(c *coord.Client) *leader.Election[string] { return leader.New[string](c, "post") }
	watcher := expect.Client(t, cluster.URL(""))
	toFirst, toSecond := expect.Proxy(t, cluster.Nodes[0].Addr), expect.Proxy(t, cluster.Nodes[0].Addr)
	first, second := expect.Client(t, cluster.URL("", toFirst.Addr())), expect.Client(t, cluster.URL("", toSecond.Addr()))

	toSecond.Blackhole(faultproxy.Both)
	standing, elected := make(chan struct{}), make(chan error, 1)
	go func() {
		close(standing)
		_, err := election(second).Campaign(ctx, "second")
		elected <- err
	}()
	<-standing
	expect.OK(t, first.Ping(ctx))
	h, err := election(first).Campaign(ctx, "first")
	expect.OK(t, err)
	expect.OK(t, pgserver.AwaitStandby(cluster))
	expect.OK(t, cluster.Nodes[1].Isolate())
	expect.OK(t, h.Release())
	toFirst.Cut() // so that it cannot remove its entry again
	defer toFirst.Heal()
	toSecond.Heal()
	expect.OK(t, expect.Next(t, "the second leader", elected))

	next, stop := iter.Pull2(election(watcher).Observe(ctx))
	defer stop()
	term, _, _ := next()
	expect.Equal(t, "the leader", term.Leader, "second")
	expect.OK(t, pgserver.FailOver(cluster))
	term, err, _ = next()
	expect.OK(t, err)
	expect.Equal(t, "the term after the promotion", term, leader.Term[string]{Vacant: true})
}

func TestAClockStepStartsAGracePeriod(t *testing.T) {
	t.Parallel()
	expect.SurvivesClockStep(t, testserver.Require(t, pgserver.Config{Clock: true, Stock: true}))
}

type server struct {
	*testing.T
	*testserver.Cluster
}

func (s server) admin(database, statements string) {
	s.Helper()
	s.URL(database)
	expect.OK(s.T, pgserver.Exec(s.Nodes[0].Addr, database, statements))
}

// as returns the URL of a new login with the rights of the database's owner.
func (s server) as(user, database string) string {
	s.Helper()
	expect.OK(s.T, pgserver.SetPassword(s.Cluster, user, sqlsuite.Secret))
	return strings.Replace(s.URL(database), "interlock@", user+":"+sqlsuite.Secret+"@", 1)
}

func TestOneURLOnePlace(t *testing.T) {
	cluster := testserver.Require(t, pgserver.Config{})

	t.Run("a login with a schema of its name", func(t *testing.T) {
		s := server{t, cluster}
		first, second := s.as("alice", "own"), s.as("bob", "own")
		s.admin("own", "CREATE SCHEMA alice AUTHORIZATION alice")
		a := expect.Client(t, first)
		_, err := coord.Open(t.Context(), second)
		expect.Says(t, err, coord.ErrUnsafe, `"alice"`, `"public"`, "search_path=")
		expect.Shared(t, a, expect.Client(t, first))
		expect.Apart(t, a, expect.Client(t, second+"&search_path=public"))
		_, err = coord.Open(t.Context(), first+"&search_path=alice,public")
		expect.Is(t, err, coord.ErrUnsafe)
	})

	t.Run("a schema that is made later", func(t *testing.T) {
		s := server{t, cluster}
		wire := expect.Proxy(t, s.Nodes[0].Addr)
		address := s.as("carol", "later")
		a := expect.Client(t, strings.Replace(address, s.Nodes[0].Addr, wire.Addr(), 1))
		s.admin("later", "CREATE SCHEMA carol AUTHORIZATION carol")
		expect.Client(t, address+"&search_path=carol")
		wire.Sever()
		expect.Shared(t, a, expect.Client(t, address+"&search_path=public"))
	})

	t.Run("a lent connection whose path is changed", func(t *testing.T) {
		s := server{t, cluster}
		s.admin("lent", "CREATE SCHEMA tenant AUTHORIZATION interlock")
		expect.Client(t, s.URL("lent")+"&search_path=tenant")
		pool, err := pgxpool.New(t.Context(), s.URL("lent")+"&pool_max_conns=1")
		expect.OK(t, err)
		t.Cleanup(pool.Close)
		c := lend(t, postgres.Config{Pool: pool})
		_, err = pool.Exec(t.Context(), "SET search_path = tenant")
		expect.OK(t, err)
		expect.Shared(t, c, expect.Client(t, s.URL("lent")))
	})

	t.Run("notations of pgx", func(t *testing.T) {
		host, port, _ := net.SplitHostPort(cluster.Nodes[0].Addr)
		s := server{t, cluster}
		a := expect.Client(t, s.URL("notations"))
		t.Setenv("PGPORT", port)
		for _, text := range []string{
			"postgres://interlock@" + host + "/notations?statement_timeout=9s",
			"user=interlock dbname=notations host=" + host,
			"postgres://interlock@/notations?host=" + url.QueryEscape(filepath.Join(s.Dir, "primary")),
		} {
			expect.Shared(t, a, expect.Client(t, text))
		}
		sqlsuite.Refused(t, s.URL("notations")+"&statement_timeout=soon", "22023")
		sqlsuite.Refused(t, s.URL("notations")+"&ssl_mode=require", "ssl_mode")
	})
}

func lend(t *testing.T, cfg postgres.Config) *coord.Client {
	t.Helper()
	c, err := postgres.New(cfg)
	expect.OK(t, err)
	t.Cleanup(func() { _ = c.Close() })
	expect.OK(t, c.Ping(expect.Context(t)))
	return c
}

func TestAServicesLife(t *testing.T) {
	cluster := testserver.Require(t, pgserver.Config{})

	t.Run("a password rotates", func(t *testing.T) {
		expect.SurvivesRotation(t, cluster, cluster.URL, "rotating", func(password string) {
			expect.OK(t, pgserver.SetPassword(cluster, "rotating", password))
		})
	})

	t.Run("a release needs no login", func(t *testing.T) {
		s := server{t, cluster}
		expect.Client(t, s.URL("release")) // the tables' owner
		sqlsuite.ReleasesWithoutALogin(t, s.as("expiring", "release"), s.URL("release"), func() {
			s.admin("release", `ALTER ROLE expiring PASSWORD 'another'; SELECT pg_terminate_backend(pid, 5000) FROM
				(SELECT pid FROM pg_stat_activity WHERE usename = 'expiring' ORDER BY backend_start OFFSET 1) pooled`)
		})
	})

	t.Run("a lent pool is used up", func(t *testing.T) {
		pool, err := pgxpool.New(t.Context(), cluster.URL("full")+"&pool_max_conns=4")
		expect.OK(t, err)
		t.Cleanup(pool.Close)
		sqlsuite.LocksInEveryTransaction(t, lend(t, postgres.Config{Pool: pool}), 4, func(ctx context.Context) (func(), error) {
			tx, err := pool.Begin(ctx)
			return func() { _ = tx.Rollback(ctx) }, err
		})
	})

	t.Run("a lent DB", func(t *testing.T) {
		db, err := sql.Open("pgx", cluster.URL("db"))
		expect.OK(t, err)
		t.Cleanup(func() { _ = db.Close() })
		db.SetMaxOpenConns(4)
		sqlsuite.Works(t, func() (*coord.Client, error) { return postgres.Open(t.Context(), postgres.Config{DB: db}) })
		c := lend(t, postgres.Config{DB: db})
		expect.Shared(t, expect.Client(t, cluster.URL("db")), c)
		sqlsuite.LocksInEveryTransaction(t, c, 3, func(ctx context.Context) (func(), error) {
			tx, err := db.BeginTx(ctx, nil)
			return func() { _ = tx.Rollback() }, err
		})
	})

	t.Run("a stranger's NOTIFY grants nothing", func(t *testing.T) {
		s, ctx := server{t, cluster}, expect.Context(t)
		s.admin("forged", "CREATE ROLE stranger LOGIN PASSWORD 'pw'")
		h, b := expect.Lock(t, expect.Client(t, s.URL("forged")), "x"), expect.Client(t, s.URL("forged"))
		granted := expect.Queue(t, b, "x")
		var id string
		owner, err := pgx.Connect(ctx, s.URL("forged"))
		expect.OK(t, err)
		defer owner.Close(ctx)
		expect.OK(t, owner.QueryRow(ctx, "SELECT id FROM interlock_entries ORDER BY token LIMIT 1").Scan(&id))
		stranger, err := pgx.Connect(ctx, strings.Replace(s.URL("forged"), "interlock@", "stranger:pw@", 1))
		expect.OK(t, err)
		defer stranger.Close(ctx)
		key := sqlstore.KeyOf(driver.Topic{Space: driver.Queue, Name: "/x"})
		for range 10 { // until both clients listen
			_, err = stranger.Exec(ctx, "SELECT pg_notify($1, $2)", fmt.Sprint("interlock_", key.Stripe(), "_public"), fmt.Sprintf("removed %x %s", key[:], id))
			expect.OK(t, err)
			expect.Kept(t, 50*time.Millisecond, h)
		}
		expect.HandOff(t, h, granted)
	})
}

func TestACertificateRotates(t *testing.T) {
	t.Parallel()
	expect.UsesRenewedCertificate(t, testserver.Require(t, pgserver.Config{TLS: true}))
}
