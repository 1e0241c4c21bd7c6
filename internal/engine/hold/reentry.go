package hold

import (
	"context"
	"fmt"
	"slices"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
)

// Reenter returns a further hold on a grant that ctx already holds, or nil and
// no error if there is none.
func (a *Attempt) Reenter(ctx context.Context) (*Hold, error) {
	if !a.Lock.Recipe.Reenters() {
		return nil, nil
	}
	for {
		var h *Hold
		var err error
		switch outer, news := a.innermost(a.Enclosing); {
		case outer != nil:
			h, err = a.enter(ctx, outer)
		case news == nil:
			return nil, nil
		case a.Mode == Try:
			err = fmt.Errorf("%w: the enclosing majority is still waiting for it", errs.ErrLocked)
		default:
			select {
			case <-news:
			case <-ctx.Done():
			}
		}
		if h != nil || err != nil {
			return h, err
		}
		if a.Enclosing, err = Enclosing(ctx); err != nil {
			return nil, err
		}
	}
}

// enter returns a hold below outer, or nil and no error if outer ends first.
func (a *Attempt) enter(ctx context.Context, outer *Hold) (h *Hold, err error) {
	if err := a.mayEnter(outer); err != nil {
		return nil, err
	}
	sh := &share{parent: outer.share}
	if (entry.Role{Kind: outer.lock.Kind}).Exclusive() {
		if sh.tookInner, err = a.takeInner(ctx, outer); err != nil {
			return nil, err
		}
	}
	if outer.family.pin(outer, a.Lock) {
		a.Wait.Reentered()
		h = a.join(ctx, outer.family, sh)
	} else if sh.tookInner {
		<-outer.share.inner
	}
	return h, nil
}

// innermost returns the innermost live hold on the lock among holds and their members.
// If a group that still seeks the lock comes first, it returns that group's news
// instead: a hold further out allows one re-entry at a time, and the group needs that one.
func (a *Attempt) innermost(holds []*Hold) (*Hold, <-chan struct{}) {
	for _, h := range slices.Backward(holds) {
		if h.group == nil {
			if h.lock.Key == a.Lock.Key && h.ended() == nil {
				return h, nil
			}
			continue
		}
		if a.Seeker != nil && h.group.number >= a.Seeker.number {
			continue // the seeker itself, or a later group, which waits for the seeker
		}
		news := h.group.newsOf(a.Lock.Key) // first, so that no new member is missed
		if member, nearer := a.innermost(h.group.Members()); member != nil || nearer != nil {
			return member, nearer
		}
		if news != nil {
			return nil, news
		}
	}
	return nil, nil
}

// mayEnter returns why outer cannot be re-entered, or nil.
func (a *Attempt) mayEnter(outer *Hold) error {
	switch l := a.Lock; {
	case l.NonReentrant || outer.lock.NonReentrant:
		return fmt.Errorf("%w: the context already holds this lock, which is not reentrant", errs.ErrDeadlock)
	case l.Kind == driver.Writer && outer.lock.Kind == driver.Reader:
		return fmt.Errorf("%w: the context holds the read lock, which cannot be upgraded", errs.ErrDeadlock)
	case l.Guarded:
		for h := range a.Enclosing.Live() {
			if h.lock.Guarded && h.lock.Key == l.Key {
				return fmt.Errorf("%w: the context is already updating this value", errs.ErrDeadlock)
			}
		}
	}
	return nil
}
