package engine

import (
	"context"
	"errors"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/hold"
	"github.com/interlock/interlock/internal/engine/session"
	"github.com/interlock/interlock/internal/engine/telemetry"
)

// mismatchRetries is how often an acquire looks again before it reports ErrMismatch.
const mismatchRetries = 2

// An attempt is one call of Acquire.
type attempt struct {
	hold.Attempt
	lock     *Lock
	sessions *session.Manager
	vote     *Vote     // that it is part of, or nil
	question *Question // that it asks, or nil
	waited   bool      // for someone else
	start    time.Time // of the wait for a ticket
}

func (l *Lock) attempt(ctx context.Context, mode hold.Mode, wait *telemetry.Span) (a *attempt, err error) {
	a = &attempt{lock: l, sessions: l.Client.sessions, Attempt: hold.Attempt{
		Lock: hold.Lock{Key: l.key(), Kind: l.Label.Kind, NonReentrant: l.NonReentrant, Guarded: l.Guarded},
		Mode: mode, Identity: l.Client.cfg.Identity, Wait: wait, IgnoreDeadlocks: l.Client.cfg.IgnoreDeadlocks,
	}}
	a.Enclosing, err = hold.Enclosing(ctx)
	return a, err
}

// A grant is a granted ticket as a [hold.Grant].
type grant struct{ *session.Ticket }

func (g grant) Listen(l hold.Listener) bool { return g.Ticket.Listen(l) }

// Acquire waits for l until ctx ends, or in Try mode does not wait for anyone.
func (l *Lock) Acquire(ctx context.Context, mode hold.Mode) (*hold.Hold, error) {
	return l.acquireFor(ctx, mode, nil)
}

func (l *Lock) acquireFor(ctx context.Context, mode hold.Mode, vote *Vote) (h *hold.Hold, err error) {
	if err := l.Check(); err != nil {
		return nil, errs.Wrap("acquire", l.Name, err)
	}
	a, err := l.attempt(ctx, mode, l.probe.Start(ctx))
	if vote != nil {
		a.vote, a.Seeker = vote, vote.group
	}
	if err == nil {
		h, err = a.acquire(ctx)
	}
	a.Wait.End(err)
	return h, errs.Wrap("acquire", l.Name, err)
}

func (a *attempt) acquire(ctx context.Context) (*hold.Hold, error) {
	if h, err := a.Reenter(ctx); h != nil || err != nil {
		return h, err
	}
	if a.lock.Cohort > 1 && a.Mode == hold.Wait && a.holdRefs(1) == nil {
		return a.joinCohort(ctx)
	}
	t, err := a.obtain(ctx)
	if err != nil {
		return nil, err
	}
	return a.Hold(ctx, grant{t}), nil
}

// Post adds a Party entry, which waits for nobody, and returns its hold. The
// hold is not reported, and its entry names the span of ctx.
func (t Target) Post(ctx context.Context, label driver.Label, payload []byte) (*hold.Hold, error) {
	a, err := (&Lock{Target: t, Label: label, Payload: payload}).attempt(ctx, hold.Wait, telemetry.Unreported(ctx))
	if err != nil {
		return nil, err
	}
	ticket, err := a.obtain(ctx)
	if err != nil {
		return nil, err
	}
	return a.Hold(context.Background(), grant{ticket}), nil
}

// pingName is shared by all clients, as readers never wait for each other.
const pingName = "/.interlock-ping"

// Ping takes and releases a lock that is always free.
func (c *Client) Ping(ctx context.Context) error {
	lock := &Lock{Target: NewTarget(c, pingName), Label: driver.Label{Kind: driver.Reader}}
	if lock.Err != nil {
		return lock.Err
	}
	a, _ := lock.attempt(context.Background(), hold.Try, telemetry.Unreported(context.Background())) // no hold encloses it
	t, err := a.obtain(ctx)
	if err == nil {
		hold.Await(t.Release(), hold.TidyTime)
	}
	return err
}

