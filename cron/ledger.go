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

const (
	maxRanges = 64 // in a ledger
	// So many ranges, those that were written last, may be where some clock is now.
	liveRanges = 16
)

// A ledger is a job's finished slots, as it is stored. It keeps ranges and not only the latest
// slot, so that a run by a clock that is ahead does not finish the slots before it.
// Times are in Unix nanoseconds.
type ledger struct {
	Ranges []slots `json:"finished"` // oldest first, and apart
	// Full says that the first range has swallowed others, so that all slots before it count as finished.
	Full bool `json:"full,omitempty"`
	// Reached is the slot of the latest run plus its length. Only a clock that is ahead puts it in the future.
	Reached int64 `json:"reached"`
}

// slots are the first and last of a range, and all between.
type slots struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
	Write int64 `json:"write"` // the number of the write that last added to it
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
	added := slots{first.UnixNano(), last.UnixNano(), 1}
	follows := func(a, b slots) bool { return s.Next(time.Unix(0, a.Last)).UnixNano() == b.First }
	l.Ranges = slices.DeleteFunc(slices.Clone(l.Ranges), func(r slots) bool {
		added.Write = max(added.Write, r.Write+1)
		joins := r.First <= added.Last && added.First <= r.Last || follows(r, added) || follows(added, r)
		if joins {
			added.First, added.Last = min(added.First, r.First), max(added.Last, r.Last)
		}
		return joins
	})
	l.Ranges = append(l.Ranges, added)
	slices.SortFunc(l.Ranges, func(a, b slots) int { return cmp.Compare(a.First, b.First) })
	if len(l.Ranges) > maxRanges {
		l.closeGap()
	}
	return l
}

// closeGap joins two ranges, as early as it can. It spares the gap after a live range, which
// holds the present if a clock that is ahead has written all the later ones.
func (l *ledger) closeGap() {
	byWrite := slices.SortedFunc(slices.Values(l.Ranges), func(a, b slots) int { return cmp.Compare(b.Write, a.Write) })
	i := slices.IndexFunc(l.Ranges, func(r slots) bool { return !slices.Contains(byWrite[:liveRanges], r) })
	l.Ranges[i+1].First = l.Ranges[i].First
	l.Ranges, l.Full = slices.Delete(l.Ranges, i, i+1), l.Full || i == 0
}

// ahead reports whether the latest run was made by a clock that is ahead of now.
func (l ledger) ahead(now time.Time) bool { return l.Reached > now.UnixNano() }
