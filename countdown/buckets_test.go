package countdown

import (
	"fmt"
	"strings"
	"testing"

	"github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/internal/engine/record"
	"github.com/interlock/interlock/internal/test/expect"
)

func largeLatch(t *testing.T) *Latch {
	c, err := memory.NewStore().Open(t.Context())
	expect.OK(t, err)
	t.Cleanup(func() { expect.OK(t, c.Close()) })
	return New(c, "latch", 100)
}

func countIDs(t *testing.T, l *Latch, n, wantLeft int) record.State {
	t.Helper()
	for i := range n {
		expect.OK(t, l.CountDownOnce(t.Context(), fmt.Sprint(i)))
	}
	left, err := l.Count(t.Context())
	expect.OK(t, err)
	expect.Equal(t, "the count", left, wantLeft)
	state, err := l.cell.Load(t.Context())
	expect.OK(t, err)
	return state
}

func storedBuckets(t *testing.T, l *Latch) (n int) {
	bs := l.buckets(l.count)
	for i := range bs.n {
		state, err := bs.cell(i).Load(t.Context())
		if expect.OK(t, err); state.Exists {
			n++
		}
	}
	return n
}

// This record is format version 2.
func TestSpilledLatch(t *testing.T) {
	l := largeLatch(t)
	state := countIDs(t, l, 33, 67)
	expect.Equal(t, "the latch", string(state.Data), `{"count":100,"left":-1,"ids":["4pycGAxiebCwKr1qGAHHwA"],"spills":true,"spilled":32,"rest":67}`)
	bs := l.buckets(l.count)
	expect.Equal(t, "the bucket of the id 0", bs.cell(bs.indexOf("X-zrZv_IbzjZUnhsbWlsec")).Name, "/.interlock-ids/947eb343283b9678ba00fdc1470b0047/1")
}

func TestBucketsGoWhenTheLatchOpensOrIsDeleted(t *testing.T) {
	l := largeLatch(t)
	countIDs(t, l, 70, 30)
	expect.Equal(t, "the buckets", storedBuckets(t, l), 4)
	expect.OK(t, l.Delete(t.Context()))
	expect.Equal(t, "the buckets", storedBuckets(t, l), 0)
	expect.Equal(t, "the open latch", string(countIDs(t, l, 100, 0).Data), `{"count":100,"left":0}`)
	expect.Equal(t, "the buckets", storedBuckets(t, l), 0)
}

func TestLivesDoNotMixInBuckets(t *testing.T) {
	l := largeLatch(t)
	first := countIDs(t, l, 70, 30)
	expect.OK(t, l.cell.Delete(t.Context(), nil)) // as if Delete had died before its sweep
	countIDs(t, l, 70, 30)
	// A spill from the first life arrives late, and so does a sweep.
	expect.OK(t, l.buckets(l.count).add(t.Context(), first.Life, strings.Split("abcdefghijklmnop", "")))
	expect.OK(t, l.buckets(l.count).sweep(t.Context()))
	countIDs(t, l, 70, 30)
}

func TestALatchOfFormat1NeverSpills(t *testing.T) {
	l := largeLatch(t)
	expect.OK(t, l.cell.Update(t.Context(), nil, func(record.State) ([]byte, error) { return []byte(`{"count":100,"left":100}`), nil }))
	if state := countIDs(t, l, 70, 30); !strings.HasPrefix(string(state.Data), `{"count":100,"left":30,`) || storedBuckets(t, l) > 0 {
		t.Errorf("stored %s", state.Data)
	}
}
