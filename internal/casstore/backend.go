// Package casstore makes a [driver.Session] out of a store that can only change one
// object conditionally: it has no sessions, no expiry and no transactions.
//
// Each name has one object, its document, with the queue and the records, so that a
// guarded write is one request. A session that has entries also has a presence, an
// object that it keeps changing. Whoever has seen a presence unchanged for its TTL
// deletes that version of it, and the entries of a missing presence are anyone's to remove.
//
// One watch feeds a mirror of all objects. The mirror is the source of events, and of
// the guess from which a write starts. Safety never rests on its being up to date.
package casstore

import (
	"context"
	"errors"
	"time"
)

// A Kind is what an object is for.
type Kind string

// The kinds.
const (
	Document Kind = "name"
	Presence Kind = "session"
)

// A Key identifies an object.
type Key struct {
	Kind Kind
	Name string
}

// Fields are an object's contents. Names are short words of ASCII, and values are UTF-8.
type Fields map[string]string

// These fields are for people to read, so a backend may give them a place of their own.
const (
	Holder  = "holder"  // an identity
	Renewed = "renewed" // a time in UTC, as [TimeFormat]
)

// TimeFormat is the layout of [Renewed].
const TimeFormat = "2006-01-02T15:04:05.000000Z"

// MaxVersion is the highest version whose tokens fit an int64.
const MaxVersion = 1<<53 - 1

// An Object is one state of what a key holds.
type Object struct {
	Key
	// Version is 0 if there is no object. Otherwise it is above that of every earlier write
	// to any object, deletions included.
	Version int64
	Fields  Fields
	// Age is how long ago a Presence was written at least, as far as wall clocks can tell, or 0.
	Age time.Duration
}

// A Patch changes some fields of an object in one atomic step. Conditions on fields
// let writers pass each other, where one on the version would starve the slowest.
type Patch struct {
	Version int64    // that the object must have, unless 0
	If      Fields   // that it must have
	Remove  []string // fields that it must have too
	Set     Fields
	Stamp   []string // fields that are set to the version that the patch replaces, in decimal
}

// A Change is what a watch reports. One with the zero Key only says how far the watch has got.
type Change struct {
	Object
	Deleted bool
}

// A Stream yields every change after some version, in order.
type Stream interface {
	// Next waits for a change. It returns ErrTooOld if the store no longer has it.
	Next() (Change, error)
	Close()
}

// ErrTooOld says that a store has discarded the changes that a watch asked for.
var ErrTooOld = errors.New("the store's history does not reach back to the watch")

// A Backend is one session's way to the objects under one root. Each call makes one attempt,
// and its errors are read as package driver says. A write whose conditions do not hold, or
// whose object is missing, returns driver.ErrConflict.
type Backend interface {
	// Key returns the key of the object for a name, which may hold any text.
	Key(kind Kind, name string) Key

	// Get returns the latest state.
	Get(ctx context.Context, key Key) (Object, error)
	// List returns all objects as they were at a version, which is the latest if fresh is set.
	List(ctx context.Context, fresh bool) ([]Object, int64, error)
	// Watch returns once the store has accepted the watch, which lasts until ctx ends.
	Watch(ctx context.Context, after int64) (Stream, error)

	// Create makes an object where there is none.
	Create(ctx context.Context, key Key, fields Fields) (Object, error)
	Patch(ctx context.Context, key Key, p Patch) (Object, error)
	// Delete removes an object if it has the version, or whichever it has if that is 0.
	// It returns driver.ErrGone if there is none.
	Delete(ctx context.Context, key Key, version int64) error
}

// Limits keep a document within what the store takes. The sizes of queue and records
// count names and values of fields, and data that is not text takes a third more there.
type Limits struct {
	Store   string // for errors
	Queue   int    // bytes in one name's entries
	Records int    // bytes in one name's records
	Parties int    // in a round of a double barrier, each of which has up to five entries
}
