// Replica is one pod of a Deployment whose pods share out twelve shards as it is scaled.
// Start it several times, in pods or with a kubeconfig, and stop some with Ctrl-C.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/interlock/interlock/coord"
	_ "github.com/interlock/interlock/coord/kubernetes"
	"github.com/interlock/interlock/shard"
)

const shards = 12

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, func(ctx context.Context, n int) error {
		log.Printf("serving shard %d, with the token %d", n, coord.HoldFrom(ctx).Token())
		<-ctx.Done() // serve the keys for which Set.Of gives n, until the shard has to move
		log.Printf("leaving shard %d", n)
		return nil
	})
	if ctx.Err() == nil {
		log.Fatal(err)
	}
	stop()
}

func run(ctx context.Context, serve func(ctx context.Context, shard int) error) error {
	c, err := coord.Open(ctx, "k8s:///example-replica") // in the pod's own namespace
	if err != nil {
		return err
	}
	defer c.Close()
	return shard.New(c, "/tenants", shards).Run(ctx, serve)
}
