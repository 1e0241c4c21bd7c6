package barrier

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/engine/hold"
)

// A party is an arrival, with the digest of its ID.
type party struct {
	engine.Entry
	digest string
}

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

// mark posts a mark. If ctx ends first, the post goes on, and withdraw takes it over.
func (r *round) mark(ctx context.Context, s step) (*hold.Hold, error) {
	var mark *hold.Hold
	var err error
	start, posted := time.Now(), make(chan struct{})
	posting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	label, sessions := r.label(r.note(s, r.self())), r.target.Client.Sessions()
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

// note is the text of a party's mark. done needs no roster, so that later arrivals can read it.
func (r *round) note(s step, p party) string {
	if s == done {
		return string(s) + p.digest
	}
	return string(s) + p.digest + r.id
}

func (r *round) self() party { return party{digest: digest(r.arrival.ID())} }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

func (r *round) all(ok func(party) bool) bool {
	return !slices.ContainsFunc(r.roster, func(p party) bool { return !ok(p) })
}

func (r *round) posted(v *engine.Roll, s step) bool {
	return r.all(func(p party) bool { return v.HasNote(r.note(s, p)) })
}

// restPosted is posted for the parties that are still here.
func (r *round) restPosted(v *engine.Roll, s step) bool {
	return r.all(func(p party) bool { return !v.Has(p.ID) || v.HasNote(r.note(s, p)) })
}
