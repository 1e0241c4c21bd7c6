package driver

import "context"

// A LeaseStore is a store whose sessions are each a [Lessor].
type LeaseStore interface {
	// CheckLease returns ErrInvalid unless a lease can have that name.
	CheckLease(name string) error
}

// A Lessor is a session on a store with a lock of its own, a lease, that other libraries
// elect by. Our candidates queue as usual, and only the first contends for the lease.
type Lessor interface {
	// Occupy waits until e, the granted first entry of t, holds the lease. It rides out passing
	// faults, and ends only with ctx or a permanent error. From then on Renew covers the lease,
	// Remove of e and End free it, and its loss is reported as the removal of e.
	Occupy(ctx context.Context, t Topic, e Entry, lease string) error

	// Occupant returns who holds the lease. Changes of that are reported as Changed while t is watched.
	Occupant(ctx context.Context, t Topic, lease string) (Occupant, error)
}

// An Occupant is the holder of a lease. The zero Occupant is nobody.
type Occupant struct {
	Identity string
	// Entry is the ID of its entry, if it stood in the queue that was asked about.
	Entry string
}
