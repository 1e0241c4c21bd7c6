package zookeeper

import (
	"slices"
	"time"
)

// A probe is a renewal that the quorum confirmed. The server received it at
// some instant between the two.
type probe struct{ sent, answered time.Time }

// probes are the recent renewals on one connection to an ensemble, oldest first.
//
// Only the leader expires sessions, and a write does not extend one there. A
// follower reports its active sessions when the leader pings it, twice a tick,
// and the shortest session lasts two ticks. So the leader hears of a probe up
// to TTL/4 late. It hears of a handshake at once.
type probes []probe

// confirm adds p and returns an instant at or after which the leader has
// extended the session. greeted is when the last handshake was sent.
func (ps *probes) confirm(p probe, greeted time.Time, ttl time.Duration) time.Time {
	recent := append(*ps, p)
	recent = slices.DeleteFunc(recent, func(q probe) bool { return q.sent.Before(greeted) })
	horizon := p.sent.Add(-ttl / 4)
	reported := slices.IndexFunc(recent, func(q probe) bool { return q.answered.After(horizon) }) - 1
	if reported < 0 {
		*ps = recent
		return greeted
	}
	recent = slices.Delete(recent, 0, reported)
	*ps = recent
	for i, q := range recent[1:] {
		if q.answered.Sub(recent[i].sent) > ttl/8 {
			return recent[0].sent
		}
	}
	// With probes this close together, whatever the tick, some ping since the
	// horizon has found the session active.
	return horizon
}
