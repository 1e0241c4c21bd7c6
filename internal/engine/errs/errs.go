// Package errs has the errors that every layer of the engine shares, and the ways
// in which they are combined.
package errs

import (
	"context"
	"errors"
	"fmt"

	"github.com/interlock/interlock/internal/driver"
)

// The errors that package coord exports and documents.
var (
	ErrLocked      = errors.New("locked")
	ErrUnavailable = errors.New("store unavailable")
	ErrLost        = errors.New("hold lost")
	ErrReleased    = errors.New("hold released")
	ErrDeadlock    = errors.New("deadlock")
	ErrUnknown     = errors.New("outcome of the write unknown")
	ErrClosed      = errors.New("closed")
	ErrMismatch    = driver.ErrMismatch
	ErrInvalid     = driver.ErrInvalid
	ErrUnsafe      = driver.ErrUnsafe
	ErrDenied      = driver.ErrDenied
)

// Particular cases of those.
var (
	ErrClientClosed = fmt.Errorf("client %w", ErrClosed)
	ErrShuttingDown = fmt.Errorf("client %w: it is shutting down", ErrClosed)
	ErrBroken       = fmt.Errorf("%w: someone broke the lock", ErrLost)
	ErrEntryRemoved = fmt.Errorf("%w: its entry was removed from the store", ErrLost)
	ErrNotPlaced    = fmt.Errorf("%w: the store did not take its entry", ErrLost)
	ErrCycle        = fmt.Errorf("%w", ErrDeadlock) // found among several waits
	ErrNoAnswer     = fmt.Errorf("%w: no answer", ErrUnavailable)
	ErrZeroValue    = fmt.Errorf("%w: the zero value is not usable; make one with its package's constructor", ErrInvalid)
)

// ErrNotSent says that a request never reached the store, and so applied nothing.
var ErrNotSent = errors.New("the request was not sent")

// Wrap names the operation and the name that err came from. It keeps nil.
func Wrap(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("interlock: %s %.200q: %w", op, name, err)
}

// Ended returns nil while ctx is live, and then an error that matches both
// ctx.Err() and its cause, such as the loss of the hold that ctx came from.
func Ended(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		return nil
	}
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, err), errors.Is(cause, ErrNoAnswer), cause == ErrShuttingDown, cause == ErrClientClosed: //nolint:errorlint // the very values
		return cause
	default:
		return Also(err, cause)
	}
}

// EndedBy is Ended, with the store's fault if there is one.
func EndedBy(ctx context.Context, fault error) error {
	if fault != nil && context.Cause(ctx) == ErrNoAnswer { //nolint:errorlint // the very value
		return Unavailable(fault)
	}
	return Also(Ended(ctx), Unavailable(fault))
}

// Also joins two errors on one line. Either may be nil.
func Also(err, detail error) error {
	switch {
	case detail == nil:
		return err
	case err == nil:
		return detail
	}
	return fmt.Errorf("%w: %w", err, detail)
}

// WithLoss joins to err the reason why a hold ended, if that was a loss.
func WithLoss(err, ended error) error {
	if errors.Is(err, ErrLost) || !errors.Is(ended, ErrLost) {
		return err
	}
	return Also(err, ended)
}

// LockedBy returns ErrLocked, naming the holder unless its identity is empty.
func LockedBy(identity string) error {
	if identity == "" {
		return ErrLocked
	}
	return fmt.Errorf("%w by %q", ErrLocked, identity)
}

// TooLarge is the error for a value of n bytes, which is over the limit.
func TooLarge(n, limit int) error {
	return fmt.Errorf("%w: the value has %d bytes, over the limit of %d", ErrInvalid, n, limit)
}

// Unavailable reports a passing fault. Only its text is kept, so that the
// timeout of one attempt is not mistaken for the end of the caller's context.
func Unavailable(fault error) error {
	if fault == nil {
		return nil
	}
	if refusal, ok := errors.AsType[loginOutageError](fault); ok {
		return fmt.Errorf("%w: %w", ErrUnavailable, refusal)
	}
	return fmt.Errorf("%w: %s", ErrUnavailable, fault.Error())
}

// LoginOutage stands for the refusal of a login that has worked before. It matches
// ErrDenied and ErrNotSent but is not permanent, since a secret may be in the middle
// of a rotation.
func LoginOutage(refusal error) error { return loginOutageError{refusal.Error()} }

type loginOutageError struct{ text string }

func (l loginOutageError) Error() string { return l.text }

func (loginOutageError) Is(target error) bool { return target == ErrDenied || target == ErrNotSent }
