package mysqlserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/interlock/interlock/internal/test/testserver"
)

// idFile keeps a server's ID with its data, which FailOver moves.
const idFile = "server-id"

func serverID(data string) (args []string) {
	if id, err := os.ReadFile(filepath.Join(data, idFile)); err == nil {
		return []string{"--server-id=" + string(id)}
	}
	return nil
}

func replicaFolder(c *testserver.Cluster) string { return filepath.Join(c.Dir, "replica") }

// Replicate makes one node an asynchronous replica of another, and leaves its read_only off.
func Replicate(replica, source *testserver.Node) error {
	host, port, _ := net.SplitHostPort(source.Addr)
	change := "CHANGE MASTER TO MASTER_HOST = '%s', MASTER_PORT = %s, MASTER_USER = 'admin', MASTER_USE_GTID = no"
	if !IsMariaDB() {
		change = "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %s, SOURCE_USER = 'admin'"
	}
	return Exec(replica.Addr, "", fmt.Sprintf(change, host, port)+"; START REPLICA")
}

// AwaitReplica waits until the second node shows all that the first has written
// so far. To make it lag from then on, kill it.
func AwaitReplica(c *testserver.Cluster) error {
	marker := fmt.Sprint("marker", markers.Add(1))
	if err := Exec(c.Nodes[0].Addr, "", "CREATE DATABASE "+marker); err != nil {
		return err
	}
	return testserver.Await(func(ctx context.Context) error { return execute(ctx, c.Nodes[1].Addr, marker, "DO 0") })
}

var markers atomic.Int64

// FailOver kills the primary, and starts the replica at its address, with replication off.
func FailOver(c *testserver.Cluster) error {
	c.Nodes[1].Kill()
	c.Nodes[0].Kill()
	data := filepath.Join(c.Dir, "data")
	if err := errors.Join(os.RemoveAll(data), os.Rename(filepath.Join(replicaFolder(c), "data"), data)); err != nil {
		return err
	}
	return c.Nodes[0].Restart()
}
