// Tracing shows two services that contend for a lock. The span of the one that
// waits links to the trace of the one that holds.
//
// It prints the traces. It also exports them if the standard variables are set:
//
//	OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 go run ./examples/tracing
package main

import (
	"context"
	"log"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/coord"
	_ "github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/mutex"
)

// handle is one request to a service, which does its work under the order's lock.
func handle(ctx context.Context, provider trace.TracerProvider, service, request string, work func()) error {
	// Without WithTracerProvider, the client uses the global provider.
	c, err := coord.Open(ctx, "mem://shop", coord.WithIdentity(service), coord.WithTracerProvider(provider))
	if err != nil {
		return err
	}
	defer c.Close()

	ctx, span := provider.Tracer("shop").Start(ctx, request)
	defer span.End()
	return mutex.New(c, "/orders/42").Do(ctx, func(context.Context) error {
		work()
		return nil
	})
}

func run(ctx context.Context) error {
	var spans printer
	billing, err := newProvider(ctx, "billing", &spans)
	if err != nil {
		return err
	}
	shipping, err := newProvider(ctx, "shipping", &spans)
	if err != nil {
		return err
	}

	var requests errgroup.Group
	requests.Go(func() error {
		return handle(ctx, billing, "billing", "POST /charge", func() {
			requests.Go(func() error { // arrives while billing holds the lock
				return handle(ctx, shipping, "shipping", "POST /ship", func() { time.Sleep(100 * time.Millisecond) })
			})
			time.Sleep(time.Second)
		})
	})
	if err := requests.Wait(); err != nil {
		return err
	}
	spans.print()
	return flush(ctx, billing, shipping)
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
