package multilock_test

import (
	"context"
	"fmt"

	"github.com/interlock/interlock/coord"
	_ "github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/multilock"
	"github.com/interlock/interlock/mutex"
)

func ExampleNew() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	from, to := mutex.New(c, "/accounts/b"), mutex.New(c, "/accounts/a")
	err = multilock.New(from, to).Do(ctx, func(ctx context.Context) error {
		h := coord.HoldFrom(ctx)
		fmt.Println("tokens:", h.TokenOf(from), h.TokenOf(to))
		return nil
	})
	fmt.Println(err)
	// Output:
	// tokens: 2 1
	// <nil>
}
