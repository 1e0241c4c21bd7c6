package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/hold"
	"github.com/interlock/interlock/internal/engine/telemetry"
)

// MaxSize is the most permits or parties that one name can have.
const MaxSize = 1024

// A Lock describes one way to acquire a name. It has no state, so any number of
// them, and of callers, may stand for the same lock.
type Lock struct {
	Target
	Label driver.Label
	// Payload is a candidate's or a party's own data.
	Payload []byte
	// NonReentrant refuses re-entry. Guarded refuses it under another Guarded hold.
	NonReentrant, Guarded bool
	// Cohort, if above 1, is the most local grants that share one entry.
	Cohort int
	// Lease is set by [Lock.WithLease].
	Lease string

	probe *telemetry.Probe
}

// NewLock returns the lock that queues on t with entries of the given label.
func NewLock(t Target, label driver.Label) Lock {
	l := Lock{Target: t, Label: label}
	l.probe = t.Probe(l.role().Recipe())
	return l
}

func (l *Lock) role() entry.Role { return entry.LabelRole(l.Label) }

func (l *Lock) key() hold.Key {
	k := hold.Key{Name: l.Name, Recipe: l.role().Recipe()}
	if l.Client != nil {
		k.Client = l.Client.id
	}
	return k
}

// Same reports whether l and other queue for one thing through one client.
func (l *Lock) Same(other *Lock) bool { return l.key() == other.key() }

// Compare orders locks by path, then by store, alike in every process.
func (l *Lock) Compare(other *Lock) int {
	a, b := l.Client.store.Location(), other.Client.store.Location()
	if byPath := strings.Compare(a.Root()+l.Name, b.Root()+other.Name); byPath != 0 {
		return byPath
	}
	sorted := func(hosts []string) []string { return slices.Sorted(slices.Values(hosts)) }
	return cmp.Or(strings.Compare(a.Scheme, b.Scheme), slices.Compare(sorted(a.Hosts), sorted(b.Hosts)), strings.Compare(a.Path, b.Path))
}
