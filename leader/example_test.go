package leader_test

import (
	"context"
	"fmt"

	"github.com/interlock/interlock/coord"
	_ "github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/leader"
)

func ExampleElection_Run() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	scheduler := leader.New[string](c, "/scheduler")
	err = scheduler.Run(ctx, "10.0.0.7:8080", func(ctx context.Context) error {
		fmt.Println(scheduler.Leader(ctx)) // work here until ctx ends
		return nil
	})
	fmt.Println(err)
	// Output:
	// 10.0.0.7:8080 <nil>
	// <nil>
}
