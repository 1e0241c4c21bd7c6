package once_test

import (
	"context"
	"fmt"

	"github.com/interlock/interlock/coord"
	_ "github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/once"
)

func ExampleDo() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	for range 2 {
		fmt.Println(once.Do(ctx, c, "/setup/bucket", func(context.Context) (string, error) {
			fmt.Println("making the bucket")
			return "invoices-7f3a", nil
		}))
	}
	// Output:
	// making the bucket
	// invoices-7f3a <nil>
	// invoices-7f3a <nil>
}

func ExampleFlight() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	// However many processes ask at this moment, one of them fetches the rate.
	fmt.Println(once.Flight(ctx, c, "/rates/EUR", func(context.Context) (float64, error) { return 1.08, nil }))
	// Output: 1.08 <nil>
}
