package barrier_test

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/interlock/interlock/barrier"
	"github.com/interlock/interlock/coord"
	_ "github.com/interlock/interlock/coord/memory"
)

func ExampleBarrier() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	migration := barrier.New(c, "/migration")
	if err := migration.Set(ctx); err != nil {
		panic(err)
	}
	passed := make(chan error)
	go func() { passed <- migration.Wait(ctx) }()

	fmt.Println(migration.Remove(ctx), <-passed)
	// Output: <nil> <nil>
}

func ExampleGather() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	var workers sync.WaitGroup
	for _, rows := range []int{30, 12} {
		workers.Go(func() {
			all, err := barrier.Gather(ctx, c, "/row-counts", 2, rows)
			fmt.Println(slices.Sorted(slices.Values(all)), err)
		})
	}
	workers.Wait()
	// Output:
	// [12 30] <nil>
	// [12 30] <nil>
}
