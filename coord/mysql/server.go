package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/sqlstore"
)

var errReplica = unsafeServer("the server is a replica that takes writes", "send every client to the primary")

// unsafeServer is ErrReadOnly too, so that a running client waits for the end of a failover.
func unsafeServer(found, fix string) error {
	return fmt.Errorf("%w: %s, so a lock could have two holders; %s; or, %s%.0w", driver.ErrUnsafe, found, fix, driver.AcceptTwoHolders, sqlstore.ErrReadOnly)
}

// maybeReplica explains the signal that ends with the GRANT which would settle the doubt.
func maybeReplica(signal *mysql.MySQLError) error {
	_, grant, _ := strings.Cut(signal.Message, ": ")
	return unsafeServer("the tables may have come from another server, and this user cannot see whether this one is its replica",
		"as an administrator, run "+grant)
}

// refuseLookAlike refuses servers that speak MySQL's protocol but cannot run the procedures.
func refuseLookAlike(version string) error {
	for _, name := range []string{"TiDB", "Vitess"} {
		if strings.Contains(version, name) {
			return driver.Permanent(errors.New("the server is " + name + ", which cannot run the stored procedures that interlock needs; use MySQL or MariaDB"))
		}
	}
	return nil
}

// replicaSigns are the questions of the procedure interlock_require_source. Each is for
// some servers and users only, and fails for the others.
var replicaSigns = []string{
	"SELECT COUNT(*) > 0 FROM information_schema.global_status WHERE variable_name = 'SLAVES_RUNNING' AND variable_value <> '0'",
	"SELECT COUNT(*) > 0 FROM performance_schema.replication_applier_status WHERE service_state = 'ON' AND channel_name NOT LIKE 'group_replication%'",
	"SELECT COALESCE(SOURCE_POS_WAIT('binlog.0', 0, 0.001), " +
		"SOURCE_POS_WAIT(CONCAT(SUBSTRING_INDEX(@@log_bin_basename, '/', -1), '.0'), 0, 0.001)) IS NOT NULL",
}

// refuseReplica comes before an installation. One on a replica would stop its replication when
// the primary's arrives, and from then on it would pass for a primary.
func refuseReplica(ctx context.Context, conn *sql.Conn) error {
	for _, sign := range replicaSigns {
		var shown bool
		switch err := conn.QueryRowContext(ctx, sign).Scan(&shown); {
		case shown:
			return errReplica
		case hasNumber(err, namedChannels):
			if _, err := conn.ExecContext(ctx, replicaSigns[1]); hasNumber(err, denied...) {
				return unsafeServer("the server has replication channels, and this user cannot see whether they run",
					"as an administrator, give the user SELECT on performance_schema.replication_applier_status")
			}
		case spoils(err):
			return classify(err)
		}
	}
	return nil
}
