package coord

import (
	"cmp"
	"context"
	"iter"

	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/engine/errs"
)

// A Record is something that stays in the store until it is deleted.
type Record struct {
	// Name is in the form "/a/b".
	Name string
	// Kind is "value", "guarded", "latch", "barrier" for one that is set, "size" for a
	// resized semaphore, "once" or "cron". Later releases may add others.
	Kind string
	// Writes counts its writes since it was last deleted.
	Writes int64
	// Data is as stored. docs/formats.md describes it for each kind.
	Data []byte
}

// Records yields the records at or below prefix, which may be empty, by name. It reads
// each one, and on Redis scans the whole database. An error is its last pair.
func (c *Client) Records(ctx context.Context, prefix string) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for r, err := range (*engine.Client)(c).Records(ctx, prefix) {
			if !yield(Record{r.Name, string(r.Use), r.Writes, r.Data}, errs.Wrap("list the records of", cmp.Or(prefix, "/"), err)) {
				return
			}
		}
	}
}
