// Package kubernetes_test runs the Kubernetes driver against a real API server.
package kubernetes_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	_ "github.com/interlock/interlock/coord/kubernetes"
	"github.com/interlock/interlock/internal/test/conformance"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/kubeserver"
)

var server = testserver.Shared{Launcher: kubeserver.Config{Flags: []string{
	"--feature-gates=CoordinatedLeaderElection=true", // without which a Lease keeps no strategy
	"--runtime-config=coordination.k8s.io/v1beta1=true",
}}}

func TestMain(m *testing.M) {
	defer server.Close()
	conformance.Main(m)
}

var store = conformance.Store{
	Launcher: kubeserver.Config{}, TTL: 4 * time.Second, HearsWholeRoot: true, Costly: true,
	MaxValue: 64 << 10, MaxQueue: 500, MaxParties: 80,
	Extended: regexp.MustCompile(strings.Join([]string{
		"/permits", "^Growth_", "Processes(Lose|Share)", "^(Semaphore|Double|Shard|Once|Cron)_Killed",
		"^G02_(ReleaseStirs|IdleWaiters)", "^G12_NameBelongs", "^G14_OrderedLocking", "^Cost_Telemetry",
		"^Claim_NeedsFew", "^Double_RoundsNeverMix", "^Gather_ACrowd", "^Latch_ManyIDs", "^MultiLock_OppositeOrders",
		"^RWMutex_DowngradeSurvives", "^Semaphore_NeverExceeds",
	}, "|")),
}

func TestConformance(t *testing.T) { conformance.Run(t, store) }
