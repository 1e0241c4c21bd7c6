package chaos

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

// An instant is a reading of the monotonic clock that all processes share. The
// zero instant means "never".
type instant int64

func (t instant) add(d time.Duration) instant { return t + instant(d) }

// A kind is what an op did.
type kind string

const (
	// Holds.
	kindMutex    kind = "mutex"
	kindCohort   kind = "cohort" // exclusive, but neighbours may share a token
	kindWriter   kind = "writer"
	kindReader   kind = "reader"
	kindPermits  kind = "permits"
	kindLeader   kind = "leader"
	kindMajority kind = "majority" // exclusive, but its token is one member's
	kindShard    kind = "shard"    // or a claimed number
	kindRun      kind = "run"      // the callback of the call in Read, for the slot in Wrote if it has one

	kindMember kind = "member"
	kindFlight kind = "flight" // got the result of the call in Read
	kindOnce   kind = "once"   // likewise
	kindSlot   kind = "slot"   // asked for the slot in Wrote, and ran it if Read is set

	// Operations on values, guarded values, latches and barriers.
	kindLoad        kind = "load"       // saw Read
	kindUpdate      kind = "update"     // one attempt to replace Read with Wrote
	kindCountDown   kind = "count-down" // once for the number in Wrote, unless that is 0
	kindCount       kind = "count"      // saw Read
	kindLatchWait   kind = "latch-wait"
	kindSet         kind = "set"
	kindRemove      kind = "remove"
	kindBarrierWait kind = "barrier-wait"

	kindBreak       kind = "break"
	kindRequest     kind = "request-release"
	kindResize      kind = "resize"
	kindDouble      kind = "double-barrier"
	kindGather      kind = "gather"
	kindTerm        kind = "term"         // an observer saw process Read lead with Token
	kindFencedWrite kind = "fenced-write" // the register was asked to replace Read with Wrote
	kindFault       kind = "fault"
	kindIdle        kind = "idle" // a worker has stopped work, and keeps its session
)

// An outcome is what the caller of an op learned.
type outcome string

const (
	unknown    outcome = ""           // applied at most once, perhaps after Return
	succeeded  outcome = "ok"         // applied once
	refused    outcome = "refused"    // not applied, for a reason that faults explain
	unexpected outcome = "unexpected" // no fault explains it
)

// An op is one operation in a history. A worker may send it several times as it
// proceeds; the last version counts.
type op struct {
	ID      int64
	Process int    `json:",omitempty"` // a restarted worker is a new process; 0 is the conductor
	Actor   string `json:",omitempty"`
	Kind    kind
	Name    string
	Call    instant
	Return  instant `json:",omitempty"`
	Outcome outcome `json:",omitempty"`
	Detail  string  `json:",omitempty"` // an error's text or a fault's target

	// Granted is just after a hold was acquired or a barrier entered.
	Granted instant `json:",omitempty"`
	// Valid is just before the last time that Hold.Err was nil.
	Valid instant `json:",omitempty"`
	// Live is just before the last time that the hold's context had not ended,
	// not counting the moments after a pause.
	Live instant `json:",omitempty"`
	// Leaving is just before Leave was called.
	Leaving instant `json:",omitempty"`

	Lost     bool    `json:",omitempty"`
	Token    int64   `json:",omitempty"`
	Weight   int     `json:",omitempty"` // the part of Capacity that a hold takes
	Capacity int     `json:",omitempty"` // a lock's size, a latch's count or a barrier's parties
	Read     int64   `json:",omitempty"`
	Wrote    int64   `json:",omitempty"`
	Members  []int64 `json:",omitempty"` // the IDs that Gather returned
}

// opID is unique in a run, and shows its process to a human reader.
func opID(process int, serial int64) int64 { return int64(process)*1e9 + serial }

func (o *op) isHold() bool { return o.Weight > 0 && o.Granted != 0 }

// heldUntil is the last instant at which the holder is known to have believed
// in its hold. It is before Granted if it never did.
func (o *op) heldUntil() instant { return max(o.Valid, o.Live) }

// A history is ops in the order of their calls.
type history []*op

// byName groups the ops that keep accepts, in the order of their names.
func (h history) byName(keep func(*op) bool) []history {
	groups := make(map[string]history)
	for _, o := range h {
		if keep(o) {
			groups[o.Name] = append(groups[o.Name], o)
		}
	}
	var sorted []history
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		sorted = append(sorted, groups[name])
	}
	return sorted
}

func ofKind(kinds ...kind) func(*op) bool {
	return func(o *op) bool { return slices.Contains(kinds, o.Kind) }
}

// A journal collects the ops of all processes.
type journal struct {
	mu          sync.Mutex
	ops         map[int64]*op
	serial      int64
	lastSuccess map[performer]instant // when it was called
}

// A performer is one actor in one process.
type performer struct {
	process int
	actor   string
}

func newJournal() *journal {
	return &journal{ops: make(map[int64]*op), lastSuccess: make(map[performer]instant)}
}

// add records o, giving it an ID if it is the conductor's own.
func (j *journal) add(o op) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if o.ID == 0 {
		j.serial++
		o.ID = j.serial
	}
	j.ops[o.ID] = &o
	if who := (performer{o.Process, o.Actor}); o.Outcome == succeeded {
		j.lastSuccess[who] = max(j.lastSuccess[who], o.Call)
	}
}

func (j *journal) succeededSince(who performer, t instant) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.lastSuccess[who] >= t
}

func (j *journal) history() history {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.SortedFunc(maps.Values(j.ops), func(a, b *op) int {
		return cmp.Or(cmp.Compare(a.Call, b.Call), cmp.Compare(a.ID, b.ID))
	})
}
