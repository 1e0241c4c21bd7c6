package queue

import (
	"errors"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
)

// A script steps a queue, and checks the actions of each step.
type script struct {
	*testing.T
	*Queue
}

func (s script) step(e Event, want string) {
	s.Helper()
	var names []string
	for _, a := range s.Step(Conditions{}, e, nil) {
		if name := reflect.TypeOf(a).Name(); name != "Schedule" && name != "Settled" {
			names = append(names, name)
		}
	}
	if got := strings.Join(names, " "); got != want {
		s.Fatalf("%T gave %q, want %q", e, got, want)
	}
}

// join returns a ticket whose Enqueue is under way, and the entry that it will get.
func (s script) join(label driver.Label) (*Ticket, driver.Entry) {
	s.Helper()
	d := entry.NewDraft(label, entry.Meta{}, nil)
	t := NewTicket(d, false)
	s.step(Join{t}, "Place")
	s.step(MaySend{t}, "Enqueue")
	return t, driver.Entry{ID: d.ID, Token: 2, Data: d.Data}
}

var (
	mutex  = driver.Label{Kind: driver.Mutex}
	permit = driver.Label{Kind: driver.Permit, Weight: 2, Size: 3}
)

func listing(entries ...driver.Entry) *Listing { return &Listing{Entries: entries} }

func TestAContendedLock(t *testing.T) {
	s, holder := script{t, New(Config{})}, driver.Entry{ID: mutex.NewID(), Token: 1}
	ticket, own := s.join(mutex)
	s.step(Enqueued{Ticket: ticket, Own: own, Listing: listing(holder, own)}, "Watch Wake")
	s.step(WatchTried{Space: driver.Queue, Active: true}, "List")
	s.step(Listed{Listing: *listing(holder, own)}, "")
	s.step(Removed{[]string{holder.ID}}, "Granted")
	s.step(Leave{ticket}, "Delete")
	s.step(Deleted{Ticket: ticket}, "Finished")
	s.step(Timeout{Timer: LingerTimer}, "Drop")
}

func TestOnlyAListingAfterTheLatestLapseConfirms(t *testing.T) {
	s := script{t, New(Config{})}
	ticket, own := s.join(mutex)
	s.step(Enqueued{Ticket: ticket, Own: own, Listing: listing(own)}, "Granted")
	s.step(Lapsed{}, "List")
	s.step(Lapsed{}, "")
	if s.step(Listed{Listing: *listing(own)}, "List"); !s.Unconfirmed() {
		t.Error("a listing from before the second lapse confirmed the hold")
	}
	if s.step(Listed{Listing: *listing(own)}, ""); s.Unconfirmed() {
		t.Error("a listing from after it did not")
	}
}

func TestAResizeStopsAPromotionUntilTheNextListing(t *testing.T) {
	s := script{t, New(Config{Follower: true, Promoter: true})}
	ticket, own := s.join(permit)
	s.step(Enqueued{Ticket: ticket, Own: own, Listing: listing(own)}, "Promote")
	s.step(Promoted{Ticket: ticket, Err: driver.ErrConflict}, "List")
	s.step(Listed{Listing: Listing{[]driver.Entry{own}, 4}}, "Promote")
	s.step(Promoted{Ticket: ticket, Own: own}, "Granted")
}

func TestAListingWithoutTheSizeGrantsNoPermit(t *testing.T) {
	s := script{t, New(Config{})}
	first, own := s.join(mutex)
	s.step(Enqueued{Ticket: first, Own: own, Listing: listing(own)}, "Granted")
	s.step(Relist{}, "List")
	s.step(Leave{first}, "Delete")
	second, own := s.join(permit)
	s.step(Enqueued{Ticket: second, Own: own}, "")
	s.step(Listed{Listing: *listing(own)}, "List")
}

func TestAReleaseDuringAListingGrantsNoPermitUnderItsSize(t *testing.T) {
	s := script{t, New(Config{})}
	first, held := s.join(permit)
	s.step(Enqueued{Ticket: first, Own: held, Listing: listing(held)}, "Granted")
	second, own := s.join(permit)
	s.step(Leave{first}, "Delete")
	s.step(Enqueued{Ticket: second, Own: own, Listing: listing(held, own)}, "Watch Watch Wake")
	s.step(WatchTried{Space: driver.Queue, Active: true}, "List")
	s.step(Listed{Listing: *listing(held, own)}, "Granted")
}

func TestAListingCostsTheSameForEachTry(t *testing.T) {
	few, many := bytesForEachTry(t, 400), bytesForEachTry(t, 4000)
	if many > 2*few {
		t.Errorf("a listing allocated %d bytes for each of 4000 tries, but %d for each of 400", many, few)
	}
}

// bytesForEachTry lists n tries, two for each number of a Claim. Just the second of each pair must be refused.
func bytesForEachTry(t *testing.T, n int) uint64 {
	q, tickets, entries := New(Config{}), make([]*Ticket, n), make([]driver.Entry, n)
	for i := range tickets {
		d := entry.NewDraft(entry.Claim.Label(driver.Reader, i/2+1), entry.Meta{}, nil)
		tickets[i], entries[i] = NewTicket(d, true), driver.Entry{ID: d.ID, Token: int64(i + 1), Data: d.Data}
		q.Step(Conditions{}, Join{tickets[i]}, nil)
		q.Step(Conditions{}, MaySend{tickets[i]}, nil)
	}
	for i := n - 1; i > 0; i-- {
		q.Step(Conditions{}, Enqueued{Ticket: tickets[i], Own: entries[i]}, nil)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	q.Step(Conditions{}, Enqueued{Ticket: tickets[0], Own: entries[0], Listing: listing(entries...)}, nil)
	runtime.ReadMemStats(&after)
	for i, ticket := range tickets {
		if refused := errors.Is(ticket.Err(), errs.ErrLocked); refused != (i%2 == 1) {
			t.Fatalf("try %d of %d ended with %v", i, n, ticket.Err())
		}
	}
	return (after.TotalAlloc - before.TotalAlloc) / uint64(n)
}
