package coord_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/interlock/interlock/coord"
	_ "github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/mutex"
)

func ExampleDo() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	// Wait two seconds at most, then work for as long as ctx allows.
	lock := coord.MaxWait(mutex.New(c, "/invoices"), 2*time.Second)
	number, err := coord.Do(ctx, lock, func(ctx context.Context) (string, error) {
		return fmt.Sprint("INV-", coord.HoldFrom(ctx).Token()), nil
	})
	fmt.Println(number, err)
	// Output: INV-1 <nil>
}

func ExampleValue() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	visits := coord.NewValue[int](c, "/visits")
	for range 2 {
		fmt.Println(visits.Update(ctx, func(n int) (int, error) { return n + 1, nil }))
	}
	// Output:
	// 1 <nil>
	// 2 <nil>
}

func ExampleClient_RequestRelease() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	h, err := mutex.New(c, "/backup").Lock(ctx)
	if err != nil {
		panic(err)
	}
	fmt.Println(c.RequestRelease(ctx, "/backup"))

	<-h.ReleaseRequested() // the holder decides when to stop
	fmt.Println(h.Release(), errors.Is(h.Err(), coord.ErrReleased))
	// Output:
	// <nil>
	// <nil> true
}
