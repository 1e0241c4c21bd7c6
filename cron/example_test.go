package cron_test

import (
	"context"
	"fmt"
	"time"

	"github.com/interlock/interlock/coord"
	_ "github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/cron"
)

func ExampleJob_Run() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// Every replica calls Run, and one of them gets each slot.
	err = cron.New(c, "/reports", "@every 100ms").Run(ctx, func(_ context.Context, slot time.Time) error {
		fmt.Println(slot.UnixMilli() % 100)
		stop()
		return nil
	})
	fmt.Println(err)
	// Output:
	// 0
	// context canceled
}

func ExampleJob_Do() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	billing := cron.New(c, "/billing", "@daily")
	midnight := time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)
	for _, tick := range []time.Time{midnight.Add(-time.Second), midnight.Add(time.Second)} { // of two schedulers
		fmt.Println(billing.Do(ctx, tick, func(context.Context) error { return nil }))
	}
	// Output:
	// true <nil>
	// false <nil>
}
