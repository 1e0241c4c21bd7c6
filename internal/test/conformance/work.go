package conformance

import (
	"context"
	"errors"
	"sync/atomic"
)

// A work is a callback whose runs the check sees begin, and ends when it chooses.
type work struct {
	e       *env
	begun   chan context.Context
	results chan error
	runs    atomic.Int32
}

func newWork(e *env) *work {
	return &work{e: e, begun: make(chan context.Context, 64), results: make(chan error)}
}

// run returns what it is told to, whatever becomes of ctx. It panics for errPanicked.
func (w *work) run(ctx context.Context) error {
	w.runs.Add(1)
	w.begun <- ctx
	select {
	case err := <-w.results:
		if errors.Is(err, errPanicked) {
			panic(err)
		}
		return err
	case <-w.e.ctx.Done():
		return w.e.ctx.Err()
	}
}

// begins waits for a run, and returns its context.
func (w *work) begins(e *env) context.Context {
	e.Helper()
	return receiveWithin(e, e.lifetime()+patience, w.begun, "a run to begin")
}

func (w *work) ends(e *env, result error) {
	e.Helper()
	select {
	case w.results <- result:
	case <-e.within(patience).Done():
		e.Fatal("there is no run to end")
	}
}
