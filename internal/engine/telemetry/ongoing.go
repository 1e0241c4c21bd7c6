package telemetry

import (
	"sync"
	"time"
)

// ongoing is a client's waits, or its holds, that have not ended.
type ongoing struct {
	mu     sync.Mutex
	serial uint64
	items  map[uint64]began
}

type began struct {
	*family
	at time.Time
}

// add returns what to give to remove.
func (o *ongoing) add(f *family, at time.Time) (serial uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.items == nil {
		o.items = map[uint64]began{}
	}
	o.serial++
	o.items[o.serial] = began{f, at}
	return o.serial
}

func (o *ongoing) remove(serial uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.items, serial)
}

// A census is the ongoing waits or holds of each family.
type census map[familyKey]tally

type tally struct {
	*family
	count  int64
	oldest time.Duration
}

func (o *ongoing) addTo(c census) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := time.Now()
	for _, b := range o.items {
		sofar := c[b.key]
		c[b.key] = tally{b.family, sofar.count + 1, max(sofar.oldest, now.Sub(b.at))}
	}
}
