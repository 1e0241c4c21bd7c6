package casstore

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/entry"
)

// The fields of documents and presences.
const (
	nameField  = "name"
	afterField = "after" // the version that our latest patch replaced
	freshField = "fresh" // "true" until the first patch, and then "false"
	bornField  = "born"  // the version that the first patch replaced
	ttlField   = "ttl"

	entryPrefix = "entry." // and an entry's UUID: its presence, index, rest of the ID, and data
	placePrefix = "place." // and the UUID: the version that the entry's patch replaced, or "0"
	stampPrefix = "stamp." // and a space: a record's stamp
	dataPrefix  = "data."  // and the space: its data
)

// tokensPerWrite is how many entries one write can add.
const tokensPerWrite = 1000

// A document is one state of a name's object. It is never changed.
type document struct {
	Object
	entries []storedEntry // oldest first
}

type storedEntry struct {
	driver.Entry
	owner Key // its presence
	place int64
	index int // among the entries of one write
}

func (e storedEntry) field() string      { return entryPrefix + driver.UUID(e.ID) }
func (e storedEntry) placeField() string { return placePrefix + driver.UUID(e.ID) }

func (e storedEntry) encode() string {
	return fmt.Sprintf("%s %d %s %s", e.owner.Name, e.index, e.ID[len(driver.UUID(e.ID)):], encodeData(e.Data))
}

// encodeData keeps text readable, and marks which form it chose.
func encodeData(data []byte) string {
	if utf8.Valid(data) {
		return "t" + string(data)
	}
	return "b" + base64.StdEncoding.EncodeToString(data)
}

func decodeData(text string) ([]byte, bool) {
	if plain, ok := strings.CutPrefix(text, "t"); ok {
		return append([]byte{}, plain...), true
	}
	encoded, ok := strings.CutPrefix(text, "b")
	data, err := base64.StdEncoding.DecodeString(encoded)
	return data, ok && err == nil
}

// parse leaves out entries that are malformed. Only an edit by hand makes one, and its owner
// then counts it as removed too.
//
// An entry's token comes from a version that is no later than that of its write, and later than
// that of any earlier write. So tokens rise even after the object was deleted and made anew.
func parse(o Object) *document {
	d := &document{Object: o}
	born, settled := d.born()
	if !settled {
		born = o.Version
	}
	for field, value := range o.Fields {
		uuid, isEntry := strings.CutPrefix(field, entryPrefix)
		if !isEntry {
			continue
		}
		e, ok := parseEntry(uuid, value, o.Fields[placePrefix+uuid])
		if !ok {
			continue
		}
		if e.Token = born * tokensPerWrite; e.place > 0 {
			e.Token = (e.place + 1) * tokensPerWrite
		}
		e.Token += int64(e.index)
		d.entries = append(d.entries, e)
	}
	slices.SortFunc(d.entries, func(a, b storedEntry) int {
		return cmp.Or(cmp.Compare(a.place, b.place), cmp.Compare(a.index, b.index), strings.Compare(a.ID, b.ID))
	})
	return d
}

func parseEntry(uuid, value, place string) (e storedEntry, ok bool) {
	parts := strings.SplitN(value, " ", 4)
	if _, ours := driver.ParseID(uuid); !ours || driver.UUID(uuid) != uuid || len(parts) < 4 || parts[0] == "" {
		return e, false
	}
	e.ID, e.owner = uuid+parts[2], Key{Presence, parts[0]}
	index, indexErr := strconv.ParseUint(parts[1], 10, 16)
	version, placeOK := parseVersion(place)
	e.index, e.place = int(index), version
	e.Data, ok = decodeData(parts[3])
	return e, ok && placeOK && indexErr == nil && index < tokensPerWrite
}

func parseVersion(text string) (int64, bool) {
	version, err := strconv.ParseInt(text, 10, 64)
	return version, err == nil && version >= 0 && version <= MaxVersion
}

// born returns the version with which the object was made, if a patch has recorded it.
func (d *document) born() (version int64, settled bool) {
	version, ok := parseVersion(d.Fields[bornField])
	return version, ok && version > 0 && d.Fields[freshField] == "false"
}

func (d *document) find(id string) (storedEntry, bool) {
	i := slices.IndexFunc(d.entries, func(e storedEntry) bool { return e.ID == id })
	if i < 0 {
		return storedEntry{}, false
	}
	return d.entries[i], true
}

// bytesUnder returns the size of the fields that have one of the prefixes.
func (d *document) bytesUnder(prefixes ...string) (n int) {
	for field, value := range d.Fields {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(field, prefix) }) {
			n += len(field) + len(value)
		}
	}
	return n
}

func (d *document) recordBytes() int { return d.bytesUnder(stampPrefix, dataPrefix) }

func (d *document) record(space driver.Space) (driver.Record, error) {
	stamp := d.Fields[stampPrefix+string(space)]
	if stamp == "" {
		return driver.Record{}, nil
	}
	data, ok := decodeData(d.Fields[dataPrefix+string(space)])
	if !ok {
		return driver.Record{}, fmt.Errorf("%w: the data in %s is malformed", driver.ErrMismatch, d.Name)
	}
	return driver.Record{Stamp: stamp, Data: data}, nil
}

// holderOf returns what the field Holder should say of a queue.
func holderOf(entries []storedEntry) string {
	if len(entries) == 0 {
		return ""
	}
	return entry.MetaOf(entries[0].Entry).Identity
}

// isUntidy reports whether the object should be deleted, or names the wrong holder.
func (d *document) isUntidy() bool {
	return d.Version != 0 && (len(d.entries) == 0 && d.recordBytes() == 0 || d.Fields[Holder] != holderOf(d.entries))
}

// editedByHand reports whether a stranger changed our fields between two states of an object.
// Each patch of ours records the version that it replaced. Unless the states are adjacent, a
// patch of ours between them hides the edit.
func editedByHand(before, after Object, adjacent bool) bool {
	ours := after.Fields[afterField] == strconv.FormatInt(before.Version, 10) ||
		!adjacent && after.Fields[afterField] != before.Fields[afterField]
	return before.Version != 0 && after.Version != 0 && !ours && !maps.Equal(before.Fields, after.Fields)
}
