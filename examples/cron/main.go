// Cron runs a job once in each slot on one of three replicas, and kills one in the middle of a run.
package main

import (
	"context"
	"fmt"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/cron"
)

func main() {
	ctx, shutDown := context.WithCancel(context.Background())
	var runs atomic.Int32
	var replicas sync.WaitGroup
	for _, name := range []string{"east", "west", "north"} {
		c, err := coord.Open(ctx, "mem://reports", coord.WithSessionTTL(time.Second))
		if err != nil {
			log.Fatal(err)
		}
		defer c.Close()

		// CatchUp also runs the slots that pass while the dead replica's session runs out.
		job := cron.New(c, "/report", "@every 1s", cron.CatchUp(time.Minute))
		replicas.Go(func() {
			err := job.Run(ctx, func(ctx context.Context, slot time.Time) error {
				n := runs.Add(1)
				if n == 2 {
					fmt.Println(slot.Format(time.TimeOnly), name, "is killed in the middle of its report")
					memory.Cut(c) // to the others, that is all that a kill is
					<-ctx.Done()
					return ctx.Err()
				}
				fmt.Println(slot.Format(time.TimeOnly), name, "sends the report")
				if n == 4 {
					shutDown()
				}
				return nil
			})
			if ctx.Err() == nil {
				log.Fatal(err)
			}
		})
	}
	replicas.Wait()
}
