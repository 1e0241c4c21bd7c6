package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/sqlstore"
)

// settings are the server's variables and status, by their names in lower case. Every user may read them.
type settings map[string]string

func (l *link) Examine(ctx context.Context) []driver.Finding {
	s := settings{}
	for _, query := range []string{"SHOW GLOBAL VARIABLES", "SHOW GLOBAL STATUS"} {
		err := l.each(ctx, func(rows *sql.Rows) error {
			var name, value sql.NullString
			err := rows.Scan(&name, &value)
			s[strings.ToLower(name.String)] = value.String
			return err
		}, query)
		if err != nil {
			return driver.AllUnread("the settings", err, "let the login run "+query,
				driver.CheckRelease, driver.CheckDurability, driver.CheckReplication, driver.CheckQuota)
		}
	}
	return []driver.Finding{s.release(), s.durability(), s.replication(), s.quota()}
}

func (s settings) release() driver.Finding {
	switch number, _, _ := strings.Cut(s["version"], "-"); {
	case number == "":
		return driver.CheckRelease.Unknown("the server does not tell its version", "run MySQL 8.0.4 or MariaDB 10.6, or later")
	case strings.Contains(s["version"], "MariaDB"):
		return driver.NoKnownFault("MariaDB " + number)
	default:
		return driver.NoKnownFault("MySQL " + number)
	}
}

func (s settings) durability() driver.Finding {
	const flush, loses = "innodb_flush_log_at_trx_commit", "a crash of the machine can lose grants and values"
	switch check, flushes := driver.CheckDurability, s[flush] == "1" || s[flush] == "3"; {
	case s[flush] == "":
		return check.Unknown("the server does not tell "+flush, "see that each commit is flushed")
	case !flushes && s["wsrep_on"] == "ON":
		return check.Warn(flush+" is "+s[flush]+", so a crash of every node can lose grants and values", "set it to 1")
	case !flushes:
		return check.Fail(flush+" is "+s[flush]+", so "+loses, "set it to 1")
	case s["log_bin"] == "ON" && s["sync_binlog"] != "1":
		return check.Fail("sync_binlog is "+s["sync_binlog"]+", so "+loses, "set it to 1")
	default:
		return check.OK("each commit is flushed to disk")
	}
}

func (s settings) replication() driver.Finding {
	if size, err := strconv.Atoi(s["wsrep_cluster_size"]); err == nil && s["wsrep_on"] == "ON" {
		return driver.Quorum(size)
	}
	const semiSync = "for values that must survive a failover, use semi-synchronous replication"
	for _, prefix := range []string{"rpl_semi_sync_source_", "rpl_semi_sync_master_"} {
		if replicas, _ := strconv.Atoi(s[prefix+"clients"]); replicas > 0 && s[prefix+"status"] == "ON" {
			return driver.CheckReplication.OK(fmt.Sprintf("commits wait for a semi-synchronous replica, of %d connected", replicas))
		}
	}
	switch {
	case s["group_replication_group_name"] != "":
		return driver.CheckReplication.Unknown("the server is set up for Group Replication", "see that three or more members are online")
	case s["log_bin"] == "ON":
		return driver.CheckReplication.Warn("commits wait for no replica, so a failover can lose the latest values, as it can other rows", semiSync)
	}
	return driver.CheckReplication.Warn("there is no binary log and so no replica, and locks stop when this server does", "add one, unless the service replicates its storage")
}

func (s settings) quota() driver.Finding {
	used, usedErr := strconv.Atoi(s["threads_connected"])
	most, mostErr := strconv.Atoi(s["max_connections"])
	if errors.Join(usedErr, mostErr) != nil {
		return driver.CheckQuota.Unknown("the server does not tell how many connections are in use", "compare Threads_connected with max_connections")
	}
	return sqlstore.ConnectionQuota(used, most)
}
