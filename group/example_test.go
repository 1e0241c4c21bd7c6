package group_test

import (
	"context"
	"fmt"

	"github.com/interlock/interlock/coord"
	_ "github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/group"
)

func ExampleGroup_Run() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	caches := group.New[string](c, "/caches")
	err = caches.Run(ctx, "10.0.0.7:11211", func(ctx context.Context) error {
		members, err := caches.Members(ctx) // serve here until ctx ends
		for _, m := range members {
			fmt.Println(m.Value)
		}
		return err
	})
	fmt.Println(err)
	// Output:
	// 10.0.0.7:11211
	// <nil>
}
