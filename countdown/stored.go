package countdown

import (
	"encoding/json"
	"fmt"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/engine/record"
)

// stored is a latch as it is stored.
type stored struct {
	Count int      `json:"count"` // at the start
	Left  int      `json:"left"`
	IDs   []string `json:"ids,omitempty"` // digests of those counted and not spilled, until it opens

	// Spills lets ids move to buckets. A client of format 1 never sets it, and drops it
	// when it counts, so a latch that such a client uses stays readable for it.
	Spills  bool `json:"spills,omitempty"`
	Spilled int  `json:"spilled,omitempty"`
	// Rest stands for Left once ids have spilled. Left is then -1, which a client of
	// format 1 refuses, as it would count those ids again.
	Rest int `json:"rest,omitempty"`
}

func begun(count int) stored { return stored{Count: count, Left: count, Spills: count > recentIDs} }

func (r stored) encode() ([]byte, error) {
	if r.Left == 0 {
		r = stored{Count: r.Count}
	} else if r.Spilled > 0 {
		r.Left, r.Rest = -1, r.Left
	}
	return json.Marshal(r)
}

func parse(state record.State) (r stored, err error) {
	if err = json.Unmarshal(state.Data, &r); r.Rest > 0 {
		r.Left, r.Rest = r.Rest, 0
	}
	if err != nil || r.Left < 0 {
		return stored{}, fmt.Errorf("%w: the stored latch is not readable", coord.ErrMismatch)
	}
	return r, nil
}
