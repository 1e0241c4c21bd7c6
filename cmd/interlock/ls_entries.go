package main

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/interlock/interlock/coord"
)

// A row is one holder or waiter. Scripts rely on its JSON form.
type row struct {
	Name      string    `json:"name"`
	Kind      string    `json:"kind"`
	Holding   bool      `json:"holding"`
	Identity  string    `json:"identity"`
	Token     int64     `json:"token"`
	Since     time.Time `json:"since,omitzero"`
	HeldSince time.Time `json:"held_since,omitzero"`
	TraceID   string    `json:"trace_id,omitempty"`
}

func readEntries(ctx context.Context, c *coord.Client, prefix string) iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		for e, err := range c.List(ctx, prefix) {
			if !yield(row{e.Name, kindOf(e), e.Holding, e.Identity, e.Token, e.Since.UTC(), e.HeldSince.UTC(), e.TraceID}, err) {
				return
			}
		}
	}
}

func kindOf(e coord.Entry) string {
	switch {
	case e.Recipe != recipeRWMutex:
		return e.Recipe
	case e.Shared:
		return "read"
	}
	return "write"
}

func table(rows []row, now time.Time) string {
	w := new(strings.Builder)
	fmt.Fprintln(w, "NAME\tKIND\tSTATE\tIDENTITY\tAGE\tTOKEN\tTRACE\tWAITED\tHELD")
	for _, r := range rows {
		state, waitEnd := "waiting", now
		if r.Holding {
			state, waitEnd = "holding", r.HeldSince
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%d\t%s\t%s\t%s\n", printable(r.Name), r.Kind, state, cmp.Or(printable(r.Identity), "-"),
			between(r.Since, now), r.Token, cmp.Or(r.TraceID, "-"), between(r.Since, waitEnd), between(r.HeldSince, now))
	}
	return aligned(w.String())
}

// between shows the time from start to end, or "-" if either is unknown.
func between(start, end time.Time) string {
	if start.IsZero() || end.IsZero() {
		return "-"
	}
	return max(end.Sub(start), 0).Round(time.Second).String()
}
