// Package faketime runs tests on fake time without crashing the race detector.
package faketime

import (
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
)

var (
	mu         sync.Mutex
	bubbles    int // that are running
	processors int // before the first of them
)

// Test is [synctest.Test] on one processor. Go 1.26 runs a bubble's timers in one context of the
// race detector, which crashes if two threads use it at once: https://github.com/golang/go/issues/78156.
func Test(t *testing.T, f func(*testing.T)) {
	mu.Lock()
	if bubbles++; bubbles == 1 {
		processors = runtime.GOMAXPROCS(1)
	}
	mu.Unlock()
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		if bubbles--; bubbles == 0 {
			runtime.GOMAXPROCS(processors)
		}
	}()
	synctest.Test(t, f)
}
