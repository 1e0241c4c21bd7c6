package engine

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/hold"
	"github.com/interlock/interlock/internal/engine/session"
)

// A Question is one wait for a lock, which a holder may end by an answer in place of a
// grant. The answer is left in the waiter's entry, and so goes with that.
type Question struct {
	lock    *Lock
	ticket  atomic.Pointer[session.Ticket] // the latest, or nil
	granted atomic.Bool
	checks  *sharedRead[bool]
}

// Question returns a wait for l, which must be good and of a recipe that Answers.
func (l *Lock) Question() *Question {
	q := &Question{lock: l}
	q.checks = newSharedRead(l.Client.sessions, q.check)
	return q
}

// Ask waits for an answer or a hold, until ctx ends. It may be called once.
func (q *Question) Ask(ctx context.Context) (answer []byte, h *hold.Hold, err error) {
	l := q.lock
	a, err := l.attempt(ctx, hold.Wait, l.probe.Start(ctx))
	if a.question = q; err == nil {
		h, err = a.acquire(ctx)
	}
	if answered, ok := errors.AsType[entry.AnswerError](err); ok {
		answer, err = answered.Payload, nil
	} else if err == nil && a.waited { // news of an answer may come after that of the release
		if answer, err = q.read(ctx, q.ticket.Load()); errors.Is(err, driver.ErrGone) {
			err = nil // the hold is about to be lost
		} else if len(answer) > 0 || err != nil {
			_, h = h.ReleaseWithin(hold.TidyTime), nil
		}
	}
	q.granted.Store(h != nil)
	a.Wait.End(err)
	return answer, h, err
}

// Open reports whether q had no answer at some time during the call. A caller for whom
// it had none may share the answer, which is then not older than its call.
func (q *Question) Open(ctx context.Context) (bool, error) {
	if q.ticket.Load() == nil || q.granted.Load() {
		return true, nil
	}
	return q.checks.do(ctx)
}

func (q *Question) check(ctx context.Context) (open bool, _ time.Duration, err error) {
	t := q.ticket.Load()
	answer, err := q.read(ctx, t)
	if errors.Is(err, driver.ErrGone) { // unless it has left, it is yet to be stored
		return !t.Left() || q.granted.Load(), 0, nil
	}
	return len(answer) == 0, 0, err
}

func (q *Question) read(ctx context.Context, t *session.Ticket) (answer []byte, err error) {
	own, _ := t.Entry()
	err = q.lock.Client.sessions.Do(ctx, func(ctx context.Context, store driver.Session) error {
		stored, err := store.Read(ctx, q.lock.queue(), own)
		answer = entry.PayloadOf(stored)
		return err
	})
	return answer, err
}

// Answer leaves answer, which is not empty, for each Question that waits behind h. It
// returns ErrLost, and answers none, unless the store shows that h still holds.
func (l *Lock) Answer(ctx context.Context, h *hold.Hold, answer []byte) error {
	entries, err := l.Entries(ctx, l.Label.Kind)
	own := slices.IndexFunc(entries, func(e Entry) bool { return e.ID == h.ID() })
	switch {
	case h.Err() != nil:
		return h.Err()
	case err != nil:
		return err
	case own < 0:
		return errs.ErrEntryRemoved
	}
	waiters := slices.DeleteFunc(entries[own+1:], func(e Entry) bool { return e.Label != l.Label })
	_, err = l.each(ctx, waiters, func(ctx context.Context, store driver.Session, e *Entry) error {
		return edit(ctx, store, *e, func(data []byte) []byte { return entry.WithPayload(data, answer) })
	})
	return err
}

// Stake returns the same text for callers whose contexts hold the same, as far as a
// deadlock goes. Only they can share a wait, since its entry lists what is held.
func Stake(ctx context.Context) string {
	holds, _ := hold.Enclosing(ctx)
	var stake strings.Builder
	for h := range holds.Live() {
		if detectable(h.Key().Recipe) {
			stake.WriteString(h.ID())
		}
	}
	return stake.String()
}
