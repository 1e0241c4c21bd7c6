// Package leader elects one leader among candidates across machines.
//
// Candidates lead in the order in which they stood. Each carries a value of type
// T, such as its address, which anyone can read.
//
// # On failure
//
// Leadership is a [coord.Hold]. A leader that is cut off has its context ended
// with [coord.ErrLost] before the next can be elected, and [Election.Run] then
// stands again. A paused leader is stopped only by its token. Observers ride out
// outages, and may name a dead leader until its session expires.
//
// On ZooKeeper an election is shared with Curator's LeaderLatch or, with
// [Selector], its LeaderSelector. On etcd it is shared with concurrency.Election.
// On Kubernetes, [Lease] shares it with client-go's leaderelection.
package leader

import (
	"context"
	"errors"
	"iter"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/codec"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/hold"
)

// ErrNoLeader says that an election has no candidates.
var ErrNoLeader = errors.New("no leader")

// An Option configures an [Election].
type Option struct{ apply func(*options) }

type options struct {
	kind  driver.Kind
	codec codec.Choice
	lease *string
}

// Selector makes candidates on ZooKeeper contend with Curator's LeaderSelector
// instead of its LeaderLatch. On other stores it changes nothing.
func Selector() Option { return Option{func(o *options) { o.kind = driver.Selector }} }

// Lease makes a leader on Kubernetes hold the Lease of that name, in the client's namespace,
// so that it contends with client-go's leaderelection and controller-runtime's managers.
// While their candidates take part, order and being told first are only as good as theirs.
// One of theirs is observed with its holderIdentity as its stored value, and the token 0.
//
// On a mem:// store it changes nothing. On any other, calls fail with [coord.ErrInvalid].
func Lease(name string) Option { return Option{func(o *options) { o.lease = &name }} }

// WithCodec stores candidates' values with c, whose type must be the election's.
func WithCodec[T any](c coord.Codec[T]) Option {
	return Option{func(o *options) { o.codec = codec.Choose[T](c) }}
}

// An Election is one post and its candidates. It is safe for concurrent use.
type Election[T any] struct {
	lock  engine.Lock
	codec codec.Codec[T]
}

// A Term is one leader's time in office, or a time without one.
type Term[T any] struct {
	Leader T
	Token  int64 // the leader's fencing token
	Vacant bool  // there is no leader, and the other fields are zero
}

// New returns the election called name.
func New[T any](c *coord.Client, name string, opts ...Option) *Election[T] {
	o := options{kind: driver.Candidate}
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&o)
		}
	}
	enc, target := codec.For[T](engine.NewTarget((*engine.Client)(c), name), o.codec)
	lock := engine.NewLock(target, driver.Label{Kind: o.kind})
	if o.lease != nil {
		lock = lock.WithLease(*o.lease)
	}
	return &Election[T]{lock, enc}
}

// Campaign stands as self and waits until elected or until ctx ends, which bounds
// the wait only. Releasing the hold resigns.
func (e *Election[T]) Campaign(ctx context.Context, self T) (*coord.Hold, error) {
	lock := e.lock
	if lock.Check() == nil {
		lock.Payload, lock.Err = e.codec.Encode(self)
	}
	h, err := lock.Acquire(ctx, hold.Wait)
	return (*coord.Hold)(h), err
}

// Run stands as self and calls lead each time it is elected, never twice at once.
// The context of lead ends with ctx or when leadership is lost. After a loss, Run
// waits for lead to return and stands again. When lead returns otherwise, Run
// resigns and returns its result. If ctx ends while it waits, it returns ctx.Err().
// [coord.Client.Shutdown] ends the context of lead, and a wait, with [coord.ErrClosed].
func (e *Election[T]) Run(ctx context.Context, self T, lead func(context.Context) error) error {
	return e.lock.Serve(ctx, func(ctx context.Context) (*hold.Hold, error) {
		h, err := e.Campaign(ctx, self)
		return (*hold.Hold)(h), err
	}, lead)
}

