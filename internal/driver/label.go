package driver

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// A Kind is the part that an entry plays.
type Kind uint8

// The kinds. Their values are stored in IDs.
const (
	Unknown   Kind = iota // another library's entry, in a layout that does not tell
	Mutex                 // exclusive
	Reader                // shares with readers
	Writer                // exclusive; may turn into a Reader
	Permit                // shares a semaphore, by weight
	Candidate             // stands for election, as Curator's LeaderLatch
	Selector              // stands for election, as Curator's LeaderSelector
	Party                 // takes part in a double barrier
)

// A Label is what an ID says about its entry. It holds all that grant rules
// need, because some stores list names without data.
type Label struct {
	Kind Kind
	// Weight and Size are the permits wanted and the semaphore's size, or 1 and
	// a barrier's parties. Both are 0 for other kinds.
	Weight, Size int
	// Note is the recipe's own text, of lower-case ASCII letters and digits.
	Note string
}

// An ID is a version 8 UUID that has "1" for the format and the kind in the
// digits after the version, then "-<weight>of<size>" and ".<note>" if set.
// Other libraries use version 4 UUIDs or none.
const (
	uuidLen   = 36
	formatAt  = 14
	formatTag = "810"
	kindAt    = formatAt + len(formatTag)
)

// NewID returns an ID that carries l and that no other entry has.
func (l Label) NewID() string {
	var u uuid.UUID
	_, _ = rand.Read(u[:]) // never fails
	u[6], u[7], u[8] = 0x81, byte(l.Kind), u[8]&0x3f|0x80
	id := u.String()
	if l.Size > 0 {
		id += fmt.Sprintf("-%dof%d", l.Weight, l.Size)
	}
	if l.Note != "" {
		id += "." + l.Note
	}
	return id
}

// ParseID returns the label in id, and false if NewID did not make id.
func ParseID(id string) (Label, bool) {
	if len(id) < uuidLen || !strings.HasPrefix(id[formatAt-1:], "-"+formatTag) || uuid.Validate(id[:uuidLen]) != nil {
		return Label{}, false
	}
	l := Label{Kind: Kind(id[kindAt] - '0')}
	if l.Kind < Mutex || l.Kind > Party {
		return Label{}, false
	}
	counts, note, noted := strings.Cut(id[uuidLen:], ".")
	if noted && (note == "" || strings.Trim(note, "0123456789abcdefghijklmnopqrstuvwxyz") != "") {
		return Label{}, false
	}
	if l.Note = note; counts == "" {
		return l, true
	}
	weight, size, _ := strings.Cut(counts[1:], "of")
	if l.Weight, l.Size = parseCount(weight), parseCount(size); counts[0] != '-' || l.Weight == 0 || l.Size == 0 {
		return Label{}, false
	}
	return l, true
}

// parseCount returns the number that has up to four digits and no leading zero, or 0.
func parseCount(text string) int {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil || len(text) > 4 || text[0] == '0' {
		return 0
	}
	return int(n)
}

// UUID returns the part of an ID from [Label.NewID] that makes it unique.
func UUID(id string) string { return id[:uuidLen] }
