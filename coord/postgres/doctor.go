package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/sqlstore"
)

// settingsQuery reads only what every role may. Its argument qualifies the tables.
const settingsQuery = `
SELECT current_setting('server_version'), current_setting('fsync')::bool, current_setting('full_page_writes')::bool,
    (SELECT count(*) FROM pg_catalog.pg_class WHERE relpersistence <> 'p' AND oid IN (SELECT to_regclass($1::text || name)
        FROM unnest(ARRAY['interlock_sessions', 'interlock_stripes', 'interlock_entries', 'interlock_records']) name)),
    current_setting('synchronous_standby_names') <> '', current_setting('synchronous_commit'),
    (SELECT count(*) FROM pg_catalog.pg_stat_replication),
    current_setting('autovacuum')::bool AND current_setting('track_counts')::bool,
    (SELECT sum(numbackends)::int FROM pg_catalog.pg_stat_database), current_setting('max_connections')::int,
    pg_notification_queue_usage()`

// settings are the columns of settingsQuery.
type settings struct {
	Version                     string
	Fsync, FullPageWrites       bool
	UnloggedTables              int
	SynchronousStandbys         bool
	SynchronousCommit           string
	Standbys                    int
	Autovacuum                  bool
	Connections, MaxConnections int
	NotificationQueue           float64
}

func (in inspector) examine(ctx context.Context) []driver.Finding {
	var s settings
	err := in.onPooled(ctx, func(ctx context.Context, conn *pgx.Conn) (err error) {
		rows, _ := conn.Query(ctx, settingsQuery, pgx.QueryExecModeExec, in.db.qualifier()) // the rows have any error
		s, err = pgx.CollectExactlyOneRow(rows, pgx.RowToStructByPos[settings])
		return err
	})
	if err != nil {
		return driver.AllUnread("the settings", err, "let the login read pg_stat_replication and pg_stat_database",
			driver.CheckRelease, driver.CheckDurability, driver.CheckReplication, driver.CheckCompaction, driver.CheckQuota)
	}
	return []driver.Finding{driver.NoKnownFault("PostgreSQL " + s.Version), s.durability(), s.replication(), s.vacuum(), s.quota()}
}

func (s settings) durability() driver.Finding {
	switch check := driver.CheckDurability; {
	case !s.Fsync:
		return check.Fail("fsync is off, so a crash of the machine can lose grants and values", "set fsync = on")
	case s.UnloggedTables > 0:
		return check.Fail("some of interlock's tables are unlogged, so a crash empties them", "run ALTER TABLE ... SET LOGGED on each")
	case !s.FullPageWrites:
		return check.Warn("full_page_writes is off, so a crash can corrupt the tables", "turn it on, unless the file system never tears a page")
	default:
		return check.OK("fsync is on, and the tables are logged")
	}
}

func (s settings) replication() driver.Finding {
	const synchronous = "set synchronous_standby_names, and synchronous_commit = on"
	switch check := driver.CheckReplication; {
	case s.Standbys == 0:
		return check.Warn("no standby is connected, so locks stop when this server does", "add one, unless the service replicates its storage")
	case !s.SynchronousStandbys || s.SynchronousCommit == "local":
		return check.Warn("commits wait for no standby, so a failover can lose the latest values, as it can other rows", synchronous)
	default:
		return check.OK(fmt.Sprintf("commits wait for a synchronous standby, of %d connected", s.Standbys))
	}
}

func (s settings) vacuum() driver.Finding {
	if !s.Autovacuum {
		return driver.CheckCompaction.Warn("autovacuum is off, and each lock and heartbeat leaves dead rows", "turn on autovacuum and track_counts")
	}
	return driver.CheckCompaction.OK("autovacuum is on")
}

func (s settings) quota() driver.Finding {
	if s.NotificationQueue >= 0.5 {
		return driver.CheckQuota.Warn(fmt.Sprintf("the queue of notifications is %.0f%% full, and a full one stops every lock", 100*s.NotificationQueue),
			"end the connection of the listener that has stopped reading, which the server's log names")
	}
	return sqlstore.ConnectionQuota(s.Connections, s.MaxConnections)
}
