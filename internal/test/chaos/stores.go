package chaos

import (
	"errors"
	"time"

	_ "github.com/interlock/interlock/coord/consul" // each driver registers its scheme
	_ "github.com/interlock/interlock/coord/etcd"
	_ "github.com/interlock/interlock/coord/kubernetes"
	_ "github.com/interlock/interlock/coord/mysql"
	_ "github.com/interlock/interlock/coord/postgres"
	_ "github.com/interlock/interlock/coord/redis"
	_ "github.com/interlock/interlock/coord/zookeeper"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/consulserver"
	"github.com/interlock/interlock/internal/test/testserver/etcdserver"
	"github.com/interlock/interlock/internal/test/testserver/kubeserver"
	"github.com/interlock/interlock/internal/test/testserver/mysqlserver"
	"github.com/interlock/interlock/internal/test/testserver/pgserver"
	"github.com/interlock/interlock/internal/test/testserver/redisserver"
	"github.com/interlock/interlock/internal/test/testserver/zkserver"
)

// A worker that dies between making a container and using it cannot clean up,
// and by default ZooKeeper keeps such a container for good.
const reapUnusedContainers = "-Dznode.container.maxNeverUsedIntervalMs=10000"

// A Store is a deployment that a run can use.
type Store struct {
	testserver.Launcher
	// lapses, if set, replace the faults of the servers with ones that make them forget
	// grants. They may forget records too, so the workers keep none.
	lapses []fault
	// ttl, if set, replaces the default, so that some holds outlast a slow restart.
	ttl time.Duration
	// setPassword, if set, gives a user with the rights of the cluster's URL a password.
	setPassword func(c *testserver.Cluster, user, password string) error
}

// Stores are the deployments, by name.
var Stores = map[string]Store{
	"zookeeper": {Launcher: zkserver.Config{Nodes: 3, ProxyPeers: true, JVMFlags: []string{reapUnusedContainers}}},
	"etcd":      {Launcher: etcdserver.Config{Nodes: 3, ProxyPeers: true}},
	"redis":     {Launcher: redisserver.Config{}},
	"consul":    {Launcher: consulserver.Config{Nodes: 3}},
	"k8s":       {Launcher: kubeserver.Config{}, ttl: 6 * time.Second},
	"postgres":  {Launcher: pgserver.Config{}, setPassword: pgserver.SetPassword},
	"mysql":     {Launcher: mysqlserver.Config{}, setPassword: mysqlserver.SetPassword},

	"redis-stock":      {Launcher: redisserver.Config{Stock: true}, lapses: []fault{{"kill and restart", stranding(restartAtOnce)}}},
	"redis-sentinel":   new(sentinelGroup).store(),
	"postgres-standby": {Launcher: pgserver.Config{Standby: true}, lapses: []fault{{"promote a lagging standby", promoteStandby}}},
}

// stranding cuts a worker off just before a lapse, so that it cannot learn what became of its holds.
func stranding(lapse func(*strike) error) func(*strike) error {
	return onSeat(func(s *strike, victim *seat) error {
		victim.route.Each(blackhole)
		err := lapse(s)
		time.Sleep(s.TTL)
		return err
	})
}

func restartAtOnce(s *strike) error { return s.cluster.Nodes[0].Restart() }

func promoteStandby(s *strike) error {
	if err := errors.Join(pgserver.AwaitStandby(s.cluster), s.cluster.Nodes[1].Isolate()); err != nil {
		return err
	}
	time.Sleep(s.length / 2)
	if err := stranding(func(s *strike) error { return pgserver.FailOver(s.cluster) })(s); err != nil {
		return err
	}
	return pgserver.RebuildStandby(s.cluster)
}

// A sentinelGroup launches a primary, a replica and three Sentinels, and fails them over.
type sentinelGroup struct{ *redisserver.Deployment }

func (g *sentinelGroup) Start() (_ *testserver.Cluster, err error) {
	if g.Deployment, err = (redisserver.Config{Topology: redisserver.Sentinel, Safe: true, Partitions: true}).Deploy(); err != nil {
		return nil, err
	}
	return g.Cluster, nil
}

func (g *sentinelGroup) store() Store {
	return Store{Launcher: g, lapses: []fault{
		{"kill the primary of a lagging replica", g.failOver(func(n *testserver.Node) error { n.Kill(); return nil }, (*testserver.Node).Start)},
		{"cut off the primary", g.failOver((*testserver.Node).Isolate, func(n *testserver.Node) error { n.Rejoin(); return nil })},
	}}
}

func (g *sentinelGroup) failOver(disable, repair func(*testserver.Node) error) func(*strike) error {
	return func(s *strike) error {
		primary, err := g.Leader()
		if err != nil {
			return err
		}
		s.target = primary.String()
		g.Lag()
		time.Sleep(s.length / 4)
		if err := disable(primary); err != nil {
			return err
		}
		_, err = g.Leader()
		s.endure() // while the old primary may still take writes
		g.CatchUp()
		return errors.Join(err, repair(primary), g.AwaitReady(), g.AwaitGroup())
	}
}
