package entry

import (
	"bytes"
	"encoding/base32"
	"encoding/json"
	"slices"
	"strings"

	"github.com/interlock/interlock/internal/driver"
)

// MaxIdentity is the most bytes in a client's identity.
const MaxIdentity = 256

// Meta is what an entry says about its owner: one line of JSON, which a newline
// and a payload may follow. Readers ignore fields that they do not know.
type Meta struct {
	Format     int       `json:"v"`
	Identity   string    `json:"identity"`
	Since      int64     `json:"since"`                // Unix microseconds, by the owner's clock
	Trace      string    `json:"trace,omitempty"`      // W3C traceparent of the acquire span
	Holds      []HoldRef `json:"holds,omitempty"`      // what the owner holds while it waits
	Vote       Vote      `json:"vote,omitzero"`        // takes the place of Holds in a member of a majority
	Downgraded bool      `json:"downgraded,omitempty"` // a Writer that is now a Reader
	Token      int64     `json:"token,omitempty"`      // the token it had as a Writer
	Surplus    bool      `json:"surplus,omitempty"`    // it holds permits beyond a size that has shrunk
	Client     string    `json:"client,omitempty"`     // the same in all entries of one client, if that answers requests
	Held       int64     `json:"held,omitempty"`       // when it was granted, as Since; only once the hold has lasted
}

// A HoldRef names a granted entry.
type HoldRef struct {
	Name string `json:"name"`
	ID   string `json:"id"`
}

// A Vote is one wait for most of several locks. It lists its holds apart from those of
// other waits, as a reader that knows no votes would take each member to be needed.
type Vote struct {
	ID    string    `json:"id"`    // the same in the entries of all members
	Since int64     `json:"since"` // as Meta.Since
	Spare int       `json:"spare"` // the members that it can do without
	Holds []HoldRef `json:"holds,omitempty"`
}

// Wait returns the wait that the entry with the given ID is part of. An entry of no
// majority is a vote with one member.
func (m Meta) Wait(id string) Vote {
	if m.Vote.ID != "" {
		return m.Vote
	}
	return Vote{ID: id, Since: m.Since, Holds: m.Holds}
}

// Holding returns m with holds as what its owner holds while it waits.
func (m Meta) Holding(holds []HoldRef) Meta {
	if m.Vote.ID != "" {
		m.Vote.Holds = holds
	} else {
		m.Holds = holds
	}
	return m
}

const metaFormat = 1

var (
	// These cannot occur inside a JSON string, where quotes are escaped.
	downgradedMark = []byte(`"downgraded":true`)
	surplusMark    = []byte(`"surplus":true`)
	heldMark       = []byte(`"held":`)

	noteEncoding = base32.NewEncoding("0123456789abcdefghijklmnopqrstuv").WithPadding(base32.NoPadding)
)

// A Draft is an entry that is yet to be stored.
type Draft struct {
	ID   string
	Role Role
	Meta Meta
	Data []byte
}

// NewDraft returns an entry with a new ID. payload is a candidate's, a party's or a group member's own data.
func NewDraft(label driver.Label, m Meta, payload []byte) Draft {
	m.Format = metaFormat
	d := Draft{Role: LabelRole(label), Meta: m}
	switch d.Role.Recipe() {
	case Leader: // other libraries read a candidate's data as it is
		label.Note, d.Data = m.note(), append([]byte{}, payload...)
	case Double, Group:
		d.Data = WithPayload(m.Encode(), payload)
	default:
		d.Data = m.Encode()
	}
	d.ID = label.NewID()
	return d
}

// Encode returns m as it is stored.
func (m Meta) Encode() []byte {
	data, _ := json.Marshal(m) // cannot fail for these types
	return data
}

// note encodes m for an ID, as a candidate's data has no room for it.
func (m Meta) note() string {
	const room = driver.MaxID - 64
	for m.Holds = nil; ; m.Identity = m.Identity[:len(m.Identity)/2] {
		if note := noteEncoding.EncodeToString(m.Encode()); len(note) <= room {
			return note
		}
	}
}

// MetaOf returns what e says about its owner. Another library's entry gives its
// data, or failing that its ID, as the identity.
func MetaOf(e driver.Entry) Meta {
	var m Meta
	if label, ours := driver.ParseID(e.ID); ours {
		line, _, _ := bytes.Cut(e.Data, []byte("\n"))
		if LabelRole(label).Recipe() == Leader {
			line, _ = noteEncoding.DecodeString(label.Note) // bad text fails below
		}
		if json.Unmarshal(line, &m) == nil && m.Format >= metaFormat {
			return m
		}
	} else if len(e.Data) > 0 && !IsRevoked(e.Data) {
		return Meta{Identity: strings.ToValidUTF8(string(e.Data[:min(len(e.Data), MaxIdentity)]), "\uFFFD")}
	}
	return Meta{Identity: e.ID}
}

// PayloadOf returns the recipe's own data in e.
func PayloadOf(e driver.Entry) []byte {
	if r := RoleOf(e); r.Foreign || r.Recipe() == Leader {
		return e.Data
	}
	_, payload, _ := bytes.Cut(e.Data, []byte("\n"))
	return payload
}

// WithPayload returns the line of JSON in data, followed by payload.
func WithPayload(data, payload []byte) []byte {
	line, _, _ := bytes.Cut(data, []byte("\n"))
	return slices.Concat(line, []byte("\n"), payload)
}

// Replace returns data with m as its line of JSON, and any payload kept.
func (m Meta) Replace(data []byte) []byte {
	if _, payload, found := bytes.Cut(data, []byte("\n")); found {
		return WithPayload(m.Encode(), payload)
	}
	return m.Encode()
}

// An AnswerError ends a wait without a grant. It is the payload that a holder has left in the waiter's entry.
type AnswerError struct{ Payload []byte }

func (AnswerError) Error() string { return "answered by the holder" }

// IsSurplus reports whether a permit's data has the mark of [WithSurplus].
func IsSurplus(data []byte) bool { return bytes.Contains(data, surplusMark) }

// SaysHeld reports whether a permit's data shows that it was granted, whatever the size is now.
func SaysHeld(data []byte) bool { return IsSurplus(data) || bytes.Contains(data, heldMark) }

// WithSurplus returns a permit's data with the mark that it holds beyond a size that has shrunk.
func WithSurplus(data []byte) []byte {
	pending, rest := CutRequest(data)
	if !bytes.HasPrefix(rest, []byte("{")) || IsSurplus(rest) {
		return data
	}
	return pending.In(slices.Concat([]byte("{"), surplusMark, []byte(","), rest[1:]))
}
