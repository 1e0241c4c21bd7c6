package zookeeper

import (
	"context"
	"sync"
)

// turns keeps the writes to one entry in order. Work outlives a caller that
// gave up, so a clean-up could otherwise overtake the create it means to undo.
type turns struct {
	busy sync.Map // entry ID -> chan struct{}, closed when the work ends
}

func (ts *turns) take(ctx context.Context, id string) (release func(), err error) {
	mine := make(chan struct{})
	for {
		other, taken := ts.busy.LoadOrStore(id, mine)
		if !taken {
			return func() { ts.busy.Delete(id); close(mine) }, nil
		}
		select {
		case <-other.(chan struct{}): //nolint:forcetypeassert // stored above
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// inTurn is call for work that creates, moves or deletes the entry id.
func inTurn[T any](ctx context.Context, s *session, path, id string, work func() (T, error)) (T, error) {
	release, err := s.turns.take(ctx, id)
	if err != nil {
		return *new(T), err
	}
	if err := s.link.await(ctx); err != nil {
		release()
		return *new(T), err
	}
	return start(ctx, s.link, path, func() (T, error) {
		defer release()
		return work()
	})
}
