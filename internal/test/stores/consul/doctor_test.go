package consul_test

import (
	"testing"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/consulserver"
)

func TestExamineCallsUnknownWhatTheTokenMayNotRead(t *testing.T) {
	c := testserver.Require(t, consulserver.Config{ACL: true})
	for rights, want := range map[string]coord.Verdict{"": coord.VerdictUnknown, `agent_prefix "" { policy = "read" }`: coord.VerdictOK} {
		client := expect.Client(t, "consul://"+grant(t, c, keyRights+sessionRights+rights).SecretID+"@"+c.Nodes[0].Addr+"/app")
		expect.Finds(t, client, "release", want)
		expect.Finds(t, client, "durability", want)
		expect.Finds(t, client, "replication", coord.VerdictWarn)
	}
}
