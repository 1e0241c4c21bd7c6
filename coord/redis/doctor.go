package redis

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/interlock/interlock/internal/driver"
)

// serverInfo is the primary's answer to INFO.
type serverInfo string

func (i serverInfo) text(name string) string { return infoField(string(i), name) }

func (i serverInfo) number(name string) (int64, bool) {
	n, err := strconv.ParseInt(i.text(name), 10, 64)
	return n, err == nil
}

func (s *session) Examine(ctx context.Context) []driver.Finding {
	var text string
	l, err := s.link(ctx)
	if err == nil {
		text, err = l.ask(ctx, "info")
	}
	if err != nil {
		return driver.AllUnread("INFO", err, "grant +info", driver.CheckRelease, driver.CheckDurability, driver.CheckReplication, driver.CheckQuota)
	}
	info := serverInfo(text)
	return []driver.Finding{info.release(), info.durability(ctx, l), info.replication(), info.memory()}
}

// ask returns a command's answer, or the last part of one that has several.
func (l *link) ask(ctx context.Context, args ...any) (string, error) {
	cmd, err := l.do(ctx, args...)
	if err != nil {
		return "", err
	}
	if text, err := cmd.Text(); err == nil {
		return text, nil
	}
	if parts, _ := cmd.StringSlice(); len(parts) > 0 {
		return parts[len(parts)-1], nil
	}
	return "", errors.New("the answer is empty")
}

func (i serverInfo) release() driver.Finding {
	product, version := "Redis", i.text("redis_version")
	if valkey := i.text("valkey_version"); valkey != "" {
		product, version = "Valkey", valkey
	}
	switch r, err := driver.ParseRelease(version); {
	case err != nil:
		return driver.CheckRelease.Unread("the release", err, "run Redis 7.0 or later, or Valkey")
	case r.Lacks(driver.Release{7, 0, 0}):
		return driver.CheckRelease.Warn(fmt.Sprintf("%s %v is older than any that interlock is tested on", product, r), "upgrade to 7.0 or later")
	default:
		return driver.NoKnownFault(fmt.Sprint(product, " ", r))
	}
}

func (i serverInfo) durability(ctx context.Context, l *link) driver.Finding {
	const always = "for values that must survive that, set appendfsync always"
	check := driver.CheckDurability
	switch i.text("aof_enabled") {
	case "":
		return check.Unknown("INFO does not tell whether there is an append-only file", "for values, see that appendonly is yes")
	case "0":
		return check.Fail("appendonly is no, so a restart would lose values; locks are safe", "set appendonly yes, or store no values here")
	}
	if i.text("aof_last_write_status") == "err" {
		return check.Fail("the append-only file cannot be written", "see the server's log, and free its disk")
	}
	switch policy, err := l.ask(ctx, "config", "get", "appendfsync"); {
	case err != nil:
		return check.Unread("appendfsync, which says what a crash of the machine loses", err, "grant +config|get; "+always)
	case policy != "always":
		return check.Warn("appendfsync is "+policy+", so a crash of the machine can lose the latest values", always)
	}
	return check.OK("each write is flushed to the append-only file")
}

func (i serverInfo) replication() driver.Finding {
	if _, told := i.number("connected_slaves"); !told {
		return driver.CheckReplication.Unknown("INFO does not tell of replicas", "see that the primary has one")
	}
	online := strings.Count(string(i), "state=online")
	if online == 0 {
		return driver.CheckReplication.Warn("no replica is online, so locks stop when this server does", "add one, under Sentinel or in a Cluster")
	}
	return driver.CheckReplication.OK(fmt.Sprintf("a value's write waits for the replicas, of which %d are online", online))
}

func (i serverInfo) memory() driver.Finding {
	used, usedTold := i.number("used_memory")
	limit, limitTold := i.number("maxmemory")
	switch policy := i.text("maxmemory_policy"); {
	case !usedTold || !limitTold:
		return driver.CheckQuota.Unknown("INFO does not tell the memory limit", "see that maxmemory-policy is noeviction or volatile-*")
	case limit > 0 && strings.HasPrefix(policy, "allkeys"):
		return driver.CheckQuota.Fail("maxmemory-policy is "+policy+", which may evict locks and values", "set it to noeviction or a volatile-* policy")
	}
	return driver.Usage(used, limit, "raise maxmemory, or remove keys")
}
