package record

import (
	"context"
	"sync"
	"time"

	"github.com/interlock/interlock/internal/driver"
)

// slowUpdate is how long a caller's function may keep the next updater waiting.
const slowUpdate = 100 * time.Millisecond

// lines let a client's updaters of one record go one after another, in order of arrival.
// Side by side, all but one would have to start again. No guarantee rests on a turn.
type lines struct {
	mu      sync.Mutex
	byTopic map[driver.Topic]*line
}

type line struct {
	taken    chan struct{} // full during a turn
	updaters int
}

// A turn is an updater's time at the front of its line. A nil turn is none.
type turn struct{ pass func() }

// await returns the caller's turn, or an empty one when ctx ends.
func (ls *lines) await(ctx context.Context, topic driver.Topic) *turn {
	l := ls.count(topic, +1)
	select {
	case l.taken <- struct{}{}:
		return &turn{sync.OnceFunc(func() {
			<-l.taken
			ls.count(topic, -1)
		})}
	case <-ctx.Done():
		ls.count(topic, -1)
		return &turn{func() {}}
	}
}

func (ls *lines) count(topic driver.Topic, delta int) *line {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byTopic[topic]
	if l == nil {
		if l = (&line{taken: make(chan struct{}, 1)}); ls.byTopic == nil {
			ls.byTopic = map[driver.Topic]*line{}
		}
		ls.byTopic[topic] = l
	}
	if l.updaters += delta; l.updaters == 0 {
		delete(ls.byTopic, topic)
	}
	return l
}

// passIfSlow ends the turn unless inTime is called soon, since a caller's function may
// block, or update the same record.
func (t *turn) passIfSlow() (inTime func() bool) {
	if t == nil {
		return func() bool { return true }
	}
	return time.AfterFunc(slowUpdate, t.pass).Stop
}
