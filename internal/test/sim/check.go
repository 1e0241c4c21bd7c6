package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
)

// The checks have a rule of their own, in terms of room: a lock has so much, and each
// holder takes some.

const plenty = 1000

func (w *world) room() int {
	if w.recipe == entry.Semaphore {
		return cmp.Or(w.override, 3)
	}
	return plenty
}

func (c *call) takes() int {
	switch c.role.Kind {
	case driver.Reader:
		return 1
	case driver.Permit:
		return c.role.Weight
	}
	return plenty
}

// clashes reports whether one of others keeps c out although there is room for both.
func (w *world) clashes(c *call, others []*call, counts func(*call) bool) bool {
	return slices.ContainsFunc(others, func(o *call) bool {
		return o != c && counts(o) && (w.recipe == entry.Shard && o.class != c.class || w.recipe == entry.Claim && o.class == c.class)
	})
}

func (w *world) fail(format string, args ...any) {
	w.failure = cmp.Or(w.failure, fmt.Sprintf(format, args...))
}

// markAdmitted notes who fits beside all who came earlier and still want the lock.
func (w *world) markAdmitted() {
	taken := 0
	for i, c := range w.entries {
		if !c.left {
			taken += c.takes()
			c.admitted = c.admitted || taken <= w.room() && !w.clashes(c, w.entries[:i], func(o *call) bool { return !o.left })
		}
	}
}

// checkEviction excuses what no client could avoid: a waiter whose entry is deleted
// may be granted by a release in its own session before the news arrives.
func (w *world) checkEviction(c *call) {
	taken, ahead := c.takes(), w.entries[:slices.Index(w.entries, c)]
	counts := func(o *call) bool { return o.session != c.session && !o.left }
	for _, o := range ahead {
		if counts(o) {
			taken += o.takes()
		}
	}
	c.evicted, c.admitted = true, c.admitted || taken <= w.room() && !w.clashes(c, ahead, counts)
}

func (w *world) checkRefusal(c *call) {
	if answer, ok := errors.AsType[entry.AnswerError](c.ticket.Err()); ok && !slices.Contains(c.answers, string(answer.Payload)) {
		w.fail("answers: %s got %q, which nobody left for it", c, answer.Payload)
	}
}

func (w *world) checkGrant(c *call) {
	switch token := c.ticket.Entry().Token; {
	case !c.admitted:
		w.fail("order: %s was granted out of turn", c)
	case !c.stored.Promoted && slices.ContainsFunc(w.calls, func(other *call) bool {
		return other.session == c.session && other.holding && other.ticket.Err() != nil
	}):
		w.fail("loss: %s was granted before a lost holder of its session was told", c)
	case c.evicted || !c.role.Exclusive():
	case token <= w.lastToken:
		w.fail("tokens: %s got %d after %d", c, token, w.lastToken)
	default:
		w.lastToken = token
	}
}

func (w *world) checkStep() {
	w.markAdmitted()
	taken, room := 0, plenty
	if w.recipe == entry.Semaphore { // holders keep their permits when the size shrinks
		room = largestSize
	}
	holds := func(c *call) bool { return c.holding && !c.evicted }
	for _, c := range w.calls {
		if holds(c) {
			if taken += c.takes(); taken > room || w.clashes(c, w.calls, holds) {
				w.fail("exclusion: %s holds beside others that leave it no room", c)
			}
		}
	}
}

func (w *world) checkEnd() {
	switch {
	case w.busy > 0:
		w.fail("progress: %d callers are still waiting, behind %v", w.busy, w.entries)
	case len(w.entries) > 0:
		w.fail("clean-up: the store still has %v", w.entries)
	case slices.ContainsFunc(w.calls, func(c *call) bool { return c.session.queue != nil }):
		w.fail("clean-up: a session still has its queue")
	}
}
