package zookeeper_test

import (
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/zkserver"
)

func TestExamineSeesAQuotaAndASilentServer(t *testing.T) {
	cluster := testserver.Require(t, zkserver.Config{})
	conn, _, err := zk.Connect(cluster.Addrs(), time.Minute, zk.WithLogInfo(false))
	expect.OK(t, err)
	defer conn.Close()
	for _, node := range []string{"/zookeeper/quota/app", "/zookeeper/quota/app/zookeeper_limits"} {
		_, err := conn.Create(node, []byte("count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=1000"), zk.FlagPersistent, zk.WorldACL(zk.PermAll))
		expect.OK(t, err)
	}
	expect.Finds(t, expect.Client(t, cluster.URL("app/locks")), "quota", coord.VerdictWarn)

	proxy := expect.Proxy(t, cluster.Addrs()[0])
	proxy.Cut()
	expect.Finds(t, expect.Client(t, cluster.URL("other", cluster.Addrs()[0], proxy.Addr())), "release", coord.VerdictUnknown)
}
