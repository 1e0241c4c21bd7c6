package conformance

import (
	"fmt"
	"strings"

	"github.com/interlock/interlock/barrier"
	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/countdown"
	"github.com/interlock/interlock/semaphore"
)

// records returns the records at or below prefix, each as its name less e.name, its kind and its writes.
func (e *env) records(c *coord.Client, prefix string) (lines []string) {
	e.Helper()
	for r, err := range c.Records(e.ctx, prefix) {
		e.ok(err)
		lines = append(lines, fmt.Sprint(strings.TrimPrefix(r.Name, e.name), " ", r.Kind, " ", r.Writes))
	}
	return lines
}

func (e *env) write(c *coord.Client, name string) *coord.Value[int] {
	e.Helper()
	v := coord.NewValue[int](c, name)
	got(v.Update(e.ctx, func(n int) (int, error) { return n + 1, nil })).must(e)
	return v
}

func recordsAreListed(e *env) {
	const odd = "/d/*?[ %41\\'@🙂\x00"
	c := e.client()
	e.write(c, e.name)
	e.write(c, e.name)
	e.write(c, e.name+odd)
	e.write(c, e.named("beside"))
	e.ok(e.write(c, e.name+"/deleted").Delete(e.ctx))
	e.ok(countdown.New(c, e.name+"/a", 3).CountDown(e.ctx))
	e.ok(barrier.New(c, e.name+"/b/set").Set(e.ctx))
	removed := barrier.New(c, e.name+"/b/removed")
	e.ok(removed.Set(e.ctx))
	e.ok(removed.Remove(e.ctx))
	e.ok(semaphore.New(c, e.name+"/c", 2).Resize(e.ctx, 5))
	e.lock(newMutex(c, e.name+"/held"))

	equal(e, e.records(c, e.name), []string{" value 2", "/a latch 1", "/b/set barrier 1", "/c size 1", odd + " value 1"})
	equal(e, e.records(c, e.name+odd), []string{odd + " value 1"})
	equal(e, len(e.records(c, e.name+"/d/*")), 0)
	for r, err := range c.Records(e.ctx, e.name) {
		e.ok(err)
		equal(e, string(r.Data), "2")
		break
	}
}

func ownNamesAreHidden(e *env) {
	c, own := e.client(), "/.interlock-"+e.name[1:]
	e.lock(newMutex(c, own))
	e.write(c, own)
	equal(e, len(e.records(c, own)), 0)
	for entry, err := range c.List(e.ctx, own) {
		e.Fatalf("List gave %+v, %v", entry, err)
	}
}
