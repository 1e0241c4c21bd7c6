package memory_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/mutex"
)

func ExampleExpire() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	err = mutex.New(c, "/job").Do(ctx, func(ctx context.Context) error {
		memory.Expire(c)
		return ctx.Err()
	})
	fmt.Println(errors.Is(err, coord.ErrLost))
	// Output: true
}
