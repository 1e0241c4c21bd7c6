// Package workers runs short tasks on goroutines that it reuses. One that has made a
// request has the stack for the next, which a new one would have to grow.
package workers

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Up to maxIdlers goroutines wait idleTime for more work.
const (
	maxIdlers = 64
	idleTime  = 250 * time.Millisecond
)

// A Pool is a [sync.WaitGroup] whose goroutines take further tasks.
type Pool struct {
	closing <-chan struct{}
	work    chan func() // to an idle goroutine
	idlers  atomic.Int32
	running sync.WaitGroup
}

// New returns a pool that keeps no idle goroutines once ctx has ended.
func New(ctx context.Context) *Pool { return &Pool{closing: ctx.Done(), work: make(chan func())} }

// Go runs fn on another goroutine, without waiting for one to be free.
func (p *Pool) Go(fn func()) {
	select {
	case p.work <- fn:
	default:
		p.running.Go(func() { p.serve(fn) })
	}
}

// Wait returns when all goroutines have ended.
func (p *Pool) Wait() { p.running.Wait() }

// serve runs fn, and whatever else comes soon after.
func (p *Pool) serve(fn func()) {
	fn()
	idle := time.NewTimer(idleTime)
	defer idle.Stop()
	for p.idlers.Add(1) <= maxIdlers {
		select {
		case fn = <-p.work:
			p.idlers.Add(-1)
			fn()
			idle.Reset(idleTime)
			continue
		case <-idle.C:
		case <-p.closing:
		}
		break
	}
	p.idlers.Add(-1)
}
