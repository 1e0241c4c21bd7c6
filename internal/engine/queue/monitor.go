package queue

import "github.com/interlock/interlock/internal/driver"

// A monitor is how a queue hears of removals: by watching the whole queue, or by
// following single entries.
type monitor interface {
	// cover asks to hear if t's entry is removed.
	cover(t *Ticket)
	// covers reports whether that request is in force.
	covers(t *Ticket) bool
	// awaitTurn asks to hear when the entries that block a waiter leave.
	awaitTurn(blocked *slot)
	// departing is told of another session's entry before it leaves the view.
	departing(*slot)
	// forget is told that an entry needs no more news.
	forget(id string)
	// doubt is told that news of an entry, or of all for "", has to be asked for again.
	doubt(id string)
	// reset is told that the driver has dropped every request for news.
	reset()
	// state says whether removals after a listing that begins now will be reported.
	state() watchState
	// inUse reports whether the store has been asked for anything.
	inUse() bool
}

type watchState int

const (
	unwatched    watchState = iota
	watchPending            // an attempt is under way
	watchStalled            // an attempt failed or is slow
	watchActive
)

// watch makes sure that the removal of t, or of what it waits for, is noticed.
func (q *Queue) watch(t *Ticket) {
	t.needsWatch = true
	q.monitor.cover(t)
	if t.phase == Holding {
		return
	}
	if t.role.Kind == driver.Permit {
		q.watchSize()
	}
	q.schedule(SafetyTimer, q.cfg.SafetyCheck)
}

func (e WatchTried) applyTo(q *Queue) {
	state, fail := &q.sizeWatch, q.failWaiters
	if e.Space == driver.Queue {
		state, fail = &q.monitor.(*queueWatch).watch, q.failAll
	}
	q.wanted = true // only a new listing shows what left between the last one and the watch
	switch {
	case e.Err != nil:
		*state = unwatched // so that the next ticket asks again
		fail(e.Err)
	case e.Active:
		*state = watchActive
	default:
		*state = watchStalled
	}
}

// A queueWatch hears of every entry through one watch.
type queueWatch struct {
	q     *Queue
	watch watchState
}

func (w *queueWatch) cover(*Ticket) {
	if w.watch == unwatched {
		w.watch = watchPending
		w.q.emit(Watch{driver.Queue})
	}
}

func (w *queueWatch) reset() {
	if w.watch == watchActive {
		w.watch = watchPending // the session watches again by itself
	}
}

func (w *queueWatch) state() watchState { return w.watch }
func (w *queueWatch) inUse() bool       { return w.watch != unwatched }
func (*queueWatch) covers(*Ticket) bool { return true }
func (*queueWatch) awaitTurn(*slot)     {}
func (*queueWatch) departing(*slot)     {}
func (*queueWatch) forget(string)       {}
func (*queueWatch) doubt(string)        {}
