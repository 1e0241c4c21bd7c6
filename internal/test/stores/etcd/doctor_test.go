package etcd_test

import (
	"testing"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/etcd"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/etcdserver"
)

func TestExamineWithALoginOrALentClient(t *testing.T) {
	cluster := testserver.Require(t, etcdserver.Config{})
	lent, err := etcd.Open(expect.Context(t), etcd.Config{Client: enableAuth(t, cluster)})
	expect.OK(t, err)
	defer lent.Close()
	for _, c := range []*coord.Client{lent, expect.Client(t, loginURL(cluster, "root:"+password, "r"))} {
		expect.Finds(t, c, "release", coord.VerdictOK)
		expect.Finds(t, c, "quota", coord.VerdictOK)
	}
	expect.Finds(t, expect.Client(t, loginURL(cluster, "locker:"+password, "r")), "replication", coord.VerdictWarn)
}
