package engine

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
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
	lock       *Lock
	granted    atomic.Bool
	glimpses   *sharedRead[Glimpse]
	answeredBy string // the ID of that holder, once Ask has returned an answer

	mu     sync.Mutex      // held while a ticket is made, so that none is stored unknown
	ticket *session.Ticket // the latest, or nil
}

// A Glimpse is what the store showed of a Question at one time.
type Glimpse struct {
	unasked bool     // its entry was yet to be stored
	present []string // the IDs in the queue, unless it had its answer already
}

// Question returns a wait for l, which must be good and of a recipe that Answers.
func (l *Lock) Question() *Question {
	q := &Question{lock: l}
	q.glimpses = newSharedRead(l.Client.sessions, q.glimpse)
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
		if answer, err = q.read(ctx, q.latest()); errors.Is(err, driver.ErrGone) {
			err = nil // the hold is about to be lost
		} else if len(answer) > 0 || err != nil {
			_, h = h.ReleaseWithin(hold.TidyTime), nil
		}
	}
	if by, rest, found := bytes.Cut(answer, []byte(" ")); found {
		q.answeredBy, answer = string(by), rest
	}
	q.granted.Store(h != nil)
	a.Wait.End(err)
	return answer, h, err
}

// enqueue makes q's ticket. q may be nil.
func (q *Question) enqueue(s *session.Session, c session.Claim) (*session.Ticket, error) {
	if q == nil {
		return s.Enqueue(c)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	t, err := s.Enqueue(c)
	if err == nil {
		q.ticket = t
	}
	return t, err
}

func (q *Question) latest() *session.Ticket {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.ticket
}

// Glimpse looks at q during the call, for a caller who means to share its outcome.
func (q *Question) Glimpse(ctx context.Context) (Glimpse, error) {
	if q.latest() == nil || q.granted.Load() {
		return Glimpse{unasked: true}, nil
	}
	return q.glimpses.do(ctx)
}

// SettledAfter reports whether q, for which Ask has returned, got a hold, or else an answer that was
// given after g. An answer that only arrived after g does not count: its holder may have left before.
func (q *Question) SettledAfter(g Glimpse) bool {
	return q.granted.Load() || g.unasked || slices.Contains(g.present, q.answeredBy)
}

func (q *Question) glimpse(ctx context.Context) (g Glimpse, _ time.Duration, err error) {
	t := q.latest()
	entries, err := q.lock.Entries(ctx, q.lock.Label.Kind)
	if err != nil {
		return g, 0, err
	}
	for _, e := range entries {
		g.present = append(g.present, e.ID)
	}
	if own, _ := t.Entry(); !slices.Contains(g.present, own.ID) {
		return Glimpse{unasked: !t.Left()}, 0, nil
	}
	answer, err := q.read(ctx, t)
	if len(answer) > 0 || errors.Is(err, driver.ErrGone) {
		return Glimpse{}, 0, nil
	}
	return g, 0, err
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
	answer = slices.Concat([]byte(h.ID()+" "), answer)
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
