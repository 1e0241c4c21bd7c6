package entry

import "github.com/interlock/interlock/internal/driver"

// A Tally sums up the entries ahead of a place in a queue, waiting or not.
// Counting waiters too is what makes the order strict.
type Tally struct {
	entries, readers, permits int
	weight                    int
	size                      int          // that the permits agree on; 0 if none has one, and -1 if they differ
	classes                   map[int]bool // of the readers that have one
}

// Add counts one more entry.
func (t *Tally) Add(r Role) {
	t.entries++
	switch r.Kind {
	case driver.Reader:
		if t.readers++; r.class != 0 {
			if t.classes == nil {
				t.classes = map[int]bool{}
			}
			t.classes[r.class] = true
		}
	case driver.Permit:
		t.permits++
		t.weight += r.Weight
		if t.size == 0 {
			t.size = r.Size
		} else if r.Size != 0 && r.Size != t.size {
			t.size = -1
		}
	}
}

// Len returns the number of entries counted.
func (t Tally) Len() int { return t.entries }

// Admits is the grant rule: whether r may hold behind the entries of t. override is
// a semaphore's stored size, or 0. Without one, a permit also waits for those of
// another size to leave, as neither size could be relied on if both held.
func (t Tally) Admits(r Role, override int) bool {
	switch r.Kind {
	case driver.Reader:
		return t.readers == t.entries && t.admitsClass(r)
	case driver.Permit:
		agreed := override > 0 || t.size == 0 || t.size == r.Size
		return agreed && t.permits == t.entries && t.weight+r.Weight <= r.Limit(override)
	default:
		return t.entries == 0
	}
}

func (t Tally) admitsClass(r Role) bool {
	if r.coded == Claim {
		return !t.classes[r.class]
	}
	return len(t.classes) == 0 || len(t.classes) == 1 && t.classes[r.class]
}

// Closed reports whether t admits no entry of any kind.
func (t Tally) Closed() bool { return t.readers != t.entries && t.permits != t.entries }
