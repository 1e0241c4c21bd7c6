package session

import (
	"context"

	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/queue"
)

// An Admission says for how long a caller is served.
type Admission bool

// The admissions.
const (
	UntilShutdown Admission = false
	UntilClose    Admission = true // for work that a holder needs in order to finish
)

// Admitting returns a context that ends when admit does, with ErrClosed as its cause.
func (m *Manager) Admitting(admit Admission) context.Context {
	if admit == UntilClose {
		return m.ctx
	}
	return m.admitting
}

// Shutdown ends waits, asks the holders to release, and closes the manager when they
// have or when ctx ends. It returns ctx.Err() if that cut a hold short.
func (m *Manager) Shutdown(ctx context.Context) error {
	m.mu.Lock()
	m.refuse(errs.ErrShuttingDown)
	if m.current != nil {
		for _, t := range m.current.tickets {
			if t.state.Phase() == queue.Holding {
				t.requestRelease()
			} else if t.admit == UntilShutdown {
				t.runner.step(queue.Refuse{Ticket: t.state, Err: errs.ErrShuttingDown})
			}
		}
	}
	m.mu.Unlock()
	defer m.Close()

	for {
		m.mu.Lock()
		held, progress := m.held, m.progress
		m.mu.Unlock()
		if held == 0 {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		select {
		case <-progress:
		case <-ctx.Done():
		}
	}
}

// Close ends pending calls and holds, frees their entries once the holders have had
// time to stop, and waits for every goroutine.
func (m *Manager) Close() {
	m.mu.Lock()
	first := !m.closed
	m.closed = true
	if m.current != nil {
		m.current.lose(errs.ErrClientClosed)
	}
	m.cancel(errs.ErrClientClosed)
	m.mu.Unlock()
	if first {
		m.tasks.Wait()
		m.store.Close()
		m.cfg.Telemetry.Close()
		close(m.done)
	}
	<-m.done // unlike a sync.Once, this lets fake time advance
}
