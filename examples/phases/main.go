// Phases runs a batch in which no worker starts a phase until all have finished
// the one before.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/barrier"
	"github.com/interlock/interlock/coord"
	_ "github.com/interlock/interlock/coord/memory"
)

const workers = 3

func worker(ctx context.Context, id int) error {
	c, err := coord.Open(ctx, "mem://batch")
	if err != nil {
		return err
	}
	defer c.Close()

	round := barrier.NewDouble(c, "/nightly/phase", workers)
	for _, phase := range []string{"extract", "transform", "load"} {
		member, err := round.Enter(ctx) // waits until all have entered
		if err != nil {
			return err
		}
		// The member's context ends if another worker dies.
		if err := work(member.Context(), id, phase); err != nil {
			return err // closing the client breaks the round for the others
		}
		if err := member.Leave(ctx); err != nil { // waits until all have left
			return err
		}
	}

	// Gather is a barrier that hands everyone's value to everyone.
	counts, err := barrier.Gather(ctx, c, "/nightly/rows", workers, 100*id)
	if err == nil && id == 1 {
		total := 0
		for _, rows := range counts {
			total += rows
		}
		fmt.Println("rows loaded:", total)
	}
	return err
}

func work(ctx context.Context, id int, phase string) error {
	select {
	case <-time.After(time.Duration(id) * 20 * time.Millisecond):
		fmt.Printf("%s: worker %d is done\n", phase, id)
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func main() {
	group, ctx := errgroup.WithContext(context.Background())
	for id := 1; id <= workers; id++ {
		group.Go(func() error { return worker(ctx, id) })
	}
	if err := group.Wait(); err != nil {
		log.Fatal(err)
	}
}
