// Package hold is what a caller has after an acquire: its context, its re-entries, the
// groups that it is part of, and how its loss spreads. It knows a store only as a [Grant].
package hold

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/errs"
	"github.com/interlock/interlock/internal/engine/telemetry"
)

// releaseTime is how long Release waits for the store.
const releaseTime = time.Second

// A Hold is one successful acquire: of a grant, or of a group of other holds.
type Hold struct {
	lock   Lock // zero for a group, as are family and share
	family *family
	share  *share
	group  *Group

	values context.Context // what ctx has its values from
	ctx    context.Context
	cancel context.CancelCauseFunc
	span   telemetry.HoldSpan // a group sets it later, under mu

	mu         sync.Mutex
	enclosing  Stack // of the acquiring context; replaced, and never changed in place
	err        error // why it ended
	released   bool
	locker     Locker
	owner      *Group             // the group that it is a member of
	dependants map[*Hold]struct{} // lost with it
	scopes     []context.CancelCauseFunc
	freeTimer  *time.Timer
	asked      bool
	askedCh    chan struct{}
}

// begin makes h's context, which has the values of ctx. Those of a hold's own context are
// taken from their source, so that locking hand over hand builds no chain of contexts.
func (h *Hold) begin(ctx context.Context) {
	if outer := From(ctx); outer != nil && outer.isContext(ctx) {
		h.values = outer.values
	} else {
		h.values = context.WithoutCancel(ctx)
	}
	h.ctx, h.cancel = context.WithCancelCause(h.values)
}

func (h *Hold) isContext(ctx context.Context) bool {
	h.mu.Lock() // a group's changes when it is sealed
	defer h.mu.Unlock()
	return h.ctx == ctx
}

func (h *Hold) outers() Stack {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.enclosing
}

func (h *Hold) dependOnEnclosing() {
	for _, outer := range h.outers() {
		outer.mu.Lock()
		err := outer.err
		if err == nil {
			if outer.dependants == nil {
				outer.dependants = map[*Hold]struct{}{}
			}
			outer.dependants[h] = struct{}{}
		}
		outer.mu.Unlock()
		if errors.Is(err, errs.ErrLost) {
			h.lose(err)
		}
	}
}

// Context ends when the hold is lost or released.
func (h *Hold) Context() context.Context { return h.ctx }

// Token is the fencing token, or 0 for a group.
func (h *Hold) Token() int64 {
	if h.family == nil {
		return 0
	}
	return h.family.grant.Token()
}

// ID is the ID of the hold's entry.
func (h *Hold) ID() string { return h.family.grant.ID() }

// Key says what the hold is on.
func (h *Hold) Key() Key { return h.lock.Key }

// LiveEntry returns the hold's entry, and false once the hold has ended.
func (h *Hold) LiveEntry() (driver.Entry, bool) {
	e, err := h.family.grant.Entry()
	return e, err == nil && h.ended() == nil
}

// Err is nil while the hold is live. It reads the clock and the state of the
// entry, so it does not wait for the news to arrive.
func (h *Hold) Err() error {
	for _, outer := range h.outers() {
		outer.check()
		if err := outer.ended(); errors.Is(err, errs.ErrLost) {
			h.lose(err)
		}
	}
	h.check()
	return h.ended()
}

func (h *Hold) ended() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.err
}

// check ends h now if it is about to be told of a loss.
func (h *Hold) check() {
	if h.group != nil {
		for _, m := range h.group.Members() {
			m.check()
			if err := m.ended(); errors.Is(err, errs.ErrLost) && h.group.short() {
				h.lose(err)
			}
		}
		return
	}
	if _, err := h.family.grant.Entry(); err != nil {
		h.lose(err)
	}
}

func (h *Hold) lose(err error) { reportLost(h.markLost(err, nil)) }

