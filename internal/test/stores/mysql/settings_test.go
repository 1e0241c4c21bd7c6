package mysql_test

import (
	"context"
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/mysql"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/stores/sqlsuite"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/mysqlserver"
)

func increment(n int) (int, error) { return n + 1, nil }

func needMariaDB(t *testing.T) {
	if !mysqlserver.IsMariaDB() {
		t.Skip("these settings are MariaDB's")
	}
}

func TestAConnectionsCharacterSetAltersNothing(t *testing.T) {
	cluster, ctx := testserver.Require(t, mysqlserver.Config{}), expect.Context(t)
	plain := expect.Client(t, cluster.URL("locks"))
	db, err := sql.Open("mysql", "interlock@tcp("+cluster.Nodes[0].Addr+")/locks?collation_connection=utf8_unicode_ci")
	expect.OK(t, err)
	defer db.Close()
	narrow, err := mysql.Open(ctx, mysql.Config{DB: db})
	expect.OK(t, err)
	defer narrow.Close()

	const want = "\xff\x00\x80 😀"
	_, err = coord.NewValue[string](narrow, "v").Update(ctx, func(string) (string, error) { return want, nil })
	expect.OK(t, err)
	if got, err := coord.NewValue[string](plain, "v").Load(ctx); got != want {
		t.Fatalf("got %q, %v", got, err)
	}
	expect.Shared(t, plain, narrow)
}

func TestEmptyStringIsNullIsRefused(t *testing.T) {
	needMariaDB(t)
	cluster := testserver.Require(t, mysqlserver.Config{Settings: []string{"--sql-mode=EMPTY_STRING_IS_NULL"}})
	_, err := coord.NewValue[int](expect.Client(t, cluster.URL("")), "v").Update(expect.Context(t), increment)
	if err == nil || !strings.Contains(err.Error(), "EMPTY_STRING_IS_NULL") {
		t.Errorf("got %v, want an error that names the mode", err)
	}
}

// MariaDB shows a commit while it still waits for the replica.
func TestNothingIsAcknowledgedWithoutTheReplica(t *testing.T) {
	needMariaDB(t)
	const ttl = 6 * time.Second
	cluster := testserver.Require(t, mysqlserver.Config{Settings: []string{"--log-bin=bin", "--server-id=1", "--rpl-semi-sync-master-timeout=600000"}})
	value := coord.NewValue[int](expect.Client(t, cluster.URL(""), coord.WithSessionTTL(ttl)), "v")
	_, err := value.Update(expect.Context(t), increment)
	expect.OK(t, err)

	expect.OK(t, mysqlserver.Exec(cluster.Nodes[0].Addr, "", "SET GLOBAL rpl_semi_sync_master_enabled = 1"))
	ctx, cancel := context.WithTimeout(t.Context(), ttl)
	defer cancel()
	_, err = value.Update(ctx, increment)
	expect.OK(t, mysqlserver.Exec(cluster.Nodes[0].Addr, "", "SET GLOBAL rpl_semi_sync_master_enabled = 0"))
	expect.Is(t, err, coord.ErrUnknown)
}

// After a crash MySQL 8.4 can behave as if the foreign key were missing.
func TestExpiryNeedsNoCascade(t *testing.T) {
	cluster := testserver.Require(t, mysqlserver.Config{})
	addr, c := cluster.Nodes[0].Addr, expect.Client(t, cluster.URL("locks"))
	expect.Lock(t, c, "m")
	expect.OK(t, mysqlserver.Exec(addr, "locks", "ALTER TABLE interlock_entries DROP FOREIGN KEY interlock_entries_ibfk_1;"+
		"UPDATE interlock_sessions SET expires_at = '2000-01-01'"))
	if entries, err := expect.Client(t, cluster.URL("locks")).Inspect(expect.Context(t), "m"); len(entries) > 0 || err != nil {
		t.Errorf("got %v, %v; want no entry", entries, err)
	}
}

// MariaDB gives whatever version it is told to.
func TestLookAlikesAreNamed(t *testing.T) {
	needMariaDB(t)
	for name, version := range map[string]string{"TiDB": "8.0.11-TiDB-v8.5.0", "Vitess": "8.0.40-Vitess"} {
		t.Run(name, func(t *testing.T) {
			cluster := testserver.Require(t, mysqlserver.Config{Settings: []string{"--version=" + version}})
			sqlsuite.Refused(t, cluster.URL(""), "the server is "+name)
		})
	}
}
