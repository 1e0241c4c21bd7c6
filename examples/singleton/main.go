// Singleton keeps a connection to a price feed open on one of two replicas, and fails over
// when the leader is cut off from the store.
//
// A leader suits work that goes on. Do not give it a timer: a new leader cannot know whether
// the old one ran the last tick. For work on a schedule, see the example cron.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/leader"
)

// replica stands for election until ctx ends, and reads the feed whenever it leads.
func replica(ctx context.Context, c *coord.Client, name string, started chan<- string) {
	err := leader.New[string](c, "/price-feed").Run(ctx, name, func(ctx context.Context) error {
		fmt.Printf("%s leads, with token %d\n", name, coord.HoldFrom(ctx).Token())
		started <- name

		<-ctx.Done() // read the feed until the context ends

		if errors.Is(context.Cause(ctx), coord.ErrLost) {
			fmt.Println(name, "stops: it has lost the lead") // and Run stands again
		} else {
			fmt.Println(name, "stops: shutting down")
		}
		return nil
	})
	if err != nil && ctx.Err() == nil {
		log.Fatal(err)
	}
}

func main() {
	ctx, shutDown := context.WithCancel(context.Background())
	clients, started := map[string]*coord.Client{}, make(chan string, 8)
	var replicas sync.WaitGroup
	for _, name := range []string{"east", "west"} {
		c, err := coord.Open(ctx, "mem://jobs", coord.WithSessionTTL(2*time.Second))
		if err != nil {
			log.Fatal(err)
		}
		defer c.Close()
		clients[name] = c
		replicas.Go(func() { replica(ctx, c, name, started) })
	}

	first := <-started
	fmt.Println("cutting off", first)
	heal := memory.Cut(clients[first])
	<-started
	shutDown()
	heal()
	replicas.Wait()
}
