package redis

import (
	"context"
	"sync"

	goredis "github.com/redis/go-redis/v9"
	"golang.org/x/sync/semaphore"
)

// A wire is one connection for commands, made when first used. One goroutine has it at
// a time. It has a scope of its own, since only closing its socket interrupts go-redis.
type wire struct {
	*scope
	client *goredis.Client
}

// wires are a link's connections for commands. The one used last is used next, so that
// a quiet client needs only one.
type wires struct {
	link  *link
	turns *semaphore.Weighted

	mu   sync.Mutex
	idle []*wire
}

func newWires(l *link) *wires { return &wires{link: l, turns: semaphore.NewWeighted(maxWires)} }

// await returns a wire, or nil if the link ends first.
func (ws *wires) await() *wire {
	if ws.turns.Acquire(ws.link.ctx, 1) != nil {
		return nil
	}
	return ws.next()
}

// try returns a wire, or nil if all are busy.
func (ws *wires) try() *wire {
	if !ws.turns.TryAcquire(1) {
		return nil
	}
	return ws.next()
}

func (ws *wires) next() *wire {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if last := len(ws.idle) - 1; last >= 0 {
		w := ws.idle[last]
		ws.idle = ws.idle[:last]
		return w
	}
	l := ws.link
	w := &wire{scope: newScope(l.ctx)}
	w.client = w.scope.client(l.options(l.addr), l.addr)
	return w
}

// put takes a wire back, and closes it if it was interrupted.
func (ws *wires) put(w *wire) {
	defer ws.turns.Release(1)
	if w.ctx.Err() != nil {
		w.close()
		return
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.idle = append(ws.idle, w)
}

// close waits for the wires that are in use. The link must have ended.
func (ws *wires) close() {
	_ = ws.turns.Acquire(context.Background(), maxWires) // for good, so that try finds none
	for _, w := range ws.idle {
		w.close()
	}
}
