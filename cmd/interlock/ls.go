package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/interlock/interlock/coord"
)

const (
	watchEvery  = 500 * time.Millisecond
	clearScreen = "\x1b[H\x1b[2J"
)

// A lister is one "interlock ls".
type lister struct {
	store       storeFlag
	json, watch bool
	stored      bool
	prefix      string
}

func lsCommand() *cobra.Command {
	l := new(lister)
	cmd := &cobra.Command{
		Use:   "ls [flags] [NAME]",
		Short: "List locks with their holders and waiters",
		Long: `List the locks at or below NAME, or all of them: holders first, then waiters in order.

With --stored, list what stays in the store instead: values, latches, set barriers,
resized semaphores, and the records of once and cron.`,
		Example: `  interlock ls
  interlock ls --watch orders
  interlock ls --stored
  interlock ls --json deploy | jq -r '.[] | select(.holding).identity'`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: l.store.completeName,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if l.prefix, err = parsePrefix(strings.Join(args, "")); err != nil {
				return err
			}
			if l.stored {
				return listing[storedRow]{l, readStored, storedTable}.run(cmd.Context())
			}
			return listing[row]{l, readEntries, table}.run(cmd.Context())
		},
	}
	l.store.addTo(cmd)
	cmd.Flags().BoolVar(&l.json, "json", false, "print a JSON array, on one line")
	cmd.Flags().BoolVar(&l.stored, "stored", false, "list values, latches and set barriers instead of locks")
	cmd.Flags().BoolVar(&l.watch, "watch", false, "print again on every change, until interrupted")
	return cmd
}

// A listing is a lister of one type of row.
type listing[R comparable] struct {
	*lister
	rows  func(ctx context.Context, c *coord.Client, prefix string) iter.Seq2[R, error]
	table func(rows []R, now time.Time) string
}

func (l listing[R]) run(ctx context.Context) error {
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
func (l listing[R]) follow(ctx context.Context, c *coord.Client) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	redraw := !l.json && term.IsTerminal(int(os.Stdout.Fd()))
	var shown []R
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
func (l listing[R]) read(ctx context.Context, c *coord.Client) ([]R, error) {
	ctx, answered, cancel := untilSilent(ctx)
	defer cancel()
	rows := []R{}
	for r, err := range l.rows(ctx, c, l.prefix) {
		if err != nil {
			return nil, err
		}
		answered()
		rows = append(rows, r)
	}
	return rows, nil
}

func (l listing[R]) print(before string, rows []R) error {
	if l.json {
		return printJSON(rows)
	}
	return printText(before + l.table(rows, time.Now()))
}

// aligned lines up columns that are separated by tabs.
func aligned(lines string) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprint(w, lines)
	_ = w.Flush() // a Builder cannot fail
	return text.String()
}

func printJSON[R any](rows []R) error {
	encoded, err := json.Marshal(rows)
	if err != nil {
		return exitf(exitSystem, "cannot print the list: %v", err)
	}
	return printText(printableJSON(encoded) + "\n")
}

func printText(text string) error {
	if _, err := fmt.Print(text); err != nil {
		return exitf(exitSystem, "cannot print the list: %v", err)
	}
	return nil
}
