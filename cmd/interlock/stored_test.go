//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/interlock/interlock/barrier"
	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/countdown"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/semaphore"
)

func TestLsStored(t *testing.T) {
	onBoth(t, func(w world) {
		equal(w.T, w.start("ls", "--stored", "--json").exits(0), "[]\n")
		c, ctx := w.client(), expect.Context(w.T)
		expect.Lock(w.T, c, "lock")
		expect.OK(w.T, barrier.New(c, "gate").Set(ctx))
		expect.OK(w.T, countdown.New(c, "latch", 3).CountDown(ctx))
		expect.OK(w.T, semaphore.New(c, "pool", 2).Resize(ctx, 5))
		_, err := coord.NewValue[string](c, "v\x1b").Update(ctx, func(string) (string, error) { return "hunter2", nil })
		expect.OK(w.T, err)

		table := w.start("ls", "--stored")
		table.await(`^NAME +KIND +WRITES +BYTES +STATE
/gate +barrier +1 +3 +set
/latch +latch +1 +\d+ +2 of 3 left
/pool +size +1 +1 +resized to 5
/v\\x1b +value +1 +7 +-
$`)
		equal(w.T, w.start("ls", "--stored", "--json", "gate").exits(0), `[{"name":"/gate","kind":"barrier","writes":1,"bytes":3,"state":"set"}]`+"\n")
		equal(w.T, strings.Contains(w.start("ls", "--stored", "--json").exits(0), "hunter2"), false)
	})
}
