package postgres_test

import (
	"database/sql"
	"testing"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/postgres"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/pgserver"
)

func TestExamineThroughALentPool(t *testing.T) {
	t.Parallel()
	cluster := testserver.Require(t, pgserver.Config{Fsync: true, Standby: true, Settings: []string{"full_page_writes=on"}})
	db, err := sql.Open("pgx", cluster.URL("doctor", cluster.Addrs()[0]))
	expect.OK(t, err)
	defer db.Close()
	c, err := postgres.Open(expect.Context(t), postgres.Config{DB: db})
	expect.OK(t, err)
	defer c.Close()
	expect.Finds(t, c, "durability", coord.VerdictOK)
	expect.Finds(t, c, "replication", coord.VerdictWarn)

	_, err = db.Exec("ALTER TABLE interlock_records SET UNLOGGED")
	expect.OK(t, err)
	expect.Finds(t, c, "durability", coord.VerdictFail)
}
