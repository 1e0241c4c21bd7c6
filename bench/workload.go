package main

import (
	"fmt"
	"time"
)

// A recipe is the kind of lock that a workload takes.
type recipe string

const (
	exclusive recipe = "mutex"
	permits   recipe = "semaphore"
	readWrite recipe = "rwmutex"
)

const (
	semaphoreSize = 3
	readsPerWrite = 9
	cohortSize    = 16
	sessionTTL    = 15 * time.Second
)

// A shape is the course that a workload takes.
type shape string

const (
	looping    shape = "loop"    // workers lock and release until time is up
	draining   shape = "drain"   // workers queue behind a holder, then each takes one turn
	holding    shape = "hold"    // one client takes size locks, then releases them
	reentering shape = "reenter" // one holder re-enters size times
)

// A workload is one job that every contender does alike.
type workload struct {
	name    string
	shape   shape
	recipe  recipe
	clients int
	size    int           // workers over all clients, unless the shape says otherwise
	apart   bool          // each worker has a lock of its own
	work    time.Duration // under the lock
	scaling bool          // shows how interlock's own costs grow; there are no peers and no delay
}

func (w workload) String() string { return w.name }

func (w workload) title() string {
	if w.shape == draining {
		return fmt.Sprintf("%s of %d", w.name, w.size)
	}
	return w.name
}

// uncontended reports whether no worker ever waits for another.
func (w workload) uncontended() bool { return w.apart || w.size == 1 }

func workloads(waiters, scale int) []workload {
	all := []workload{
		{name: "solo", shape: looping, recipe: exclusive, clients: 1, size: 1},
		{name: "contended", shape: looping, recipe: exclusive, clients: 8, size: 8},
		{name: "hot", shape: looping, recipe: exclusive, clients: 4, size: 64},
		{name: "hot-1ms", shape: looping, recipe: exclusive, clients: 4, size: 64, work: time.Millisecond},
		{name: "drain", shape: draining, recipe: exclusive, clients: 8, size: waiters},
		{name: "many", shape: looping, recipe: exclusive, clients: 1, size: 64, apart: true},
		{name: "semaphore", shape: looping, recipe: permits, clients: 8, size: 8},
		{name: "rwmutex", shape: looping, recipe: readWrite, clients: 8, size: 8},
	}
	scaled := func(name string, shape shape, clients int, sizes ...int) {
		for _, size := range sizes {
			all = append(all, workload{name: name, shape: shape, recipe: exclusive, clients: clients, size: size, scaling: true})
		}
	}
	scaled("handoff", draining, 8, scale/100, scale/10, scale)
	scaled("waiters", draining, 1, scale/10, scale)
	scaled("held", holding, 1, scale/10, scale)
	scaled("reentry", reentering, 1, scale*10)
	return all
}

// A link is the way from clients to the server.
type link struct {
	name  string
	delay time.Duration // each way
}

func (l link) String() string { return l.name }

var links = []link{{name: "direct"}, {name: "delayed", delay: time.Millisecond}}
