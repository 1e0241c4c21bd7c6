// Shards is a consumer of twelve partitions, whose replicas share them out as they come and go.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/shard"
)

const partitions = 12

// A fleet notes who consumes what, so that the example can show it.
type fleet struct {
	mu       sync.Mutex
	consumer map[int]string
	moves    int
}

// replica consumes the partitions that fall to it, until stop is called.
func (f *fleet) replica(name string) (c *coord.Client, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	c, err := coord.Open(ctx, "mem://orders", coord.WithSessionTTL(2*time.Second))
	if err != nil {
		log.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() {
		err := shard.New(c, "/orders", partitions).Run(ctx, func(ctx context.Context, partition int) error {
			defer f.consume(partition, name)()
			<-ctx.Done() // read the partition until then, and commit with coord.HoldFrom(ctx).Token()
			return nil
		})
		if !errors.Is(err, context.Canceled) {
			log.Fatal(err)
		}
	})
	return c, func() { cancel(); running.Wait(); _ = c.Close() }
}

func (f *fleet) consume(partition int, name string) (done func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.consumer[partition] = name
	f.moves++
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.consumer, partition)
	}
}

// show waits until so many replicas have equal shares, and prints them.
func (f *fleet) show(event string, replicas int) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		f.mu.Lock()
		counts := map[string]int{}
		for _, name := range f.consumer {
			counts[name]++
		}
		if len(counts) == replicas && slices.Min(slices.Collect(maps.Values(counts))) == partitions/replicas {
			fmt.Printf("%s: %d moved, and the shares are %v\n", event, f.moves, counts)
			f.moves = 0
			f.mu.Unlock()
			return
		}
		f.mu.Unlock()
	}
}

func main() {
	f := &fleet{consumer: map[int]string{}}
	_, stopA := f.replica("a")
	f.show("a starts", 1)
	b, stopB := f.replica("b")
	defer stopB()
	f.show("b joins", 2)
	_, stopC := f.replica("c")
	defer stopC()
	f.show("c joins", 3)
	stopA()
	f.show("a shuts down", 2)
	defer memory.Cut(b)()
	f.show("b is cut off", 1)
}