// admission lets a caller who works under a hold go on during a Shutdown, so that it can finish.
func (a *attempt) admission() session.Admission { return session.Admission(a.Enclosing.InUse()) }

// obtain returns a granted ticket. It queues again whenever it loses its place.
func (a *attempt) obtain(ctx context.Context) (*session.Ticket, error) {
	if a.Mode == hold.Try {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, a.sessions.TTL()/3, errs.ErrNoAnswer)
		defer cancel()
	}
	a.start = time.Now()
	var retry *session.Retry
	for mismatches := 0; ; {
		s, err := a.sessions.Session(ctx, a.admission())
		if err != nil {
			return nil, err
		}
		sent := time.Now()
		t, err := a.queue(ctx, s)
		if errors.Is(err, errs.ErrMismatch) && mismatches < mismatchRetries {
			// The head of the queue may have been refused itself, and be on its way out.
			if mismatches++; session.Sleep(ctx, max(time.Since(sent), 5*time.Millisecond)) {
				continue
			}
		}
		switch {
		case !errors.Is(err, errs.ErrLost):
			return t, err
		case ctx.Err() != nil: // the call fails for want of time, as it would otherwise have queued again
			return nil, a.sessions.Unanswered(ctx, a.start)
		}
		a.Wait.Requeued(err)
		if retry == nil {
			retry = a.sessions.NewRetry()
		} else if errors.Is(err, errs.ErrNotPlaced) {
			retry.Pause(ctx)
		}
		if ctx.Err() != nil {
			return nil, a.sessions.Unanswered(ctx, a.start)
		}
	}
}

// queue enqueues a ticket and waits until it is granted. Otherwise it has left.
func (a *attempt) queue(ctx context.Context, s *session.Session) (*session.Ticket, error) {
	l := a.lock
	meta := entry.Meta{Identity: a.Identity, Since: time.Now().UnixMicro(), Trace: a.Wait.Traceparent(), Client: l.Client.id}
	holds := a.holdRefs(firstRefs)
	if a.vote != nil && holds != nil {
		meta.Vote = a.vote.stored
	}
	draft := entry.NewDraft(l.Label, meta.Holding(holds), l.Payload)
	t, err := a.question.enqueue(s, session.Claim{Name: l.Name, Draft: draft, Try: a.Mode == hold.Try, Admit: a.admission(), Reconnected: a.Wait.Reconnected})
	if err != nil {
		return nil, err
	}
	if holds != nil {
		defer a.detectDeadlock(s, t, draft.Meta)()
	}
	if err = t.Await(ctx, func() { a.waited = true; a.linkToBlockers(s, t) }); err == nil && l.Lease != "" {
		err = t.Occupy(ctx, l.Lease)
	}
	if err != nil {
		return nil, a.giveUp(ctx, s, t, err)
	}
	return t, nil
}

// giveUp withdraws t, and adds what is known to err.
func (a *attempt) giveUp(ctx context.Context, s *session.Session, t *session.Ticket, err error) error {
	w, ended := t.Withdraw(), ctx.Err() != nil
	switch {
	case ended && w.Heard && w.Grace != nil:
		err = errs.Also(errs.Ended(ctx), errs.Also(w.Grace, errs.Unavailable(w.Fault)))
	case ended && w.Heard:
		err = errs.EndedBy(ctx, w.Fault)
	case ended:
		err = a.sessions.Unanswered(ctx, a.start)
	case errors.Is(err, errs.ErrLost):
		return err
	}
	patience := hold.TidyTime
	if errors.Is(err, errs.ErrUnavailable) && w.Grace == nil {
		patience = 0
	}
	deadline := time.Now().Add(patience)
	if w.Blocker != nil && (ended && w.Heard || err == errs.ErrLocked) { //nolint:errorlint // not yet explained
		if busy := busy(s, a.lock.queue(), *w.Blocker, patience); ended {
			err = errs.Also(err, busy)
		} else {
			err = busy
		}
	}
	hold.Await(w.Done, time.Until(deadline))
	return err
}
