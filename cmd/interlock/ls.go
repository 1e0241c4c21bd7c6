package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
)

const (
	watchEvery  = 500 * time.Millisecond
	clearScreen = "\x1b[H\x1b[2J"
)

// A lister is one "interlock ls".
type lister struct {
	store       storeFlag
	json, watch bool
	prefix      string
}

// A row is one holder or waiter. Scripts rely on its JSON form.
type row struct {
	Name     string    `json:"name"`
	Kind     string    `json:"kind"`
	Holding  bool      `json:"holding"`
	Identity string    `json:"identity"`
	Token    int64     `json:"token"`
	Since    time.Time `json:"since,omitzero"`
	TraceID  string    `json:"trace_id,omitempty"`
}

func lsCommand() *cobra.Command {
	l := new(lister)
	cmd := &cobra.Command{
		Use:   "ls [flags] [NAME]",
		Short: "List locks with their holders and waiters",
		Long:  "List the locks at or below NAME, or all of them: holders first, then waiters in order.",
		Example: `  interlock ls
  interlock ls --watch orders
  interlock ls --json deploy | jq -r '.[] | select(.holding).identity'`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: l.store.completeName,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if l.prefix, err = parseName(strings.Join(args, ""), driver.CleanRoot); err != nil {
				return err
			}
			return l.run(cmd.Context())
		},
	}
	l.store.addTo(cmd)
	cmd.Flags().BoolVar(&l.json, "json", false, "print a JSON array, on one line")
	cmd.Flags().BoolVar(&l.watch, "watch", false, "print again on every change, until interrupted")
	return cmd
}

func (l *lister) run(ctx context.Context) error {
	c, err := l.store.open(ctx)
	if err != nil {
		return err
	}
	defer hangUp(c)
	if l.watch {
		return l.follow(ctx, c)
	}
	rows, err := l.read(ctx, c)
	if err != nil {
		return l.store.failure(err)
	}
	return l.print("", rows)
}

// follow redraws a table on a terminal, and otherwise prints each new state.
func (l *lister) follow(ctx context.Context, c *coord.Client) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	redraw := !l.json && term.IsTerminal(int(os.Stdout.Fd()))
	var shown []row
	for first := true; first || pause(ctx, watchEvery); first = false {
		rows, err := l.read(ctx, c)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, coord.ErrUnavailable):
			say("%s; still trying", explain(err))
			continue
		case err != nil:
			return l.store.failure(err)
		case redraw:
			err = l.print(clearScreen, rows)
		case shown == nil || !slices.Equal(rows, shown):
			err = l.print("", rows)
		}
		if shown = rows; err != nil {
			return err
		}
	}
	return nil
}

// read returns the rows to show, which are never nil.
func (l *lister) read(ctx context.Context, c *coord.Client) ([]row, error) {
	listing, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	names, err := (*engine.Client)(c).Names(listing, l.prefix)
	if err != nil {
		return nil, engine.Wrap("list", cmp.Or(l.prefix, "/"), err)
	}
	entries := make([][]engine.Entry, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i, name := range names {
		group.Go(func() (err error) {
			ctx, cancel := context.WithTimeout(ctx, requestTime)
			defer cancel()
			entries[i], err = target(c, name).Inspect(ctx)
			return engine.Wrap("inspect", name, err)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	rows := []row{}
	for i, name := range names {
		for _, e := range entries[i] {
			rows = append(rows, row{name, kindOf(e), e.Holding, e.Identity, e.Token, e.Since.UTC(), e.TraceID})
		}
	}
	return rows, nil
}

func kindOf(e engine.Entry) string {
	switch e.Label.Kind {
	case driver.Reader:
		return "read"
	case driver.Writer:
		return "write"
	case driver.Party:
		return "barrier"
	}
	return string(e.Recipe)
}

func (l *lister) print(before string, rows []row) (err error) {
	if l.json {
		var encoded []byte
		if encoded, err = json.Marshal(rows); err == nil {
			_, err = fmt.Println(printableJSON(encoded))
		}
	} else {
		_, err = fmt.Print(before, table(rows, time.Now()))
	}
	if err != nil {
		return exitf(exitSystem, "cannot print the list: %v", err)
	}
	return nil
}

func table(rows []row, now time.Time) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "NAME\tKIND\tSTATE\tIDENTITY\tAGE\tTOKEN\tTRACE")
	for _, r := range rows {
		state, age := "waiting", "-"
		if r.Holding {
			state = "holding"
		}
		if !r.Since.IsZero() {
			age = max(now.Sub(r.Since), 0).Round(time.Second).String()
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%d\t%s\n",
			printable(r.Name), r.Kind, state, cmp.Or(printable(r.Identity), "-"), age, r.Token, cmp.Or(r.TraceID, "-"))
	}
	_ = w.Flush() // a Builder cannot fail
	return text.String()
}
