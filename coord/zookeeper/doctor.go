package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/interlock/interlock/internal/driver"
)

const quotaDir = "/zookeeper/quota"

func (s *session) Examine(ctx context.Context) []driver.Finding {
	// The session's reads come first, as a silent server can use up the time.
	quota := s.quota(ctx)
	members, err := call(ctx, s.link, configPath, func() (string, error) {
		data, _, err := s.conn.Get(configPath)
		return string(data), err
	})
	replication := driver.Quorum(max(strings.Count(members, ":participant"), 1))
	if err != nil {
		replication = driver.CheckReplication.Unread(configPath, err, "see that three or five servers vote")
	}

	hosts, secure := s.link.dialer.hosts, s.link.dialer.tls
	releases := make([]driver.Finding, len(hosts))
	var asking sync.WaitGroup
	for i, host := range slices.Sorted(slices.Values(hosts)) {
		asking.Go(func() { releases[i] = judgeRelease(host, ask(ctx, host, "srvr", secure), s.standalone) })
	}
	conf := ask(ctx, s.link.latest().Host, "conf", secure)
	asking.Wait()

	findings := slices.Clip(releases)
	if servers := strings.Count(members, "server."); servers > len(hosts) {
		findings = append(findings, driver.Unasked(len(hosts), servers))
	}
	findings = append(findings,
		driver.CheckDurability.Unknown("ZooKeeper does not tell whether it flushes its log", "see that no server has forceSync=no"),
		replication)
	if !s.standalone {
		findings = append(findings, judgeElections(conf, s.TTL()))
	}
	return append(findings,
		driver.CheckCompaction.Unknown("ZooKeeper does not tell whether it purges old logs; by default it never does, and heartbeats are logged",
			"set autopurge.purgeInterval=1"),
		quota)
}

func judgeRelease(host string, srvr answer, standalone bool) driver.Finding {
	const fix = "upgrade to at least 3.8.5 or 3.9.4"
	version, err := srvr.field("Zookeeper version:")
	release, parseErr := driver.ParseRelease(version)
	if err = cmp.Or(err, parseErr); err != nil {
		return driver.CheckRelease.Unread("the release of "+host, err, "see that it is up, and has srvr in 4lw.commands.whitelist")
	}
	server := fmt.Sprintf("ZooKeeper %v on %s", release, host)
	var fault string
	switch {
	case release.Lacks(driver.Release{3, 8, 5}, driver.Release{3, 9, 2}):
		fault = "ZOOKEEPER-4785"
	case release == driver.Release{3, 9, 3}:
		fault = "ZOOKEEPER-4925"
	default:
		return driver.NoKnownFault(server)
	}
	if standalone { // both faults are in how a follower catches up
		return driver.CheckRelease.Warn(fmt.Sprintf("%s is standalone, but in an ensemble it can lose acknowledged writes (%s)", server, fault), fix)
	}
	return driver.CheckRelease.Fail(fmt.Sprintf("%s can lose acknowledged writes when servers restart (%s)", server, fault), fix)
}

// judgeElections compares the time for which followers bear with a silent leader with
// the third of a TTL that an outage may last at no cost.
func judgeElections(conf answer, ttl time.Duration) driver.Finding {
	patience := time.Millisecond
	for _, setting := range []string{"tickTime=", "syncLimit="} {
		text, err := conf.field(setting)
		factor, parseErr := strconv.Atoi(text)
		if err = cmp.Or(err, parseErr); err != nil {
			return driver.CheckElections.Unread("tickTime and syncLimit", err,
				"add conf to 4lw.commands.whitelist, or see that their product, 10s in the sample zoo.cfg, is under a third of the TTL")
		}
		patience *= time.Duration(factor)
	}
	detail := fmt.Sprintf("a frozen leader is replaced after %v", patience)
	if patience > ttl/3 {
		return driver.CheckElections.Warn(fmt.Sprintf("%s, which can cost every hold at a TTL of %v", detail, ttl),
			fmt.Sprintf("lower tickTime or syncLimit, or use a TTL of %v", 3*patience))
	}
	return driver.CheckElections.OK(detail)
}

// hardLimit matches a quota that can refuse writes. The others are only logged.
var hardLimit = regexp.MustCompile(`HardLimit=\d`)

func (s *session) quota(ctx context.Context) driver.Finding {
	found, err := call(ctx, s.link, quotaDir, func() (driver.Finding, error) {
		for dir := s.layout.top(); dir != "/"; dir = path.Dir(dir) {
			limits, _, err := s.conn.Get(quotaDir + dir + "/zookeeper_limits")
			if err != nil && !errors.Is(err, zk.ErrNoNode) {
				return driver.Finding{}, err
			}
			if hardLimit.Match(limits) {
				return driver.CheckQuota.Warn(fmt.Sprintf("%s has the quota %.100q, and no lock is granted once it is reached", dir, limits),
					"watch it with listquota, or remove it with delquota"), nil
			}
		}
		return driver.CheckQuota.OK("no hard quota covers the root"), nil
	})
	if err != nil {
		return driver.CheckQuota.Unread(quotaDir, err, "run listquota on the root")
	}
	return found
}
