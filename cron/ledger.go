package cron

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/engine/record"
)

// maxRanges bounds a ledger.
const maxRanges = 64

// A ledger is a job's finished slots, as it is stored. It keeps ranges and not only the latest
// slot, so that a run by a clock that is ahead does not finish the slots before it.
// Times are in Unix nanoseconds.
type ledger struct {
	Ranges []slots `json:"finished"` // oldest first, and apart
	// Full says that ranges were dropped, so that all slots before the first count as finished.
	Full bool  `json:"full,omitempty"`
	Last int64 `json:"last"` // the slot of the latest run
}

// slots are the first and last of a range, and all between.
type slots struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
}

func parseLedger(state record.State, err error) (l ledger, _ error) {
	if err == nil && state.Exists && json.Unmarshal(state.Data, &l) != nil {
		return ledger{}, fmt.Errorf("%w: the stored slots are not readable", coord.ErrMismatch)
	}
	return l, err
}

// unfinished returns slot, or the first slot after it that is not finished.
func (l ledger) unfinished(s schedule, slot time.Time) time.Time {
	for i, r := range l.Ranges {
		if at := slot.UnixNano(); at <= r.Last && (at >= r.First || i == 0 && l.Full) {
			slot = s.Next(time.Unix(0, r.Last))
		}
	}
	return slot
}

func (l ledger) finished(s schedule, slot time.Time) bool { return !l.unfinished(s, slot).Equal(slot) }

// finish returns l with the slots from first to last finished.
func (l ledger) finish(s schedule, first, last time.Time) ledger {
	added := slots{first.UnixNano(), last.UnixNano()}
	follows := func(a, b slots) bool { return s.Next(time.Unix(0, a.Last)).UnixNano() == b.First }
	ranges := slices.DeleteFunc(slices.Clone(l.Ranges), func(r slots) bool {
		joins := r.First <= added.Last && added.First <= r.Last || follows(r, added) || follows(added, r)
		if joins {
			added = slots{min(added.First, r.First), max(added.Last, r.Last)}
		}
		return joins
	})
	ranges = append(ranges, added)
	slices.SortFunc(ranges, func(a, b slots) int { return cmp.Compare(a.First, b.First) })
	dropped := max(len(ranges)-maxRanges, 0)
	return ledger{ranges[dropped:], l.Full || dropped > 0, first.UnixNano()}
}
