// Package compat_test runs clients of the release beside clients of this tree.
package compat_test

import (
	"sync"
	"testing"

	"github.com/interlock/interlock/internal/test/stores/compat/peer"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/consulserver"
	"github.com/interlock/interlock/internal/test/testserver/etcdserver"
	"github.com/interlock/interlock/internal/test/testserver/mysqlserver"
	"github.com/interlock/interlock/internal/test/testserver/pgserver"
	"github.com/interlock/interlock/internal/test/testserver/redisserver"
	"github.com/interlock/interlock/internal/test/testserver/zkserver"
)

var stores = map[string]testserver.Launcher{
	"consul":    consulserver.Config{},
	"etcd":      etcdserver.Config{},
	"mysql":     mysqlserver.Config{},
	"postgres":  pgserver.Config{},
	"redis":     redisserver.Config{Safe: true},
	"zookeeper": zkserver.Config{},
}

func TestReleasedAndNewClients(t *testing.T) {
	testserver.Slow(t)
	old := released(releasedProgram(t))
	for store, launcher := range stores {
		t.Run(store, func(t *testing.T) {
			cluster := testserver.Require(t, launcher)
			var orders sync.WaitGroup
			for _, order := range [][2]version{{old, current}, {current, old}} {
				first, second := order[0], order[1]
				orders.Go(func() {
					t.Run(first.name+" sets up", func(t *testing.T) {
						url := cluster.URL(first.name + "_first")
						setUp(t, url, first, second)
						// Each now meets the store as the other has left it.
						runScenarios(t, first.open(t, url), second.open(t, url))
					})
				})
			}
			orders.Wait()
			t.Run("new formats", func(t *testing.T) { meetNewFormats(t, cluster.URL("released_first"), old) })
		})
	}
}

// setUp has first fill an untouched root. second then comes to it, while a lock is held.
func setUp(t *testing.T, url string, first, second version) {
	const name = "before the other came"
	lock := peer.Lock{Name: name}
	a := first.open(t, url)
	defer a.close()
	store(a, name)
	held := a.acquire(lock)

	b := second.open(t, url)
	defer b.close()
	b.do("FindLocked", lock)
	waiter := b.queue(lock)
	a.do("Release", held)
	b.do("Release", follows(t, held, waiter.wait()))
	takeOver(b, a, name)
}

// runScenarios runs each both ways round. They mostly wait, so they run all at
// once, whatever -parallel says.
func runScenarios(t *testing.T, one, other side) {
	var running sync.WaitGroup
	for title, scenario := range scenarios {
		for _, cast := range [][2]side{{one, other}, {other, one}} {
			a, b := cast[0], cast[1]
			running.Go(func() {
				t.Run(title+"/"+a.name+" begins", func(t *testing.T) {
					// Each store escapes some of these characters.
					scenario(t, a.in(t), b.in(t), title+"/"+a.name+"/é @%41+?")
				})
			})
		}
	}
	running.Wait()
}
