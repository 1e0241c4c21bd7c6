package countdown

import (
	"testing"

	"github.com/interlock/interlock/coord"
	_ "github.com/interlock/interlock/coord/memory"
)

// This record is format version 1.
func TestStoredLatch(t *testing.T) {
	c, err := coord.Open(t.Context(), "mem://")
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	l := New(c, "latch", 3)
	if err := l.CountDownOnce(t.Context(), "shard-1"); err != nil {
		t.Fatal(err)
	}
	state, err := l.cell.Load(t.Context())
	if want := `{"count":3,"left":2,"ids":["bTse14QSGckDRDZGCkXyww"]}`; string(state.Data) != want || err != nil {
		t.Errorf("stored %s, %v; want %s", state.Data, err, want)
	}
}