// Leader returns the present leader's value, or [ErrNoLeader].
func (e *Election[T]) Leader(ctx context.Context) (T, error) {
	for {
		entries, err := e.lock.Contenders(ctx)
		var term Term[T]
		if err == nil {
			term, err = e.term(ctx, e.front(entries), new(int64))
		}
		if term.Vacant {
			err = ErrNoLeader
		}
		if !errors.Is(err, errResigned) {
			return term.Leader, errs.Wrap("leader of", e.lock.Name, err)
		}
	}
}

// Candidates returns the leader's value, and then the others' in the order in
// which they would lead.
func (e *Election[T]) Candidates(ctx context.Context) ([]T, error) {
	entries, err := e.lock.Contenders(ctx)
	if err == nil {
		entries, err = e.describe(ctx, entries)
	}
	values := make([]T, len(entries))
	for i := 0; i < len(entries) && err == nil; i++ {
		values[i], err = e.codec.Decode(entries[i].Payload)
	}
	if err != nil {
		return nil, errs.Wrap("candidates of", e.lock.Name, err)
	}
	return values, nil
}

// Observe yields the present term, and then later ones. It may skip terms but
// never goes back, and it rides out outages. A leader whose value does not decode
// is yielded as an error. When ctx ends or the client closes, the last pair says so.
func (e *Election[T]) Observe(ctx context.Context) iter.Seq2[Term[T], error] {
	return func(yield func(Term[T], error) bool) {
		var last *[]engine.Entry // the leader that was last yielded, if any
		var newest int64
		for entries, err := range e.lock.WatchContenders(ctx) {
			var term Term[T]
			if err == nil {
				entries = e.front(entries)
				if last != nil && engine.Unchanged(*last, entries) {
					continue
				}
				if term, err = e.term(ctx, entries, &newest); errors.Is(err, errResigned) {
					continue // that change is about to be reported
				}
				last = &entries
			}
			healable := err == nil || errors.Is(err, coord.ErrMismatch)
			if !yield(term, errs.Wrap("observe", e.lock.Name, err)) || !healable {
				return
			}
		}
	}
}

var errResigned = errors.New("the leader left while it was being read")

// front returns the leader's entry, or none. The first candidate may still be waiting for a Lease.
func (e *Election[T]) front(entries []engine.Entry) []engine.Entry {
	if len(entries) == 0 || e.lock.Lease != "" && !entries[0].Holding {
		return nil
	}
	return entries[:1]
}

// term reads the leader, and keeps the token of the newest one seen in newest.
func (e *Election[T]) term(ctx context.Context, entries []engine.Entry, newest *int64) (Term[T], error) {
	if len(entries) == 0 {
		return Term[T]{Vacant: true}, nil
	}
	first, err := e.describe(ctx, entries[:1])
	if err != nil {
		return Term[T]{}, err
	}
	if len(first) == 0 {
		return Term[T]{}, errResigned
	}
	if first[0].Token == engine.NoToken {
		value, err := e.codec.Decode(first[0].Payload)
		return Term[T]{Leader: value}, err
	}
	// A failover can bring back an earlier leader's entry, whose owner does not lead again.
	// On other stores a lower token means that the store was wiped or restored, and its owner leads.
	if first[0].MayBeStale && first[0].Token < *newest {
		return Term[T]{Vacant: true}, nil
	}
	*newest = first[0].Token
	value, err := e.codec.Decode(first[0].Payload)
	return Term[T]{Leader: value, Token: first[0].Token}, err
}

func (e *Election[T]) describe(ctx context.Context, entries []engine.Entry) ([]engine.Entry, error) {
	entries, err := engine.Agreeing(entries, e.lock.Label)
	if err != nil {
		return nil, err
	}
	return e.lock.Describe(ctx, entries)
}
