package engine

import (
	"context"
	"time"

	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/hold"
	"github.com/interlock/interlock/internal/engine/record"
)

// A Vote is one wait for most of several locks, which become the members of a group.
// If it closes a cycle, the acquire of one of them fails with ErrCycle.
type Vote struct {
	group  *hold.Group
	locks  []*Lock
	stored entry.Vote
}

// NewVote returns the wait for need of locks.
func NewVote(g *hold.Group, locks []*Lock, need int) *Vote {
	return &Vote{g, locks, entry.Vote{ID: record.NewID(), Since: time.Now().UnixMicro(), Spare: len(locks) - need}}
}

// Seek is [hold.Group.Seek] for each lock. keep must take it by the function that it is given.
func (v *Vote) Seek(keep func(hold.AcquireFunc)) {
	for _, l := range v.locks {
		v.group.Seek(l.key(), func() {
			keep(func(ctx context.Context, mode hold.Mode) (*hold.Hold, error) { return l.acquireFor(ctx, mode, v) })
		})
	}
}
