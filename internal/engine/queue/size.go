package queue

import "github.com/interlock/interlock/internal/driver"

// News of a Resize may come after that of a later removal. So a permit that events have
// made room for is granted only once a read that began afterwards shows the same size.

// sizes is what a queue knows of its semaphore's size.
type sizes struct {
	override   int // the stored size, or 0
	sizeWatch  watchState
	sizeWanted bool
	sizeRead   int // the number of the latest reading that brought the override
}

// room says when a permit was first seen to fit, and under which override.
type room struct{ nextReading, override int }

// sizeConfirmed reports whether the size has been read since t, which fits now, first did.
func (t *Ticket) sizeConfirmed() bool {
	q := t.q
	if t.room.nextReading == 0 || t.room.override != q.override {
		t.room = room{q.begun + 1, q.override}
	}
	q.sizeWanted = q.sizeWanted || q.begun < t.room.nextReading || q.current == nil && q.sizeRead < t.room.nextReading
	return q.sizeRead >= t.room.nextReading
}

func (q *Queue) readSize() {
	q.begun++
	q.current, q.sizeWanted = &reading{sized: true}, false
	q.emit(ReadSize{})
}

func (e SizeRead) applyTo(q *Queue) {
	switch q.current = nil; {
	case e.Err != nil:
		q.failWaiters(e.Err)
	case e.Override == q.override:
		q.sizeRead = q.begun
	default: // a listing refuses the tickets that no longer fit
		q.distrust()
	}
}

func (q *Queue) watchSize() {
	if q.sizeWatch == unwatched {
		q.sizeWatch = watchPending
		q.emit(Watch{driver.Sizes})
	}
}
