package engine

import (
	"cmp"
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/interlock/interlock/internal/driver"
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
	// Dispensable says that the caller can do without this lock, so that waiting
	// for it is never a deadlock.
	Dispensable bool

	probe *Probe
}

// NewLock returns the lock that queues on t with entries of the given label.
func NewLock(t Target, label driver.Label) Lock {
	l := Lock{Target: t, Label: label}
	l.probe = t.Probe(l.role().recipe())
	return l
}

func (l *Lock) role() role { return labelRole(l.Label) }

// Same reports whether l and other queue for one thing through one client.
func (l *Lock) Same(other *Lock) bool {
	return l.Client == other.Client && l.Name == other.Name && l.role().recipe() == other.role().recipe()
}

// Compare orders locks by path, then by store, alike in every process.
func (l *Lock) Compare(other *Lock) int {
	a, b := l.Client.store.Location(), other.Client.store.Location()
	return cmp.Or(strings.Compare(a.Path+l.Name, b.Path+other.Name), strings.Compare(a.String(), b.String()))
}

// newTicket returns a ticket for l whose owner holds holds and waits in span.
func (l *Lock) newTicket(span trace.Span, holds []holdRef) *ticket {
	t := &ticket{role: l.role(), span: span, meta: meta{
		Format: metaFormat, Identity: l.Client.cfg.Identity, Since: time.Now().UnixMicro(),
		Trace: traceparent(span), Holds: holds,
	}}
	label := l.Label
	switch t.role.recipe() {
	case RecipeLeader: // other libraries read a candidate's data as it is
		label.Note, t.claim.Data = t.meta.note(), append([]byte{}, l.Payload...)
	case RecipeDouble:
		t.claim.Data = append(append(t.meta.encode(), '\n'), l.Payload...)
	default:
		t.claim.Data = t.meta.encode()
	}
	t.claim.ID = label.NewID()
	return t
}

// A Locker is a coord.Locker, whose type this package cannot name.
type Locker any

// A Shape is what a Locker is made of. The Lockers of this module embed one,
// under an unexported name, and so show it without exporting a method.
type Shape struct {
	locks []*Lock
	limit *time.Duration
}

// NewShape returns the shape of a Locker that acquires all of locks.
func NewShape(locks ...*Lock) Shape { return Shape{locks: locks} }

func (s Shape) shape() Shape { return s }

// ShapeOf returns the locks that l acquires, or none if it is opaque, and its
// limit on the wait, if it has one.
func ShapeOf(l Locker) (locks []*Lock, limit *time.Duration) {
	shaped, ok := l.(interface{ shape() Shape })
	if !ok {
		return nil, nil
	}
	return shaped.shape().locks, shaped.shape().limit
}

// Limited returns the shape of locks under the least of limits, which may be nil.
func Limited(locks []*Lock, limits ...*time.Duration) Shape {
	s := Shape{locks: locks}
	for _, limit := range limits {
		if s.limit == nil || limit != nil && *limit < *s.limit {
			s.limit = limit
		}
	}
	return s
}

// Within returns acquire with a limit on its wait. Zero or less means not to wait.
func Within(limit time.Duration, acquire AcquireFunc) AcquireFunc {
	return func(ctx context.Context, mode Mode) (*Hold, error) {
		if limit <= 0 {
			return acquire(ctx, Try)
		}
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return acquire(ctx, mode)
	}
}

// An AcquireFunc takes some lock.
type AcquireFunc func(context.Context, Mode) (*Hold, error)

// Adapt makes an AcquireFunc of a Locker's two methods, whose holds are of type H.
func Adapt[H any](lock, try func(context.Context) (H, error), inner func(H) *Hold) AcquireFunc {
	return func(ctx context.Context, mode Mode) (*Hold, error) {
		acquire := lock
		if mode == Try {
			acquire = try
		}
		h, err := acquire(ctx)
		return inner(h), err
	}
}
