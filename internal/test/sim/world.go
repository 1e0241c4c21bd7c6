package main

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/queue"
)

const (
	stormy = time.Second // how long faults go on
	// Everyone must be done by then. The safety check comes later, so that it
	// cannot rescue a waiter that missed its turn.
	deadline    = time.Minute
	safetyCheck = 2 * deadline
	largestSize = 4
)

// recipes are drawn from this list, which repeats those with the most rules.
var recipes = []entry.Recipe{
	entry.Mutex, entry.RWMutex, entry.RWMutex, entry.Semaphore, entry.Semaphore, entry.Semaphore,
	entry.Group, entry.Shard, entry.Claim, entry.Once, entry.Flight, entry.Cron,
}

// A world is one run.
type world struct {
	random *rand.Rand
	recipe entry.Recipe
	cfg    queue.Config
	now    time.Duration
	agenda []task // latest first
	store
	clients []*session // the current one of each
	calls   []*call
	busy    int // callers who have turns left

	lastToken int64 // of an exclusive grant
	steps     int
	digest    uint64
	failure   string
	trace     io.Writer // may be nil
}

type task struct {
	at time.Duration
	do func()
}

func run(seed uint64, trace io.Writer) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), trace: trace}
	w.recipe = recipes[w.random.IntN(len(recipes))]
	w.cfg = queue.Config{Follower: w.oneIn(2), SafetyCheck: safetyCheck}
	w.cfg.Promoter = w.cfg.Follower && w.oneIn(2)
	if !w.cfg.Follower && !w.oneIn(3) {
		w.cfg.PageSize = 1 + w.random.IntN(3)
	}
	w.note("a %s, on a store with %+v", w.recipe, w.cfg)
	for i := range 1 + w.random.IntN(3) + 4*min(w.cfg.PageSize, 1) {
		w.clients = append(w.clients, &session{world: w, client: i})
	}
	for range 2 + w.random.IntN(6+12*min(w.cfg.PageSize, 1)) { // only a long queue is paged
		w.busy++
		w.turn(w.random.IntN(len(w.clients)), 2)
	}
	for range w.random.IntN(5) {
		w.after(w.upTo(150), w.strike)
	}
	for w.failure == "" && len(w.agenda) > 0 && w.agenda[len(w.agenda)-1].at < deadline {
		next := w.agenda[len(w.agenda)-1]
		w.now, w.agenda = next.at, w.agenda[:len(w.agenda)-1]
		next.do()
		w.checkStep()
	}
	w.checkEnd()
	return w
}

// after schedules do. Tasks of one instant run in the order of their scheduling.
func (w *world) after(d time.Duration, do func()) {
	i, _ := slices.BinarySearchFunc(w.agenda, w.now+d, func(t task, at time.Duration) int { return cmp.Compare(at, t.at) })
	w.agenda = slices.Insert(w.agenda, i, task{w.now + d, do})
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *world) unlucky(n int) bool { return w.now < stormy && w.oneIn(n) }

func (w *world) upTo(millis int) time.Duration {
	return time.Duration(w.random.IntN(millis*1000)) * time.Microsecond
}

// latency is usually short, and now and then long enough for much to overtake it.
func (w *world) latency() time.Duration {
	if w.unlucky(10) {
		return w.upTo(80)
	}
	return w.upTo(3)
}

// strike causes one fault.
func (w *world) strike() {
	s := w.clients[w.random.IntN(len(w.clients))]
	switch n := w.random.IntN(5); {
	case n == 0:
		s.expire()
	case n == 1:
		s.disconnect()
	case n == 2 && w.recipe == entry.Semaphore:
		w.resize(2 + w.random.IntN(largestSize-1))
	case len(w.entries) > 0:
		c := w.entries[w.random.IntN(len(w.entries))]
		w.note("someone deletes %s by hand", c)
		w.checkEviction(c)
		_ = w.remove(c) // it is there
	}
}

func (w *world) note(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%10.3fms  %s\n", float64(w.now)/float64(time.Millisecond), fmt.Sprintf(format, args...))
	}
}

// record adds a step to the digest and the trace.
func (w *world) record(s *session, e queue.Event, actions []queue.Action) {
	w.steps++
	w.digest = mix(mix(w.digest, uint64(w.now)), uint64(s.client))
	w.digestName(reflect.TypeOf(e))
	for _, a := range actions {
		w.digestName(reflect.TypeOf(a))
	}
	if w.trace != nil {
		line := describe(reflect.ValueOf(e))
		for _, a := range actions {
			line += " -> " + describe(reflect.ValueOf(a))
		}
		w.note("client %d: %s", s.client, line)
	}
}

func (w *world) digestName(t reflect.Type) {
	for _, b := range []byte(t.Name()) {
		w.digest = mix(w.digest, uint64(b))
	}
}

func mix(digest, x uint64) uint64 { return (digest<<5 | digest>>59 ^ x) * 0x9e3779b97f4a7c15 }

// describe names an event or an action, with the entries and errors in it.
func describe(v reflect.Value) string {
	return fmt.Sprint(v.Type().Name(), details(v))
}

func details(v reflect.Value) (words []string) {
	if !v.CanInterface() || v.IsZero() {
		return nil
	}
	switch x := v.Interface().(type) {
	case *queue.Ticket:
		return []string{nameOf(x.Entry().ID)}
	case driver.Entry:
		return []string{nameOf(x.ID)}
	case driver.Space, error:
		return []string{fmt.Sprint(x)}
	case string:
		return []string{nameOf(x)}
	}
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			words = append(words, details(field)...)
		}
	case reflect.Slice:
		for _, item := range v.Seq2() {
			words = append(words, details(item)...)
		}
	}
	return slices.Compact(words)
}
