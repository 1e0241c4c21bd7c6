package countdown_test

import (
	"context"
	"fmt"

	"github.com/interlock/interlock/coord"
	_ "github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/countdown"
)

func ExampleLatch_CountDownOnce() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	shards := countdown.New(c, "/import", 2)
	for _, id := range []string{"east", "east", "west"} {
		if err := shards.CountDownOnce(ctx, id); err != nil {
			panic(err)
		}
		fmt.Println(shards.Count(ctx))
	}
	fmt.Println(shards.Wait(ctx))
	// Output:
	// 1 <nil>
	// 1 <nil>
	// 0 <nil>
	// <nil>
}
