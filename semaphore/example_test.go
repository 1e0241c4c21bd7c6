package semaphore_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/interlock/interlock/coord"
	_ "github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/semaphore"
)

func ExampleSemaphore() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	gpus := semaphore.New(c, "/gpus", 4)
	h, err := gpus.Acquire(ctx, 3)
	if err != nil {
		panic(err)
	}
	defer h.Release()

	_, err = gpus.TryAcquire(ctx, 2)
	fmt.Println("two more would have to wait:", errors.Is(err, coord.ErrLocked))
	// Output: two more would have to wait: true
}
