package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

var sellers = []string{"seller-1", "seller-2", "seller-3", "seller-4"}

// victim joins a locked sale after a few tickets, and is killed while it holds the lock.
const (
	victim      = "seller-4"
	victimAfter = 2
)

// A market is one sale, as the parent sees it.
type market struct {
	locked   bool
	children map[string]child
	ready    int
	sold     int
	spans    []event
	killed   event // the victim's hold, ending at the kill
	passedOn bool
}

type child struct {
	process *os.Process
	stdin   io.Writer
}

// runSale has the sellers sell a fresh stock, and returns their spans.
func runSale(ctx context.Context, plan order) ([]event, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m, events := market{locked: plan.Store != "", children: map[string]child{}}, make(chan event)
	err := writeStock(plan.Stock, stockSize)
	for _, name := range sellers {
		if plan.Seller, plan.Hang = name, name == victim; err == nil {
			err = m.start(ctx, plan, events)
		}
	}
	for running := len(m.children); running > 0; {
		if err != nil {
			cancel() // kills the rest
		}
		e := <-events
		if e.Kind == exit {
			running--
		}
		if err == nil {
			err = m.handle(e)
		}
	}
	if err != nil {
		return nil, err
	}
	if m.sold > stockSize {
		fmt.Printf("  sold %d of %d: oversold by %d\n", m.sold, stockSize, m.sold-stockSize)
	} else {
		fmt.Printf("  sold %d of %d\n", m.sold, stockSize)
	}
	return m.spans, nil
}

// start runs this program again as a seller, whose last event is its exit.
func (m *market) start(ctx context.Context, o order, events chan<- event) error {
	program, programErr := os.Executable()
	encoded, orderErr := json.Marshal(o)
	cmd := exec.CommandContext(ctx, program)
	cmd.Env, cmd.Stderr = append(os.Environ(), sellerVariable+"="+string(encoded)), os.Stderr
	stdin, stdinErr := cmd.StdinPipe()
	stdout, stdoutErr := cmd.StdoutPipe()
	if err := errors.Join(programErr, orderErr, stdinErr, stdoutErr); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	m.children[o.Seller] = child{cmd.Process, stdin}
	go func() {
		lines := json.NewDecoder(stdout)
		for e := (event{Seller: o.Seller}); lines.Decode(&e) == nil; {
			events <- e
		}
		events <- event{Seller: o.Seller, Kind: exit, Err: cmd.Wait()}
	}()
	return nil
}

func (m *market) handle(e event) error {
	switch e.Kind {
	case ready:
		m.ready++
		for name, c := range m.children {
			if m.ready == len(sellers) && (!m.locked || name != victim) {
				fmt.Fprintln(c.stdin)
			}
		}
	case sale:
		if m.sold++; m.locked && m.sold == victimAfter {
			fmt.Fprintln(m.children[victim].stdin)
		}
	case hanging:
		fmt.Printf("  killing %s, which holds the lock with token %d\n", e.Seller, e.Token)
		m.killed.End = time.Now()
		m.spans = append(m.spans, m.killed)
		return m.children[victim].process.Kill()
	case waitSpan, holdSpan:
		m.record(e)
	case exit:
		if e.Err != nil && (e.Seller != victim || m.killed.End.IsZero()) {
			return fmt.Errorf("%s: %w", e.Seller, e.Err)
		}
	}
	return nil
}

func (m *market) record(span event) {
	switch {
	case !span.End.IsZero():
		m.spans = append(m.spans, span)
	case span.Kind != holdSpan:
	case span.Seller == victim:
		m.killed = span
	case !m.killed.End.IsZero() && span.Start.After(m.killed.Start) && !m.passedOn:
		m.passedOn = true
		fmt.Printf("  %s takes over %.1f s later, with token %d\n", span.Seller, span.Start.Sub(m.killed.End).Seconds(), span.Token)
	}
}
