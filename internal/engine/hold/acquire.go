package hold

import (
	"context"
	"fmt"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/telemetry"
)

// Mode says whether an acquire may wait.
type Mode bool

// The modes.
const (
	Wait Mode = false
	Try  Mode = true
)

// TidyTime is how long a failed acquire waits for its entry to go. Nearly
// always the caller then sees none, and otherwise it goes in the background.
const TidyTime = 100 * time.Millisecond

// Await waits up to patience for done, unless that is nil.
func Await(done <-chan struct{}, patience time.Duration) {
	if done != nil {
		select {
		case <-done:
		case <-time.After(patience):
		}
	}
}

// A Key is the same for all who queue for one thing through one client.
type Key struct {
	Client, Name string
	Recipe       entry.Recipe
}

// A Lock is what a hold is on.
type Lock struct {
	Key
	Kind driver.Kind
	// NonReentrant refuses re-entry. Guarded refuses it under another Guarded hold.
	NonReentrant, Guarded bool
}

// An Attempt is one call that is to end in a hold.
type Attempt struct {
	Lock      Lock
	Mode      Mode
	Identity  string // of the client
	Seeker    *Group // the group whose Seek this serves, or nil
	Enclosing Stack
	Wait      *telemetry.Span
	// IgnoreDeadlocks lets a wait for a re-entry's turn go on though it closes a cycle.
	IgnoreDeadlocks bool
}

// An AcquireFunc takes some lock.
type AcquireFunc func(context.Context, Mode) (*Hold, error)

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

// Refuse returns the AcquireFunc that always fails with err.
func Refuse(err error) AcquireFunc {
	return func(context.Context, Mode) (*Hold, error) { return nil, err }
}

// Adapt makes an AcquireFunc of a Locker's two methods, whose holds are of type H.
func Adapt[H any](lock, try func(context.Context) (H, error), inner func(H) *Hold) AcquireFunc {
	return func(ctx context.Context, mode Mode) (*Hold, error) {
		acquire := lock
		if mode == Try {
			acquire = try
		}
		result, err := acquire(ctx)
		switch h := inner(result); {
		case err != nil:
			return nil, err
		case h == nil || h.ctx == nil:
			return nil, fmt.Errorf("interlock: %w: a Locker returned neither a hold nor an error", errs.ErrInvalid)
		default:
			return h, nil
		}
	}
}

// Do calls fn under a lock, and joins a loss to its error.
func Do(ctx context.Context, acquire AcquireFunc, fn func(context.Context) error) error {
	h, err := acquire(ctx, Wait)
	if err != nil {
		return err
	}
	return errs.WithLoss(h.Run(ctx, fn))
}
