package record

import (
	"context"

	"github.com/interlock/interlock/internal/driver"
)

// Spaces are those in which records are kept.
var Spaces = []driver.Space{driver.Values, driver.Barriers, driver.Sizes}

// A Summary is a record of any use, as a listing shows it.
type Summary struct {
	Name   string
	Use    Use
	Writes int64
	Data   []byte
}

// Summarize reads the record of a topic. It reports false for one that stands for none, or is not ours.
func Summarize(ctx context.Context, store driver.Session, t driver.Topic) (_ Summary, exists bool, _ error) {
	r, err := store.Get(ctx, t)
	st, ours := parseStamp(r.Stamp)
	switch {
	case err != nil || r.Stamp == "":
		return Summary{}, false, err
	case t.Space == driver.Barriers: // its stamp may be the driver's
		return Summary{t.Name, Barrier, 1, r.Data}, true, nil
	}
	cleared := st.use == Size && len(r.Data) == 0
	return Summary{t.Name, st.use, st.writes, r.Data}, ours && st.writes > 0 && !cleared, nil
}
