//go:build unix

package main

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/consulserver"
	"github.com/interlock/interlock/internal/test/testserver/etcdserver"
	"github.com/interlock/interlock/internal/test/testserver/kubeserver"
	"github.com/interlock/interlock/internal/test/testserver/mysqlserver"
	"github.com/interlock/interlock/internal/test/testserver/pgserver"
	"github.com/interlock/interlock/internal/test/testserver/redisserver"
	"github.com/interlock/interlock/internal/test/testserver/zkserver"
)

var trialPasses = []string{"ok lock", "ok watch", "ok value", "ok rights"}

func onOwn(t *testing.T, launcher testserver.Launcher) world {
	t.Parallel()
	return newWorld(t, testserver.Require(t, launcher))
}

// doctor expects an exit code, and for each pattern a finding whose verdict, check, detail and fix start with it.
func (w world) doctor(code int, patterns ...string) {
	w.Helper()
	var findings []finding
	expect.OK(w.T, json.Unmarshal([]byte(w.start("doctor", "--json").exits(code)), &findings))
	var report string
	for _, f := range findings {
		expect.Equal(w.T, "whether "+f.Detail+" has a fix", f.Fix != "", f.Verdict != coord.VerdictOK)
		report += strings.Join([]string{string(f.Verdict), f.Check, f.Detail, "|", f.Fix}, " ") + "\n"
	}
	w.Log("\n" + report)
	equal(w.T, strings.Contains(report, "hunter2"), false)
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)^" + pattern).MatchString(report) {
			w.Errorf("no finding matches %q", pattern)
		}
	}
}

// tidyDoctor is doctor on a store that works, in which it must leave nothing.
func (w world) tidyDoctor(code int, patterns ...string) {
	w.Helper()
	before, err := w.cluster.Footprint()
	expect.OK(w.T, err)
	w.doctor(code, append(patterns, trialPasses...)...)
	expect.Until(w.T, "the doctor has left nothing", func() bool {
		after, err := w.cluster.Footprint()
		return err == nil && after.Items <= before.Items && after.Sessions <= before.Sessions
	})
}

func TestDoctorOnEtcd(t *testing.T) {
	w := onOwn(t, etcdserver.Config{Flags: []string{"--quota-backend-bytes=2097152"}})
	w.tidyDoctor(0, "ok ttl asked for 15s and got 15s", "ok release etcd 3.7", "unknown durability", "warn replication", "unknown compaction none", "ok quota .* of 2.0 MiB")
	expect.OK(t, w.cluster.Compact())
	p := w.start("doctor", "--ttl", "2")
	p.await(`(?s)^\w+ +round-trip +a read takes \S+\nwarn +ttl +asked for 2s.*\. Fix: use 5s or more\n.*\nok +compaction `)
	p.exits(0)
}

func TestDoctorOnAnOldEtcd(t *testing.T) {
	testserver.Extended(t)
	onOwn(t, etcdserver.Config{Installed: true}).tidyDoctor(exitAtRisk, "fail release etcd 3.4.*upgrade", "unknown quota")
}

func TestDoctorOnZooKeeper(t *testing.T) {
	w := onOwn(t, zkserver.Config{Settings: []string{"maxSessionTimeout=10000"}})
	w.tidyDoctor(0, "warn ttl asked for 15s and got 10s", "(warn|ok) release ZooKeeper 3", "unknown durability", "warn replication", "unknown compaction", "ok quota")
}

func TestDoctorOnAZooKeeperEnsembleAsShipped(t *testing.T) {
	testserver.Extended(t)
	w := onOwn(t, zkserver.Config{Nodes: 3, Stock: true})
	w.doctor(exitAtRisk, "fail release ZooKeeper 3.8.0.*ZOOKEEPER-4785", "ok replication 3 servers", "warn elections .* after 10s.*TTL of 30s")
	w.url = w.cluster.URL(w.root, w.cluster.Addrs()[0])
	w.doctor(exitAtRisk, "unknown release the URL names 1 of 3")
}

func TestDoctorOnKubernetes(t *testing.T) {
	onOwn(t, kubeserver.Config{}).tidyDoctor(0, "ok release Kubernetes v1", "unknown durability", "unknown replication")
}

func TestDoctorOnConsul(t *testing.T) {
	onOwn(t, consulserver.Config{}).tidyDoctor(0, "ok release Consul 1", "ok durability", "ok elections", "warn replication")
}

func TestDoctorOnRedis(t *testing.T) {
	w := onOwn(t, redisserver.Config{})
	admin := goredis.NewClient(&goredis.Options{Addr: w.cluster.Addrs()[0], Protocol: 2})
	defer admin.Close()
	do := func(command string) {
		var args []any
		for arg := range strings.FieldsSeq(command) {
			args = append(args, arg)
		}
		expect.OK(t, admin.Do(t.Context(), args...).Err())
	}
	w.tidyDoctor(0, "ok release Redis", "warn durability appendfsync is no", "warn replication", "ok quota")

	own := w.url
	w.url = strings.Replace(own, "://", "://app:hunter2@", 1)
	do("acl setuser app on >hunter2 allkeys allchannels +@all -config -scan")
	w.doctor(0, `unknown durability .*\+config\|get`)
	w.start("ls", "--stored").refuses(exitUnavailable, "+scan")
	do("acl setuser app -hset")
	w.doctor(exitAtRisk, "ok lock", "fail rights")
	do("acl setuser app -info")
	w.url = strings.Replace(w.url, "accept=two-holders", "", 1)
	w.doctor(exitAtRisk, `fail session .*INFO.* \| grant \+info`)

	w.url = own
	do("config set appendonly no maxmemory 1gb maxmemory-policy allkeys-lru")
	w.doctor(exitAtRisk, "ok lock", "ok watch", `fail value .* \| set appendonly yes`, "fail durability appendonly is no", "fail quota .*allkeys-lru")
}

func TestDoctorWaitsOutAGracePeriod(t *testing.T) {
	testserver.Extended(t)
	w := onOwn(t, redisserver.Config{})
	w.url = strings.Replace(w.url, "accept=two-holders", "", 1)
	w.doctor(0, trialPasses...)
}

func TestDoctorOnPostgres(t *testing.T) {
	w := onOwn(t, pgserver.Config{Settings: []string{"autovacuum=off"}})
	expect.OK(t, w.client().Close()) // the tables are made
	w.tidyDoctor(exitAtRisk, "ok release PostgreSQL", "fail durability fsync is off", "warn replication no standby", "warn compaction", "ok quota")
}

func TestDoctorOnMySQL(t *testing.T) {
	w := onOwn(t, mysqlserver.Config{})
	expect.OK(t, w.client().Close()) // the tables are made
	w.tidyDoctor(exitAtRisk, "ok release", "fail durability innodb_flush_log_at_trx_commit is 2", "warn replication", "ok quota")
	expect.OK(t, mysqlserver.Exec(w.cluster.Addrs()[0], "", "SET GLOBAL innodb_flush_log_at_trx_commit = 1, sync_binlog = 1"))
	w.doctor(0, "ok durability")
}

func TestDoctorWithoutAServer(t *testing.T) {
	w := onEtcd(t)
	route, url := w.proxied()
	route.Close()
	w.start("doctor", "--ttl", "1", "--store", url).refuses(exitUnavailable, "check the server")
	w.url = "mem://doctor"
	w.doctor(exitAtRisk, append(trialPasses, "fail durability a memory store")...)
}
