package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/interlock/interlock/coord"
)

// A storedRow is one record, without a value's data, which may be secret. Scripts rely on its JSON form.
type storedRow struct {
	Name   string `json:"name"`
	Kind   string `json:"kind"`
	Writes int64  `json:"writes"`
	Bytes  int    `json:"bytes"`
	State  string `json:"state,omitempty"`
}

func readStored(ctx context.Context, c *coord.Client, prefix string) iter.Seq2[storedRow, error] {
	return func(yield func(storedRow, error) bool) {
		for r, err := range c.Records(ctx, prefix) {
			if !yield(storedRow{r.Name, r.Kind, r.Writes, len(r.Data), stateOf(r)}, err) {
				return
			}
		}
	}
}

// stateOf reads the data of the kinds that make others wait. docs/formats.md describes it.
func stateOf(r coord.Record) string {
	var latch struct{ Count, Left, Rest int }
	var size int
	switch {
	case r.Kind == "barrier":
		return "set"
	case r.Kind == "latch" && json.Unmarshal(r.Data, &latch) == nil:
		return fmt.Sprintf("%d of %d left", max(latch.Left, latch.Rest), latch.Count)
	case r.Kind == "size" && json.Unmarshal(r.Data, &size) == nil:
		return fmt.Sprintf("resized to %d", size)
	}
	return ""
}

func storedTable(rows []storedRow, _ time.Time) string {
	w := new(strings.Builder)
	fmt.Fprintln(w, "NAME\tKIND\tWRITES\tBYTES\tSTATE")
	for _, r := range rows {
		fmt.Fprintf(w, "%s\t%s\t%d\t%d\t%s\n", printable(r.Name), printable(r.Kind), r.Writes, r.Bytes, cmp.Or(r.State, "-"))
	}
	return aligned(w.String())
}
