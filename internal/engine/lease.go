package engine

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
)

// NoToken is the token of a lease's holder that has no entry.
const NoToken = -1

// WithLease returns l for an election whose leader must hold a lease too: see [driver.Lessor].
// A store without leases is refused, since the lease's other candidates would not be kept out.
// On a memory store, which is for tests, there are none.
func (l Lock) WithLease(lease string) Lock {
	if l.Lease = lease; l.Check() != nil {
		return l
	}
	if store, ok := l.Client.store.(driver.LeaseStore); ok {
		l.Err = store.CheckLease(lease)
	} else if scheme := l.Client.store.Location().Scheme; scheme != "mem" {
		l.Err = fmt.Errorf("%w: the option Lease needs a k8s:// store, not %s://", errs.ErrInvalid, scheme)
	}
	return l
}

// Contenders returns an election's entries. With a lease, the first is Holding only if it has that,
// and may stand for another library's leader.
func (l *Lock) Contenders(ctx context.Context) ([]Entry, error) {
	entries, err := l.Entries(ctx, l.Label.Kind)
	if err != nil || l.Lease == "" {
		return entries, err
	}
	var occupant driver.Occupant
	var leased bool
	err = l.Client.sessions.Do(ctx, func(ctx context.Context, store driver.Session) (err error) {
		var lessor driver.Lessor
		if lessor, leased = driver.As[driver.Lessor](store); leased {
			occupant, err = lessor.Occupant(ctx, l.queue(), l.Lease)
		}
		return err
	})
	if err != nil || !leased {
		return entries, err
	}
	entries = entries[max(slices.IndexFunc(entries, func(e Entry) bool { return e.ID == occupant.Entry }), 0):]
	if len(entries) > 0 && entries[0].Recipe == entry.Leader {
		entries[0].Holding = entries[0].ID == occupant.Entry
	}
	if occupant.Identity != "" && occupant.Entry == "" {
		stranger := driver.Entry{ID: "lease " + occupant.Identity, Kind: l.Label.Kind, Token: NoToken, Data: []byte(occupant.Identity)}
		entries = slices.Insert(entries, 0, newEntry(l.queue(), stranger, true))
	}
	return entries, nil
}

// WatchContenders is [Target.WatchEntries] for Contenders.
func (l *Lock) WatchContenders(ctx context.Context) iter.Seq2[[]Entry, error] {
	return observe(ctx, l.Target, l.queue(), l.Contenders, func(a, b []Entry) bool {
		return Unchanged(a, b) && (len(a) == 0 || a[0].Holding == b[0].Holding)
	})
}
