package main

import (
	"bytes"
	"errors"
	"slices"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/queue"
)

var errNoReply = errors.New("no reply")

// A store has one queue and its size. Its methods on world do what a driver must, and no more.
type store struct {
	entries  []*call
	tokens   int64
	override int
}

func (w *world) enqueue(c *call, data []byte) (driver.Entry, error) {
	if c.session.ended {
		return driver.Entry{}, driver.ErrExpired
	}
	w.tokens++
	c.stored = driver.Entry{ID: c.id, Token: w.tokens, Data: data}
	w.entries = append(w.entries, c)
	return c.stored, nil
}

func (w *world) listing(r driver.Range) (l queue.Listing) {
	for _, c := range w.entries {
		if c.stored.Token > r.After && (r.Limit == 0 || len(l.Entries) < r.Limit) {
			l.Entries = append(l.Entries, c.stored)
		}
	}
	l.Override = w.override
	return l
}

func (w *world) read(c *call) (driver.Entry, error) {
	if !slices.Contains(w.entries, c) {
		return driver.Entry{}, driver.ErrGone
	}
	return c.stored, nil
}

// mayBePromoted reports whether c's removal looks like its promotion to a follower.
func (w *world) mayBePromoted(c *call) bool {
	return w.cfg.Promoter && c.role.Kind == driver.Permit && !c.stored.Promoted
}

func (w *world) remove(c *call) error {
	i := slices.Index(w.entries, c)
	if i < 0 {
		return driver.ErrGone
	}
	if w.entries = slices.Delete(w.entries, i, i+1); w.mayBePromoted(c) {
		w.notify(c, queue.Doubt{ID: c.id})
	} else {
		w.notify(c, queue.Removed{IDs: []string{c.id}})
	}
	for _, s := range w.clients {
		s.checkApproach()
	}
	return nil
}

func (w *world) rewrite(c *call, a queue.Rewrite) queue.Rewritten {
	now, err := w.read(c)
	conflict := err == nil && !bytes.Equal(now.Data, a.Old.Data)
	if err == nil && !conflict {
		if c.stored.Data = a.Data; w.cfg.PageSize > 0 {
			w.notify(c, queue.Edited{ID: c.id})
		} else {
			w.notify(c, queue.Doubt{ID: c.id})
		}
	}
	return queue.Rewritten{Request: a, Conflict: conflict, Now: now, Err: err}
}

func (w *world) promote(c *call, override int) (driver.Entry, error) {
	if override != w.override {
		return driver.Entry{}, driver.ErrConflict
	}
	if i := slices.Index(w.entries, c); i >= 0 && !c.stored.Promoted {
		first := slices.IndexFunc(w.entries, w.mayBePromoted)
		w.entries = slices.Insert(slices.Delete(w.entries, i, i+1), first, c)
		w.tokens++
		c.stored.Promoted, c.stored.Token = true, w.tokens
		delete(c.session.follows, c)
		w.notify(c, queue.Doubt{ID: c.id})
	}
	return w.read(c)
}

func (w *world) resize(size int) {
	w.note("the size becomes %d", size)
	w.override = size
	for _, s := range w.clients {
		if s.watching[driver.Sizes] {
			s.push(func() { s.step(queue.Relist{}) })
		}
	}
}

func (w *world) notify(c *call, e queue.Event) {
	for _, s := range w.clients {
		if s.watching[driver.Queue] || s.follows[c] {
			delete(s.follows, c)
			s.push(func() { s.step(e) })
		}
	}
}
