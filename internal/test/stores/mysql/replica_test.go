package mysql_test

import (
	"net"
	"strings"
	"testing"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/mysqlserver"
)

// The user "app" has rights on its own databases only, and "interlock" may read any.
func TestAWritableReplicaIsRefused(t *testing.T) {
	cluster := replicated(t)
	primary, replica := cluster.Nodes[0].Addr, cluster.Nodes[1].Addr
	as := func(user, addr, database string) string { return "mysql://" + user + "@" + addr + "/" + database }
	open := func(url string) error {
		c, err := coord.Open(t.Context(), url)
		if err == nil {
			_ = c.Close()
		}
		return err
	}
	expect.OK(t, mysqlserver.Exec(primary, "", "CREATE USER app"))
	for _, database := range []string{"busy", "idle", "unused", "prepared", "accepted"} {
		expect.OK(t, mysqlserver.Exec(primary, "", "CREATE DATABASE "+database+"; GRANT ALL ON "+database+".* TO app"))
	}
	expect.Lock(t, expect.Client(t, as("app", primary, "busy")), "x")
	expect.OK(t, open(as("app", primary, "idle")))
	expect.OK(t, open(as("app", primary, "accepted")))
	feedSchema(t, primary, "prepared")
	expect.OK(t, mysqlserver.AwaitReplica(cluster))

	for _, database := range []string{"busy", "idle", "unused", "prepared"} {
		t.Run("whose primary is "+database, func(t *testing.T) {
			for _, user := range []string{"app", "interlock"} {
				expect.Says(t, open(as(user, replica, database)), coord.ErrUnsafe, "replica", "accept=two-holders")
			}
		})
	}

	t.Run("and goes on replicating", func(t *testing.T) {
		expect.OK(t, open(as("app", primary, "unused")))
		expect.OK(t, mysqlserver.AwaitReplica(cluster))
	})

	t.Run("unless the risk is accepted", func(t *testing.T) {
		expect.OK(t, expect.Client(t, as("app", replica, "accepted")+"?accept=two-holders").Ping(expect.Context(t)))
	})

	t.Run("until it is shown to have been promoted", func(t *testing.T) {
		expect.OK(t, mysqlserver.Exec(replica, "", "STOP REPLICA"))
		if !mysqlserver.IsMariaDB() {
			expect.Is(t, open(as("app", replica, "prepared")), coord.ErrUnsafe)
			err := open(as("app", replica, "idle"))
			expect.Says(t, err, coord.ErrUnsafe, "GRANT", "accept=two-holders")
			followAdvice(t, replica, err)
		}
		expect.InGrace(t, expect.Client(t, as("app", replica, "idle")), "failed over")
	})
}

// followAdvice runs the GRANT that err names.
func followAdvice(t *testing.T, addr string, err error) {
	t.Helper()
	_, advice, _ := strings.Cut(err.Error(), "GRANT")
	grant, _, _ := strings.Cut(advice, ";")
	expect.OK(t, mysqlserver.Exec(addr, "", "GRANT"+grant))
}

func needMySQL(t *testing.T) {
	if mysqlserver.IsMariaDB() {
		t.Skip("MariaDB tells every user whether it replicates")
	}
}

func TestARunningClientCarriesOnOnceItMaySeeThePromotion(t *testing.T) {
	needMySQL(t)
	cluster := replicated(t)
	addr, url := cluster.Nodes[0].Addr, cluster.URL("locks", cluster.Nodes[0].Addr)
	expect.OK(t, mysqlserver.Exec(addr, "", "CREATE USER app; GRANT ALL ON locks.* TO app"))
	c := expect.Client(t, strings.Replace(url, "interlock@", "app@", 1))
	expect.OK(t, mysqlserver.AwaitReplica(cluster))
	expect.OK(t, mysqlserver.FailOver(cluster))
	var err error
	expect.Until(t, "the client names the right that it lacks", func() bool {
		err = c.Ping(expect.Context(t))
		expect.Fails(t, err)
		return strings.Contains(err.Error(), "GRANT")
	})
	followAdvice(t, addr, err)
	expect.OK(t, expect.Lock(t, c, "x").Release())
}

func TestAReplicaOnANamedChannelIsRefused(t *testing.T) {
	needMySQL(t)
	t.Parallel()
	cluster := testserver.Require(t, mysqlserver.Config{Replica: true})
	primary, replica := cluster.Nodes[0].Addr, cluster.Nodes[1].Addr
	_, port, _ := net.SplitHostPort(primary)
	expect.OK(t, mysqlserver.Exec(replica, "",
		"CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = "+port+", SOURCE_USER = 'admin' FOR CHANNEL 'named'; START REPLICA"))
	expect.Client(t, cluster.URL("used", primary))
	expect.OK(t, mysqlserver.Exec(primary, "", "CREATE DATABASE unused; CREATE USER app; GRANT ALL ON used.* TO app; GRANT ALL ON unused.* TO app"))
	expect.OK(t, mysqlserver.AwaitReplica(cluster))
	for _, database := range []string{"used", "unused"} {
		_, err := coord.Open(t.Context(), "mysql://app@"+replica+"/"+database)
		expect.Says(t, err, coord.ErrUnsafe, "replication_applier_status")
	}
}
