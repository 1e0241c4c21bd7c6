package queue

import (
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
)

// An Event is something that has happened to a queue.
type Event interface{ applyTo(*Queue) }

// What a ticket's owner does.
type (
	// Join adds a new ticket, which [Queue.Accepts].
	Join struct{ *Ticket }
	// Leave gives up a ticket's place, granted or not.
	Leave struct{ *Ticket }
	// Downgrade turns a granted Writer into a Reader in place.
	Downgrade struct{ *Ticket }
	// Refuse ends a ticket's wait. It does nothing to a granted ticket.
	Refuse struct {
		*Ticket
		Err error
	}
	// Declare stores in a waiting ticket's entry what its owner holds now.
	Declare struct {
		*Ticket
		Holds []entry.HoldRef
	}
	// Told answers [Lost]: the holders know.
	Told struct{ *Ticket }
)

// Answers to actions. Err is the driver's, or any passing error if there was no answer.
type (
	// MaySend answers [Place].
	MaySend struct{ *Ticket }
	// Enqueued answers [Enqueue]. Listing is nil unless one was wanted and is complete.
	Enqueued struct {
		*Ticket
		Own     driver.Entry
		Listing *Listing
		Err     error
	}
	// Found answers [Find].
	Found struct {
		*Ticket
		Own driver.Entry
		Err error
	}
	// Rewritten answers [Rewrite]. If Conflict is set, nothing was written, and Now is
	// what someone else wrote. Otherwise Now is the result of a downgrade.
	Rewritten struct {
		Request  Rewrite
		Conflict bool
		Now      driver.Entry
		Err      error
	}
	// Promoted answers [Promote].
	Promoted struct {
		*Ticket
		Own driver.Entry
		Err error
	}
	// Deleted answers [Delete].
	Deleted struct {
		*Ticket
		Err error
	}
	// Listed answers [List], once the answer is definite.
	Listed struct {
		Listing
		Err error
	}
	// SizeRead answers [ReadSize], once the answer is definite.
	SizeRead struct {
		Override int
		Err      error
	}
	// Approached answers [Approach]. Blind says that there was nobody whom it could watch.
	Approached struct {
		*Ticket
		Blind bool
		Err   error
	}
	// Followed answers [Follow], once the answer is definite.
	Followed struct {
		Request Follow
		Now     driver.Entry
		Err     error
	}
	// WatchTried answers [Watch] after each attempt. With neither Active nor Err the
	// attempts go on, and the queue is listed meanwhile.
	WatchTried struct {
		Space  driver.Space
		Active bool
		Err    error
	}
	// Timeout answers [Schedule].
	Timeout struct {
		Timer  Timer
		Ticket *Ticket
	}
)

// What the session learns unasked.
type (
	// Removed is as in [driver.Events].
	Removed struct{ IDs []string }
	// Doubt is as in [driver.Events].
	Doubt struct{ ID string }
	// Edited is Rewritten in [driver.Events].
	Edited struct{ ID string }
	// Reset is as in [driver.Events].
	Reset struct{}
	// Lapsed says that the store may have forgotten entries of this queue.
	Lapsed struct{}
	// Relist asks for a new listing, though the view is not in doubt.
	Relist struct{}
	// Unfollowed says that an earlier queue of this name has dropped its follows,
	// and perhaps this one's with them.
	Unfollowed struct{}
	// Asked brings a request from a leader's mailbox.
	Asked struct {
		*Ticket
		Request entry.Request
	}
	// Disowned says that a leaving ticket's entry is being removed by other means too.
	Disowned struct{ *Ticket }
	// SessionLost ends every wait and hold. Tickets can still leave.
	SessionLost struct{ Err error }
)
