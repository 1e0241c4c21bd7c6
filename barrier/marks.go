package barrier

import (
	"context"
	"time"

	"github.com/interlock/interlock/internal/engine/hold"
)

type step string

const (
	alive  step = "a"
	ready  step = "r"
	done   step = "d"
	over   step = "o"
	failed step = "b"
)

func releaseAll(holds []*hold.Hold) { hold.ReleaseAll(hold.TidyTime, holds) }

func (r *round) post(ctx context.Context, s step) error {
	r.reached = s // first, since a mark may be stored despite an error
	mark, err := r.mark(ctx, s)
	if err == nil {
		r.marks = append(r.marks, mark)
	}
	return err
}

// mark posts a mark. If ctx ends first, the post goes on, and depart takes it over.
func (r *round) mark(ctx context.Context, s step) (*hold.Hold, error) {
	var mark *hold.Hold
	var err error
	start, posted := time.Now(), make(chan struct{})
	posting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	label, sessions := r.label(r.roster.note(s, r.arrival.ID())), r.target.Client.Sessions()
	if err := sessions.Go(func() {
		defer close(posted)
		defer cancel()
		mark, err = r.target.Post(posting, label, nil)
	}); err != nil {
		cancel()
		return nil, err
	}
	select {
	case <-posted:
		return mark, err
	case <-ctx.Done():
		r.finishPost = func() {
			defer context.AfterFunc(r.arrival.Context(), cancel)()
			if <-posted; err == nil {
				r.marks = append(r.marks, mark)
			}
		}
		return nil, sessions.Unanswered(ctx, start)
	}
}
