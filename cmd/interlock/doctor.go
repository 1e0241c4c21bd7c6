package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/interlock/interlock/cmd/interlock/internal/job"
	"github.com/interlock/interlock/coord"
)

// A doctor is one "interlock doctor".
type doctor struct {
	store storeFlag
	ttl   durationFlag
	json  bool
}

// A finding is one line of the report. Scripts rely on its JSON form.
type finding struct {
	Check   string        `json:"check"`
	Verdict coord.Verdict `json:"verdict"`
	Detail  string        `json:"detail"`
	Fix     string        `json:"fix,omitempty"`
}

func anyFails(findings []finding) bool {
	return slices.ContainsFunc(findings, func(f finding) bool { return f.Verdict == coord.VerdictFail })
}

func doctorCommand() *cobra.Command {
	d := &doctor{ttl: durationFlag{Duration: 15 * time.Second}}
	cmd := &cobra.Command{
		Use:   "doctor [flags]",
		Short: "Check a store before trusting it",
		Long: `Try a lock, a watch and a value under a scratch name, read the store's release
and settings, and print a line for each finding, with its fix.

What the store does not tell is unknown, never ok. The exit code is 1 if locks or
values are at risk, 69 if the store is unreachable, and otherwise 0.`,
		Example: `  interlock doctor --store zk://h1,h2,h3/myapp
  interlock doctor --json | jq '.[] | select(.verdict != "ok")'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return d.run(cmd.Context()) },
	}
	d.store.addTo(cmd)
	cmd.Flags().Var(&d.ttl, "ttl", "the session TTL that your clients ask for")
	cmd.Flags().BoolVar(&d.json, "json", false, "print a JSON array, on one line")
	return cmd
}

func (d *doctor) run(ctx context.Context) error {
	ctx, stopWatching := cancelOnSignal(ctx, job.Notify()) // so that the scratch value is still deleted
	findings, err := d.examine(ctx)
	switch s := stopWatching(); {
	case s != nil:
		return &exitError{code: job.KilledBy(s).Code}
	case errors.Is(err, coord.ErrUnsafe):
		findings = append(findings, refusal("session", err))
	case err != nil:
		return d.store.failure(err)
	}
	if err := d.print(findings); err != nil {
		return err
	}
	if anyFails(findings) {
		return &exitError{code: exitAtRisk}
	}
	return nil
}

func (d *doctor) examine(ctx context.Context) ([]finding, error) {
	var clients [2]*coord.Client // one client would pass a lock on without asking the store
	for i := range clients {
		c, err := d.store.connect(ctx, coord.WithSessionTTL(d.ttl.Duration))
		if err != nil {
			return nil, err
		}
		defer hangUp(c)
		clients[i] = c
	}
	findings := newTrial(clients[0], clients[1]).run(ctx, d.ttl.Duration)

	ctx, cancel := withPatience(ctx, requestTime)
	defer cancel()
	settings, err := clients[0].Examine(ctx)
	for _, f := range settings {
		findings = append(findings, finding(f))
	}
	return findings, err
}

// refusal is the finding for an error of the store.
func refusal(check string, err error) finding {
	detail, fix := explain(err), "see the server's log"
	if errors.Is(err, coord.ErrDenied) {
		check, fix = "rights", "give the login the rights on the store's page of the manual"
	} else if setting, advice, ok := strings.Cut(detail, "; "); ok && errors.Is(err, coord.ErrUnsafe) {
		detail, fix = setting, advice
	}
	return finding{check, coord.VerdictFail, detail, fix}
}

func (d *doctor) print(findings []finding) error {
	var text strings.Builder
	for i := range findings {
		f := &findings[i]
		f.Detail = redact(f.Detail, os.Args)
		line := f.Detail
		if f.Fix != "" {
			line += ". Fix: " + f.Fix
		}
		fmt.Fprintf(&text, "%-7s  %-11s  %s\n", f.Verdict, f.Check, printable(line))
	}
	if d.json {
		return printJSON(findings)
	}
	return printText(text.String())
}
