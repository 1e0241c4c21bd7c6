package main

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"strconv"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/mutex"
)

// sellerVariable holds the order of a process that is to be a seller.
const sellerVariable = "QUICKSTART_SELLER"

// An order tells a seller what to do. Without a Store it takes no lock.
type order struct {
	Seller, Stock string
	Store, Lock   string
	Hang          bool // take the lock and wait to be killed
}

// sellAll sells until nothing is left. Each sale is made under the lock.
func sellAll(ctx context.Context, lock *mutex.Mutex, stock string) (err error) {
	for more := true; more && err == nil; {
		err = lock.Do(ctx, func(ctx context.Context) (err error) {
			more, err = sellOne(ctx, stock) // ctx ends if the lock is lost
			return err
		})
	}
	return err
}

// sellOne reads the stock and writes it back, so two sellers at once sell one ticket twice.
func sellOne(ctx context.Context, stock string) (sold bool, err error) {
	text, err := os.ReadFile(stock)
	if err != nil {
		return false, err
	}
	left, _ := strconv.Atoi(string(text)) // empty while another seller writes it
	if left == 0 {
		return false, nil
	}
	select {
	case <-time.After(100 * time.Millisecond): // the payment
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
	if err := writeStock(stock, left-1); err != nil {
		return false, err
	}
	tell(event{Kind: sale})
	return true, nil
}

func writeStock(stock string, left int) error {
	return os.WriteFile(stock, []byte(strconv.Itoa(left)), 0o600)
}

func sellerMain() (err error) {
	var o order
	if err := json.Unmarshal([]byte(os.Getenv(sellerVariable)), &o); err != nil {
		return err
	}
	if o.Store == "" {
		ctx := awaitOpening()
		for more := true; more && err == nil; {
			more, err = sellOne(ctx, o.Stock)
		}
		return err
	}

	c, err := coord.Open(context.Background(), o.Store,
		coord.WithIdentity(o.Seller),
		coord.WithSessionTTL(3*time.Second), // how long a dead holder keeps the lock
		coord.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spanTeller{}))))
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, lock := awaitOpening(), mutex.New(c, o.Lock)
	if o.Hang {
		return lock.Do(ctx, func(ctx context.Context) error {
			tell(event{Kind: hanging, Token: coord.HoldFrom(ctx).Token()})
			<-ctx.Done()
			return context.Cause(ctx)
		})
	}
	return sellAll(ctx, lock, o.Stock)
}

// awaitOpening waits until all sellers are ready. The context ends if the parent does.
func awaitOpening() context.Context {
	tell(event{Kind: ready})
	_, _ = os.Stdin.Read(make([]byte, 1))
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	return ctx
}
