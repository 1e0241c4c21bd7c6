package barrier

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine"
)

// A roster is the parties of a round. Those in one client share rosters and tallies, since
// each would otherwise do work for every other, and a crowd would starve its process.
type roster struct {
	id       string // rosters only lose members, so it never comes back
	arrivals []engine.Entry
	digests  map[string]string // of the arrivals' IDs, by ID
}

// rosterOf returns the first arrivals with a label, or nil if they are too few or include
// one of a round that is ending.
func rosterOf(v *engine.Roll, arrival driver.Label) *roster {
	return engine.Derive(v, arrival, func() *roster {
		r := &roster{digests: map[string]string{}}
		var ids strings.Builder
		for _, e := range v.Entries {
			if e.Label != arrival {
				continue
			}
			r.arrivals, r.digests[e.ID] = append(r.arrivals, e), digest(e.ID)
			if v.HasNote(r.note(done, e.ID)) {
				break
			}
			if ids.WriteString(e.ID); len(r.arrivals) == arrival.Size {
				r.id = digest(ids.String())
				return r
			}
		}
		return nil
	})
}

func (r *roster) has(arrival string) bool { return r != nil && r.digests[arrival] != "" }

// note is the text of a party's mark. done needs no roster, so that later arrivals can read it.
func (r *roster) note(s step, arrival string) string {
	if s == done {
		return string(s) + r.digests[arrival]
	}
	return string(s) + r.digests[arrival] + r.id
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// A tally counts the parties of a roster in one roll.
type tally struct {
	parties, gone int
	// marks counts the parties that have posted a step, and marksOfGone those of them that are gone.
	marks, marksOfGone map[step]int
}

func (r *roster) tally(v *engine.Roll) tally {
	return engine.Derive(v, r.id, func() tally {
		t := tally{parties: len(r.arrivals), marks: map[step]int{}, marksOfGone: map[step]int{}}
		for id := range r.digests {
			gone := !v.Has(id)
			if gone {
				t.gone++
			}
			for _, s := range []step{alive, ready, done, over, failed} {
				if !v.HasNote(r.note(s, id)) {
					continue
				}
				if t.marks[s]++; gone {
					t.marksOfGone[s]++
				}
			}
		}
		return t
	})
}

// posted reports whether every party has posted s.
func (t tally) posted(s step) bool { return t.marks[s] == t.parties }

// restPosted is posted for the parties that are still here.
func (t tally) restPosted(s step) bool { return t.marks[s]-t.marksOfGone[s] == t.parties-t.gone }
