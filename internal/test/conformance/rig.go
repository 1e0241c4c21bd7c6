package conformance

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
)

var errNoReply = errors.New("no reply")

// A rig stands between a client and the store's own driver, for faults that hit
// one chosen request, which a proxy cannot pick out.
type rig struct {
	renew, watch, list, enqueue, rewrite, remove, swap hook // watch covers Follow too
	// connect is given the events of each session, before the driver is.
	connect func(driver.Events)
	// ownLapses hides the store's lapses, and the URL's acceptance of them, from the engine.
	ownLapses bool
}

// A hook decides whether and when a request is sent, and what its answer is.
type hook func(send request) error

type request func(context.Context) error

func (h hook) run(ctx context.Context, send request) error {
	if h == nil {
		return send(ctx)
	}
	return h(send)
}

// A caught request waits for the check to answer it. It may be sent before, after or never.
type caught struct {
	send   func() error
	answer chan<- error
}

// pass sends the request and gives it the store's answer.
func (c caught) pass() { c.answer <- c.send() }

// trap returns a hook that catches the requests with the given numbers, from 1.
func (e *env) trap(numbers ...int64) (hook, <-chan caught) {
	var count atomic.Int64
	catches := make(chan caught, len(numbers))
	return func(send request) error {
		if !slices.Contains(numbers, count.Add(1)) {
			return send(e.ctx)
		}
		answer := make(chan error, 1)
		catches <- caught{func() error { return send(e.ctx) }, answer}
		select {
		case err := <-answer:
			return err
		case <-e.ctx.Done():
			return e.ctx.Err()
		}
	}, catches
}

// while returns a hook that is h while on is set.
func (e *env) while(on *atomic.Bool, h hook) hook {
	return func(send request) error {
		if on.Load() {
			return h(send)
		}
		return send(e.ctx)
	}
}

// failing returns a hook that answers err, and sends nothing, while on is set.
func (e *env) failing(on *atomic.Bool, err error) hook {
	return e.while(on, func(request) error { return err })
}

// rigged opens a client whose requests go through r.
func (e *env) rigged(r rig, opts ...coord.Option) *coord.Client {
	e.Helper()
	c := got(patiently(e.ctx, func() (*coord.Client, error) {
		store := riggedStore{got(driver.Open(e.url())).must(e), r}
		c, err := engine.Open(e.ctx, store, append(opts, coord.WithSessionTTL(e.ttl))...)
		return (*coord.Client)(c), err
	})).must(e)
	e.Cleanup(func() { e.close(c) })
	return c
}

type riggedStore struct {
	driver.Store
	rig rig
}

func (st riggedStore) Location() driver.Location {
	loc := st.Store.Location()
	loc.Accept.TwoHolders = loc.Accept.TwoHolders && !st.rig.ownLapses
	return loc
}

type withoutLapses struct{ driver.Events }

func (withoutLapses) Lapsed(driver.Lapse) {}

func (st riggedStore) Connect(ctx context.Context, cfg driver.SessionConfig) (driver.Session, error) {
	if st.rig.connect != nil {
		st.rig.connect(cfg.Events)
	}
	if st.rig.ownLapses {
		cfg.Events = withoutLapses{cfg.Events}
	}
	inner, err := st.Store.Connect(ctx, cfg)
	if err != nil {
		return nil, err
	}
	s := riggedSession{inner, st.rig}
	if follower, ok := inner.(driver.Follower); ok {
		return riggedFollower{s, follower}, nil
	}
	return s, nil
}

type riggedSession struct {
	driver.Session
	rig rig
}

// Unwrap keeps the capabilities that the rig has no hook for.
func (s riggedSession) Unwrap() driver.Session { return s.Session }

func (s riggedSession) Renew(ctx context.Context) (since time.Time, err error) {
	err = s.rig.renew.run(ctx, func(ctx context.Context) (err error) {
		since, err = s.Session.Renew(ctx)
		return err
	})
	return since, err
}

func (s riggedSession) Rewrite(ctx context.Context, t driver.Topic, e driver.Entry, data []byte) error {
	return s.rig.rewrite.run(ctx, func(ctx context.Context) error { return s.Session.Rewrite(ctx, t, e, data) })
}

func (s riggedSession) Watch(ctx context.Context, t driver.Topic) error {
	return s.rig.watch.run(ctx, func(ctx context.Context) error { return s.Session.Watch(ctx, t) })
}

func (s riggedSession) Enqueue(ctx context.Context, t driver.Topic, c driver.Claim) (own driver.Entry, listing []driver.Entry, err error) {
	err = s.rig.enqueue.run(ctx, func(ctx context.Context) (err error) {
		own, listing, err = s.Session.Enqueue(ctx, t, c)
		return err
	})
	return own, listing, err
}

func (s riggedSession) List(ctx context.Context, t driver.Topic, kind driver.Kind) (entries []driver.Entry, err error) {
	err = s.rig.list.run(ctx, func(ctx context.Context) (err error) {
		entries, err = s.Session.List(ctx, t, kind)
		return err
	})
	return entries, err
}

func (s riggedSession) Remove(ctx context.Context, t driver.Topic, e driver.Entry) error {
	return s.rig.remove.run(ctx, func(ctx context.Context) error { return s.Session.Remove(ctx, t, e) })
}

func (s riggedSession) Swap(ctx context.Context, t driver.Topic, swap driver.Swap) error {
	return s.rig.swap.run(ctx, func(ctx context.Context) error { return s.Session.Swap(ctx, t, swap) })
}

type riggedFollower struct {
	riggedSession
	driver.Follower
}

func (s riggedFollower) Follow(ctx context.Context, t driver.Topic, e driver.Entry) (read driver.Entry, err error) {
	err = s.rig.watch.run(ctx, func(ctx context.Context) (err error) {
		read, err = s.Follower.Follow(ctx, t, e)
		return err
	})
	return read, err
}
