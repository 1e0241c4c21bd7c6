package shard_test

import (
	"context"
	"fmt"

	"github.com/interlock/interlock/coord"
	_ "github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/shard"
)

func ExampleSet_Run() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	accounts := shard.New(c, "/accounts", 16)
	err = accounts.Run(ctx, func(ctx context.Context, n int) error {
		if n == accounts.Of("account-42") {
			fmt.Println("account-42 is in shard", n)
			stop()
		}
		<-ctx.Done() // work on shard n until then
		return nil
	})
	fmt.Println(err)
	// Output:
	// account-42 is in shard 5
	// context canceled
}

func ExampleClaim() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	for range 2 {
		id, h, err := shard.Claim(ctx, c, "/worker-ids", 1024)
		if err != nil {
			panic(err)
		}
		defer h.Release()
		fmt.Println(id) // it is this worker's until h.Context() ends
	}
	// Output:
	// 0
	// 1
}
