package postgres_test

import (
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/interlock/interlock/internal/test/conformance"
	"github.com/interlock/interlock/internal/test/stores/sqlsuite"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/pgserver"
)

func TestMain(m *testing.M) { conformance.Main(m) }

func TestConformance(t *testing.T) {
	conformance.Run(t, conformance.Store{Launcher: pgserver.Config{}, TTL: 3 * time.Second, Slack: 500 * time.Millisecond, Crowds: true})
}

func TestConformanceThroughPgBouncer(t *testing.T) {
	testserver.Extended(t)
	conformance.Run(t, conformance.Store{
		Launcher: pgserver.Config{PgBouncer: true}, TTL: 3 * time.Second, Slack: 500 * time.Millisecond, Poll: 250 * time.Millisecond,
	})
}

func setReadOnly(addr string, on bool) error {
	err := pgserver.Exec(addr, "postgres", fmt.Sprint("ALTER SYSTEM SET default_transaction_read_only = ", on))
	return errors.Join(err, pgserver.Exec(addr, "postgres", "SELECT pg_reload_conf()"))
}

func runSuite(t *testing.T, cfg pgserver.Config, params string) {
	server := sqlsuite.Server{
		Cluster: testserver.Require(t, cfg),
		Admin: func(addr, database string) (*sql.DB, error) {
			return sql.Open("pgx", pgserver.AdminURL(addr, database)+"&default_query_exec_mode=simple_protocol")
		},
		Blocked:  "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'",
		Wipe:     "DROP SCHEMA public CASCADE; CREATE SCHEMA public AUTHORIZATION interlock",
		ReadOnly: setReadOnly,
		Params:   params,
		Polls:    cfg.PgBouncer,
	}
	if !cfg.PgBouncer {
		server.NewReadOnly = func(addr string, on bool) error {
			setting := map[bool]string{true: "on", false: "DEFAULT"}[on]
			return pgserver.Exec(addr, "postgres", "ALTER ROLE interlock SET default_transaction_read_only = "+setting)
		}
	}
	sqlsuite.Run(t, server)
}

// The driver must not depend on the server's defaults, so these are the worst.
func TestListening(t *testing.T) {
	runSuite(t, pgserver.Config{Settings: []string{"default_transaction_isolation=serializable", "synchronous_commit=off"}}, "")
}

func TestPollingThroughPgBouncer(t *testing.T) {
	t.Parallel()
	runSuite(t, pgserver.Config{PgBouncer: true}, "poll=true")
}
