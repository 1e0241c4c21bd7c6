// Package entry says what an entry in a queue means: its role, what it tells about
// its owner, what others may ask in it, and the rule by which it is granted.
// It does no I/O and has no state.
package entry

import (
	"bytes"
	"fmt"

	"github.com/interlock/interlock/internal/driver"
)

// A Role is all that the grant rule knows of an entry.
type Role struct {
	Kind         driver.Kind
	Weight, Size int
	Foreign      bool // another library made the entry

	coded Recipe // if its label has a code, and then Weight and Size are 0
	class int
}

// RoleOf returns the role that a stored entry plays now.
func RoleOf(e driver.Entry) Role {
	label, ours := driver.ParseID(e.ID)
	if !ours {
		return Role{Kind: e.Kind, Weight: 1, Foreign: true}
	}
	r := LabelRole(label)
	if r.Kind == driver.Writer && (e.Kind == driver.Reader || bytes.Contains(e.Data, downgradedMark)) {
		r.Kind = driver.Reader
	}
	return r
}

// LabelRole returns the role in which an entry with that label starts.
func LabelRole(l driver.Label) Role {
	if i := l.Size - firstCode; i >= 0 && i < len(coded) {
		return Role{Kind: l.Kind, coded: coded[i], class: l.Weight}
	}
	return Role{Kind: l.Kind, Weight: l.Weight, Size: l.Size}
}

// Exclusive reports whether nobody can hold beside r.
func (r Role) Exclusive() bool { return r.Kind != driver.Reader && r.Kind != driver.Permit }

// Conflicts reports whether one of the two entries can keep the other waiting. The members
// of a shard set share only with those of their class, which is their number of shards.
// Claims share with all but those, and their class is their number plus one.
func (r Role) Conflicts(other Role) bool {
	return r.Kind != driver.Reader || other.Kind != driver.Reader || (r.class == other.class) == (r.coded == Claim)
}

// Limit returns the size of r's semaphore, given the stored override or 0.
func (r Role) Limit(override int) int {
	if override > 0 {
		return override
	}
	return r.Size
}

// Recipe returns the recipe that r belongs to.
func (r Role) Recipe() Recipe {
	if r.coded != "" {
		return r.coded
	}
	switch r.Kind {
	case driver.Reader, driver.Writer:
		return RWMutex
	case driver.Permit:
		return Semaphore
	case driver.Candidate, driver.Selector:
		return Leader
	case driver.Party:
		return Double
	default:
		return Mutex
	}
}

// sharesWith reports whether r and other respect each other in one queue.
func (r Role) sharesWith(other Role) bool {
	switch {
	case !other.Foreign:
	case other.Kind == driver.Unknown:
		return r.Recipe() == Mutex || r.Recipe() == Leader
	case r.Kind == driver.Selector:
		return other.Kind == driver.Mutex
	}
	return r.Recipe() == other.Recipe()
}

// MayQueue returns why r cannot queue behind head, which may be nil, or nil. Only
// the head counts, since it holds; others who disagree with it are about to be refused.
func (r Role) MayQueue(head *Role, override int) error {
	if limit := r.Limit(override); r.Weight > limit {
		return fmt.Errorf("%w: %d permits are more than the size of %d", driver.ErrInvalid, r.Weight, limit)
	}
	if head == nil {
		return nil
	}
	return r.Disagreement(*head, override)
}

// Disagreement returns ErrMismatch unless r and other can share a queue. An override
// settles any disagreement on the size, so that new code can be rolled out after a Resize.
func (r Role) Disagreement(other Role, override int) error {
	switch {
	case !r.sharesWith(other):
		return Mismatch(r.Recipe(), other)
	case override == 0 && !other.Foreign && other.Size != r.Size:
		return fmt.Errorf("%w: this %s has size %d, but a live entry has size %d", driver.ErrMismatch, r.Recipe(), r.Size, other.Size)
	}
	return nil
}

// Mismatch is the error for a recipe that finds its name in use by other.
func Mismatch(recipe Recipe, other Role) error {
	owner := "a"
	if other.Foreign {
		owner = "another library's"
	}
	return fmt.Errorf("%w: the name is in use by %s %s, not this %s", driver.ErrMismatch, owner, other.Recipe(), recipe)
}