// markLost ends h and all that depends on it, and appends them to lost. It runs
// no user code, so nothing can delay the news.
func (h *Hold) markLost(err error, lost []*Hold) []*Hold {
	h.mu.Lock()
	if h.err != nil {
		h.mu.Unlock()
		return lost
	}
	dependants := slices.Collect(maps.Keys(h.dependants))
	owner := h.owner
	h.end(err)
	if h.family != nil { // the entry stays a while, so that the work can stop
		h.freeTimer = time.AfterFunc(h.family.grant.StopTime(), func() { h.family.remove(h) })
	}
	h.mu.Unlock()

	lost = append(lost, h)
	if h.group != nil {
		dependants = append(dependants, h.group.Members()...)
	}
	if owner != nil && owner.short() {
		dependants = append(dependants, owner.hold)
	}
	for _, d := range dependants {
		lost = d.markLost(err, lost)
	}
	return lost
}

// end records why h ended and ends its contexts. h.mu is held.
func (h *Hold) end(err error) {
	h.err = err
	h.cancel(err)
	for _, cancel := range h.scopes {
		cancel(err)
	}
	h.dependants, h.scopes = nil, nil
}

func reportLost(lost []*Hold) {
	for _, h := range lost {
		h.finish(h.ended())
	}
}

// finish runs once, after h has ended.
func (h *Hold) finish(err error) {
	// Released holds are forgotten, or each would keep the one before it for ever.
	var kept Stack
	for _, outer := range h.outers() {
		outer.mu.Lock()
		if delete(outer.dependants, h); !errors.Is(outer.err, errs.ErrReleased) {
			kept = append(kept, outer)
		}
		outer.mu.Unlock()
	}
	h.mu.Lock()
	h.enclosing = kept
	span := h.span
	h.mu.Unlock()
	span.End(err)
}

// Release ends the hold and frees its entry, waiting a second at most for the store.
func (h *Hold) Release() error { return h.ReleaseWithin(releaseTime) }

// ReleaseWithin is Release with another limit on the wait.
func (h *Hold) ReleaseWithin(patience time.Duration) error {
	if h == nil || h.family == nil && h.group == nil {
		return fmt.Errorf("interlock: release: %w: the hold is nil, or did not come from an acquire", errs.ErrInvalid)
	}
	receipts, err := h.release(nil)
	missing := await(patience, receipts)
	if err == nil && h.neededAny(missing) {
		err = missing[0].grant.Missing()
	}
	return err
}

// neededAny reports whether h could not have done without these grants.
func (h *Hold) neededAny(families []*family) bool {
	if h.group == nil {
		return slices.Contains(families, h.family)
	}
	lost := 0
	for _, m := range h.group.Members() {
		if m.neededAny(families) {
			lost++
		}
	}
	return lost > 0 && h.group.shortOf(lost)
}

// release ends the hold, and appends receipts for the writes that this starts.
func (h *Hold) release(receipts []receipt) ([]receipt, error) {
	_ = h.Err() // a loss that is due comes first
	h.mu.Lock()
	if h.released {
		h.mu.Unlock()
		return receipts, errs.ErrReleased
	}
	h.released = true
	err := h.err
	if err == nil {
		h.end(errs.ErrReleased)
	}
	if h.freeTimer != nil {
		h.freeTimer.Stop()
	}
	h.mu.Unlock()

	if err == nil {
		h.finish(nil)
	}
	if h.group != nil {
		return h.group.release(receipts), err
	}
	return append(receipts, h.family.remove(h)), err
}

// ReleaseRequested is closed when someone asks for the hold to be released.
func (h *Hold) ReleaseRequested() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.askedCh == nil {
		if h.askedCh = make(chan struct{}); h.asked {
			close(h.askedCh)
		}
	}
	return h.askedCh
}

func (h *Hold) requestRelease() {
	h.mu.Lock()
	if !h.asked && h.askedCh != nil {
		close(h.askedCh)
	}
	h.asked = true
	owner := h.owner
	h.mu.Unlock()
	if owner != nil {
		owner.hold.requestRelease()
	}
}

// ReleaseAll releases holds that guarded nothing, waiting up to patience for them all.
func ReleaseAll(patience time.Duration, holds []*Hold) {
	var receipts []receipt
	for _, h := range holds {
		receipts, _ = h.release(receipts)
	}
	await(patience, receipts)
}
