package sqlstore

import (
	"github.com/interlock/interlock/internal/driver"
)

// unsure is a mark that no topic has, so the next poll reports the topic.
const unsure = "?"

// A snapshot is one topic as a poll found it.
type snapshot struct {
	// mark is a record's stamp, or a digest that differs between any two states of
	// a queue. It is empty if nothing is stored.
	mark string
	// horizon is the last token drawn: entries up to it that are missing are gone.
	horizon  int64
	versions map[string]version // by ID
	firstOwn int64              // the session's lowest token, or 0
}

func (s *snapshot) add(id string, v version, own bool) {
	if id == "" {
		return
	}
	s.versions[id] = v
	if own && (s.firstOwn == 0 || v.token < s.firstOwn) {
		s.firstOwn = v.token
	}
}

// ahead counts the entries before the session's first, or none if it has none.
func (s *snapshot) ahead() (n int) {
	for _, v := range s.versions {
		if v.token < s.firstOwn {
			n++
		}
	}
	return n
}

// A view is all that the engine may believe about a watched topic: what the last
// poll showed, and what reads have shown since. Polls and reads overlap, and
// either may be the older; tokens tell which.
type view struct {
	topic   driver.Topic
	mark    string // unsure unless the view equals the last snapshot
	horizon int64
	entries map[string]sighting // by ID
}

type sighting struct {
	version
	polls uint64 // begun before the entry was seen
}

// polled reports how the snapshot of the given poll, counted from 1, differs
// from the view. All that is gone goes in one event, so a waiter never hears of
// its predecessor's removal before that of its own entry.
func (v *view) polled(s *snapshot, poll uint64, events driver.Events) {
	v.mark, v.horizon = s.mark, s.horizon
	if v.topic.Space != driver.Queue {
		events.Changed(v.topic)
		return
	}
	var gone []string
	for id, seen := range v.entries {
		now, present := s.versions[id]
		switch {
		case present && now == seen.version:
		case present:
			v.entries[id] = sighting{now, poll}
			v.differs(id, seen.version, now, events)
		// The second test finds an entry that a failover lost along with its token.
		case seen.token <= s.horizon || seen.polls < poll:
			gone = append(gone, id)
			delete(v.entries, id)
		default:
			v.mark = unsure // the entry may be younger than the snapshot
		}
	}
	gained := false
	for id, now := range s.versions {
		if _, seen := v.entries[id]; !seen {
			v.entries[id], gained = sighting{now, poll}, true
		}
	}
	v.report(gone, gained, events)
}

// listed takes in entries that a read is about to return, when so many polls
// have begun. An entry that comes and goes between two polls is thus reported.
func (v *view) listed(versions map[string]version, polls uint64, events driver.Events) {
	var gone []string
	gained := false
	for id, read := range versions {
		seen, known := v.entries[id]
		switch {
		case known && (read.token < seen.token || read.revision < seen.revision):
			v.differs(id, seen.version, read, events)
		case known:
		case read.token <= v.horizon:
			gone = append(gone, id)
		default:
			v.entries[id], v.mark, gained = sighting{read, polls}, unsure, true
		}
	}
	v.report(gone, gained, events)
}

// forget empties the view of a topic that cannot be polled, which reads would only add to.
// The doubt stands for all that is then not reported.
func (v *view) forget(events driver.Events) {
	v.mark, v.horizon = unsure, 0
	clear(v.entries)
	events.Doubt(v.topic, "")
}

// differs reports that an entry was seen in two states. With another token it has left its place.
func (v *view) differs(id string, a, b version, events driver.Events) {
	if a.token == b.token {
		events.Rewritten(v.topic, id)
	} else {
		events.Doubt(v.topic, id)
	}
}

func (v *view) report(gone []string, gained bool, events driver.Events) {
	if len(gone) > 0 {
		events.Removed(v.topic, gone...)
	}
	if gained {
		events.Changed(v.topic)
	}
}
