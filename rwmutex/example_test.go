package rwmutex_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/interlock/interlock/coord"
	_ "github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/rwmutex"
)

func ExampleRWMutex_downgrade() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	catalogue := rwmutex.New(c, "/catalogue")
	write, err := catalogue.Lock(ctx)
	if err != nil {
		panic(err)
	}
	read, err := catalogue.RLock(write.Context())
	if err != nil {
		panic(err)
	}
	defer read.Release()
	fmt.Println(write.Release())

	_, err = catalogue.TryLock(ctx)
	fmt.Println("writers wait:", errors.Is(err, coord.ErrLocked))
	fmt.Println("readers enter:", catalogue.RDo(ctx, func(context.Context) error { return nil }) == nil)
	// Output:
	// <nil>
	// writers wait: true
	// readers enter: true
}
