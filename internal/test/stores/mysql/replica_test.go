package mysql_test

import (
	"strings"
	"testing"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/test/expect"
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
			_, advice, _ := strings.Cut(err.Error(), "GRANT")
			grant, _, _ := strings.Cut(advice, ";")
			expect.OK(t, mysqlserver.Exec(replica, "", "GRANT"+grant))
		}
		expect.InGrace(t, expect.Client(t, as("app", replica, "idle")), "failed over")
	})
}
