package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/mutex"
	"github.com/interlock/interlock/rwmutex"
	"github.com/interlock/interlock/semaphore"
)

const (
	// maxClashes bounds the attempts that meet an entry of the other recipe.
	maxClashes = 30
	// maxTurns is how often a shared claim waits through a mutex's queue. The last
	// time it keeps the mutex, so that a stream of exclusive runs cannot starve it.
	maxTurns = 3
	// drainTime lets other shared claims through that queue before it is joined again.
	drainTime = time.Second
)

// Values of coord.Entry.Recipe.
const (
	recipeMutex   = "mutex"
	recipeRWMutex = "rwmutex"
)

// A claim is what run asks for.
//
// flock's exclusive and shared locks meet on one name, but here a name is either
// a mutex, which other libraries respect, or a read-write lock. So a claim
// follows whichever is in use. Safety does not rest on that choice: the later
// of two entries that disagree is refused with ErrMismatch, and tries again.
type claim struct {
	client  *coord.Client
	name    string
	shared  bool
	permits int
}

func (c claim) wait(ctx context.Context) (grant, error) { return plain(c.take(ctx, coord.Locker.Lock)) }
func (c claim) try(ctx context.Context) (grant, error) {
	return plain(c.take(ctx, coord.Locker.TryLock))
}

func plain(h *coord.Hold, err error) (grant, error) {
	return grant{h, func(bool) error { return h.Release() }}, err
}

func (c claim) take(ctx context.Context, lock func(coord.Locker, context.Context) (*coord.Hold, error)) (*coord.Hold, error) {
	if c.permits > 0 {
		return lock(semaphore.New(c.client, c.name, c.permits).Permits(1), ctx)
	}
	retry := newBackoff()
	for clashes, turns := 0, 0; clashes < maxClashes; {
		inUse, err := c.recipeInUse(ctx)
		if err != nil {
			return nil, err
		}
		hold, err := lock(c.locker(inUse), ctx)
		switch {
		case errors.Is(err, coord.ErrMismatch) && (inUse == "" || inUse == recipeMutex || inUse == recipeRWMutex):
			clashes++
			pause(ctx, retry.NextBackOff())
		case err == nil && c.shared && inUse == recipeMutex && turns+1 < maxTurns:
			turns++
			_ = hold.Release() // it guarded nothing
			c.awaitDrain(ctx)
		default:
			return hold, err
		}
	}
	return nil, fmt.Errorf("%s is %w, by a mutex and a read-write lock in turn", c.name, coord.ErrLocked)
}

// recipeInUse returns the recipe of the name's first entry, or "". Looking first
// spares the library's users from meeting an entry of the wrong one.
func (c claim) recipeInUse(ctx context.Context) (string, error) {
	entries, err := c.client.Inspect(ctx, c.name)
	if len(entries) == 0 {
		return "", err
	}
	return entries[0].Recipe, nil
}

func (c claim) locker(inUse string) coord.Locker {
	switch {
	case c.shared && inUse != recipeMutex:
		return rwmutex.New(c.client, c.name).Reader()
	case inUse == recipeRWMutex:
		return rwmutex.New(c.client, c.name)
	}
	return mutex.New(c.client, c.name)
}

// awaitDrain waits a little for the name to stop being a mutex.
func (c claim) awaitDrain(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, drainTime)
	defer cancel()
	for retry := newBackoff(); ; pause(ctx, retry.NextBackOff()) {
		if inUse, _ := c.recipeInUse(ctx); inUse != recipeMutex {
			return
		}
	}
}

func newBackoff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval: 5 * time.Millisecond, MaxInterval: 200 * time.Millisecond, Multiplier: 2, RandomizationFactor: 0.5,
	}
}

// pause waits for d and reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
