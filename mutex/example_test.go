package mutex_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/interlock/interlock/coord"
	_ "github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/mutex"
)

func ExampleMutex_Do() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	order := mutex.New(c, "/orders/42")
	err = order.Do(ctx, func(held context.Context) error {
		_, err := order.TryLock(ctx) // a stranger to the hold
		fmt.Println("locked for others:", errors.Is(err, coord.ErrLocked))

		return order.Do(held, func(context.Context) error {
			fmt.Println("re-entered")
			return nil
		})
	})
	fmt.Println(err)
	// Output:
	// locked for others: true
	// re-entered
	// <nil>
}

func ExampleMutex_Sync() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	mu := mutex.New(c, "/cache").Sync(func(err error) { fmt.Println("lost:", err) })
	mu.Lock()
	defer mu.Unlock()
	fmt.Println(mu.TryLock())
	// Output: false
}

func ExampleKeyed() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	type userID int64
	users := mutex.NewKeyed[userID](c, "/users")
	err = users.For(7).Do(ctx, func(ctx context.Context) error {
		entries, err := c.Inspect(ctx, "/users/7")
		fmt.Println(len(entries), "holder")
		return err
	})
	fmt.Println(err)
	// Output:
	// 1 holder
	// <nil>
}

func ExampleGuarded() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		panic(err)
	}
	defer c.Close()

	type account struct{ Cents int64 }
	acct := mutex.NewGuarded[account](c, "/accounts/1")
	err = acct.Update(ctx, func(_ context.Context, a *account) error {
		a.Cents += 250
		return nil
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(acct.Load(ctx))
	// Output: {250} <nil>
}
