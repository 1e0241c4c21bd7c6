// Workers has five workers take one lock in turn, each waiting 40 s at most,
// while a latch waits for them all.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/coord"
	_ "github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/countdown"
	"github.com/interlock/interlock/mutex"
)

const (
	store   = "mem://office"
	workers = 5
)

func worker(ctx context.Context, name string) error {
	c, err := coord.Open(ctx, store, coord.WithIdentity(name))
	if err != nil {
		return err
	}
	defer c.Close()

	// The limit is on the wait. The work may take as long as it needs.
	printer := coord.MaxWait(mutex.New(c, "/printer"), 40*time.Second)
	hold, err := printer.Lock(ctx)
	if err != nil {
		return err // after 40 s, it names the holder
	}
	defer hold.Release()

	fmt.Println(name, "has the lock")
	select {
	case <-time.After(50 * time.Millisecond): // the work
	case <-hold.Context().Done():
		return hold.Err()
	}
	fmt.Println(name, "is done")

	// A worker that is restarted under the same name still counts once.
	return countdown.New(c, "/finished", workers).CountDownOnce(ctx, name)
}

func supervisor(ctx context.Context) error {
	c, err := coord.Open(ctx, store)
	if err != nil {
		return err
	}
	defer c.Close()

	finished := countdown.New(c, "/finished", workers)
	if err := finished.Wait(ctx); err != nil {
		return err
	}
	fmt.Println("all", workers, "workers have finished")
	return nil
}

func main() {
	group, ctx := errgroup.WithContext(context.Background())
	group.Go(func() error { return supervisor(ctx) })
	for i := range workers {
		group.Go(func() error { return worker(ctx, fmt.Sprint("worker ", i+1)) })
	}
	if err := group.Wait(); err != nil {
		log.Fatal(err)
	}
}
