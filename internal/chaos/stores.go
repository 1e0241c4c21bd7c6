package chaos

import (
	_ "github.com/interlock/interlock/coord/consul" // each driver registers its scheme
	_ "github.com/interlock/interlock/coord/etcd"
	_ "github.com/interlock/interlock/coord/mysql"
	_ "github.com/interlock/interlock/coord/postgres"
	_ "github.com/interlock/interlock/coord/redis"
	_ "github.com/interlock/interlock/coord/zookeeper"
	"github.com/interlock/interlock/internal/testserver"
	"github.com/interlock/interlock/internal/testserver/consulserver"
	"github.com/interlock/interlock/internal/testserver/etcdserver"
	"github.com/interlock/interlock/internal/testserver/mysqlserver"
	"github.com/interlock/interlock/internal/testserver/pgserver"
	"github.com/interlock/interlock/internal/testserver/redisserver"
	"github.com/interlock/interlock/internal/testserver/zkserver"
)

// A worker that dies between making a container and using it cannot clean up,
// and by default ZooKeeper keeps such a container for good.
const reapUnusedContainers = "-Dznode.container.maxNeverUsedIntervalMs=10000"

// Stores are the deployments that a run can use, by name. Each keeps its
// acknowledged writes when it is killed, as the guarantees assume.
var Stores = map[string]testserver.Launcher{
	"zookeeper": zkserver.Config{Nodes: 3, ProxyPeers: true, JVMFlags: []string{reapUnusedContainers}},
	"etcd":      etcdserver.Config{Nodes: 3, ProxyPeers: true},
	"redis":     redisserver.Config{},
	"consul":    consulserver.Config{Nodes: 3},
	"postgres":  pgserver.Config{},
	"mysql":     mysqlserver.Config{},
}
