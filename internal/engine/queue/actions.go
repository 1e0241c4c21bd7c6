package queue

import (
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
)

// An Action is something that a queue needs done. Requests may run side by side, and
// be answered in any order.
type Action interface{ action() }

// Writes. A ticket has one under way at most. Again says that the one before went
// unanswered, so that this one should follow a pause.
type (
	// Place waits until the session has room for another request. That may take long, so
	// what to send is decided afterwards: [MaySend] gives [Enqueue], unless the ticket has left.
	Place struct {
		*Ticket
		Brief bool // its caller will not wait long
	}
	// Enqueue makes one attempt in that room. With Claim.WantList it ends like [List].
	Enqueue struct {
		*Ticket
		Claim driver.Claim
	}
	// Find reads an entry whose Enqueue went unanswered, or that was rewritten.
	Find struct {
		*Ticket
		Again bool
	}
	// Rewrite replaces Old's data, and reads the entry instead if that is not what is stored.
	Rewrite struct {
		*Ticket
		Old       driver.Entry
		Data      []byte
		Downgrade bool // by [driver.Downgrader]
		Again     bool
	}
	// Promote has a [driver.Promoter] promote a permit. If the semaphore's stored size
	// is no longer Override, it is answered with ErrConflict instead.
	Promote struct {
		*Ticket
		Old      driver.Entry
		Override int
		Again    bool
	}
	// Delete removes an entry.
	Delete struct {
		*Ticket
		Old   driver.Entry
		Held  bool // it was granted, so others wait for this
		Again bool
	}
)

// Reads and timers.
type (
	// List reads the queue, and for permits then the stored size. In that order, nobody
	// is granted under a size that was replaced before there was room.
	List struct {
		Kind  driver.Kind
		Range driver.Range
	}
	// ReadSize reads a semaphore's stored size.
	ReadSize struct{}
	// Approach asks a [driver.Pager] for the Ahead entries before Own, and waits until one of
	// their [Approach.Blockers] has left. It ends the one before; without a Ticket, that is all.
	Approach struct {
		Ticket   *Ticket
		Own      driver.Entry
		Ahead    int
		role     entry.Role
		override int
	}
	// Follow asks a [driver.Follower] for news of one entry.
	Follow struct {
		Entry  driver.Entry
		serial int
	}
	// Watch subscribes to the queue's name in a space, until it is refused or the queue
	// is dropped. A change in the Sizes space is to be reported as [Relist].
	Watch struct{ Space driver.Space }
	// Unwatch ends the Watch of the Queue space.
	Unwatch struct{}
	// ServeMailbox has requests to a leader reported as [Asked], until it leaves.
	ServeMailbox struct{ *Ticket }
	// Schedule asks for a [Timeout]. It may replace an earlier one of the same Timer
	// and Ticket; one that is no longer needed does no harm.
	Schedule struct {
		Timeout
		After time.Duration
	}
	// Drop says that the queue is idle and takes no more events.
	Drop struct{ Unfollow bool }
)

// News for a ticket's owner.
type (
	// Wake says that the ticket has to wait, or that it is refused.
	Wake struct{ *Ticket }
	// Granted says that it holds.
	Granted struct{ *Ticket }
	// Lost says that it no longer does. Nobody is granted until [Told].
	Lost struct{ *Ticket }
	// ReleaseRequested says that someone asks it to let go.
	ReleaseRequested struct{ *Ticket }
	// Settled says that the store has caught up with it.
	Settled struct{ *Ticket }
	// Finished says that it has left the queue. With PossibleOrphan, an unanswered
	// Enqueue may yet make its entry.
	Finished struct {
		*Ticket
		PossibleOrphan bool
	}
)

// A Timer is a reason to wait.
type Timer int

// The timers. Only HoldTimer has a ticket.
const (
	SafetyTimer Timer = iota // to list a queue in which nothing seems to happen
	LingerTimer              // to drop an idle queue
	BatchTimer               // to send the tickets that were kept back
	HoldTimer                // to do for a hold what a short one can do without
	Timers
)

func (Place) action()            {}
func (Enqueue) action()          {}
func (Find) action()             {}
func (Rewrite) action()          {}
func (Promote) action()          {}
func (Delete) action()           {}
func (List) action()             {}
func (ReadSize) action()         {}
func (Approach) action()         {}
func (Unwatch) action()          {}
func (Follow) action()           {}
func (Watch) action()            {}
func (ServeMailbox) action()     {}
func (Schedule) action()         {}
func (Drop) action()             {}
func (Wake) action()             {}
func (Granted) action()          {}
func (Lost) action()             {}
func (ReleaseRequested) action() {}
func (Settled) action()          {}
func (Finished) action()         {}
