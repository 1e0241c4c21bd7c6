// Package sqlstore is what the PostgreSQL and MySQL drivers share: sessions,
// queues and records on top of stored routines, and watching by polling.
//
// Each operation is one call of a routine that commits on the server before it
// answers. So a client that stalls at any byte holds no row lock.
package sqlstore

import (
	"context"
	"crypto/sha256"
	"errors"
	"time"

	"github.com/interlock/interlock/internal/driver"
)

// SchemaVersion is the version of the tables and routines that this code uses.
const SchemaVersion = 1

// PoolSize is how many connections a session uses beside the reserved one.
const PoolSize = 4

// IdleTime is how long a pool that a driver owns keeps an unused connection.
const IdleTime = time.Minute

// ErrNoSchema says that a table or routine is missing.
var ErrNoSchema = errors.New("the tables or routines of interlock are missing")

// ErrReadOnly says that the server takes no writes. That is permanent only before
// a store's first session; later it is how a failover looks.
var ErrReadOnly = errors.New("the server is a read-only replica or the database is read-only")

// ErrNoConnection says that a pool gave no connection, so that nothing was sent.
var ErrNoConnection = errors.New("no connection")

// A Database is one configured server.
type Database interface {
	Location() driver.Location
	// Merges reports whether it has the routines ClaimAll and ReleaseAll, and so needs no Claim.
	Merges() bool
	// NewLink does no I/O.
	NewLink(LinkConfig) (Link, error)
}

// LinkConfig is what a link gets from its session.
type LinkConfig struct {
	driver.SessionConfig
	// Sockets dials every connection that the link owns.
	Sockets *Sockets
	// SawTime takes a time that the server has pushed, before the news that came with it is reported.
	SawTime func(micros int64)
	// Secret returns what the server signs its news with, or "".
	Secret func() string
	// Unflushed reports whether the session has made releases that a crash could undo. A
	// [Notifier] must then report Reset after any crash, so that they are made again.
	Unflushed func() bool
	// Serial counts the database's earlier links, for trying hosts in turn.
	Serial int
}

// A Link is a session's connections: a pool, and one reserved for heartbeats.
// Its errors follow package driver, and wrap ErrNoSchema or ErrReadOnly if due.
type Link interface {
	driver.Pool
	Inspector
	// Do makes a call through the pool, at most Connections at a time. If that fails to
	// give a connection, or is lent and has none free, the error wraps ErrNoConnection.
	Do(context.Context, Call) (Answer, error)
	// DoReserved is Do on the reserved connection. Calls never overlap.
	DoReserved(context.Context, Call) (Answer, error)
	// Locate fixes where the tables are, unless an earlier link of the database has
	// settled that. It comes before the other calls, and again after Install.
	Locate(context.Context) error
	// Install sets up or upgrades the schema, or returns nil if another client just did.
	Install(context.Context) error
	// DropIdle discards the idle connections of a pool that outlives the link.
	DropIdle()
	// Close frees what the link opened and waits for its goroutines.
	Close()
}

// A Watcher turns changes of topics into events, as [driver.Session] describes.
type Watcher interface {
	Watch(context.Context, driver.Topic) error
	Unwatch(driver.Topic)
}

// A Notifier is a link to a server that may push changes, of single entries too.
type Notifier interface {
	// CanNotify reports whether Watcher works. If not, the session polls.
	CanNotify(context.Context) (bool, error)
	Watcher() Watcher
}

// A Call is one use of a routine.
type Call struct {
	Routine Routine
	// Args are int64, bool, string or non-nil []byte, or for a routine with Arrays slices of those but bool.
	Args []any
	// Row is called for each row of a routine that has rows, or once with its arrays.
	Row func(Row) error
}

// An Answer is what a routine gives beside its rows.
type Answer struct {
	Outcome int64
	// Time is the server's, in microseconds, read after the rows. It is 0 for a routine without.
	Time int64
}

// A Row is the current row of a result.
type Row interface{ Scan(dest ...any) error }

// A Routine answers with one integer, its outcome, or with rows, or with both in
// that order. Rows are read after the writes have committed. One that serves several
// callers takes arrays, and has arrays after its outcome.
type Routine struct {
	Name                  string
	Outcome, Rows, Arrays bool
}

// The routines. The schemas describe their arguments and answers.
var (
	Version = Routine{Name: "version", Outcome: true}
	Beat    = Routine{Name: "beat", Outcome: true, Rows: true}
	Fence   = Routine{Name: "fence", Outcome: true}
	End     = Routine{Name: "end", Outcome: true}
	Reap    = Routine{Name: "reap", Outcome: true}
	Claim   = Routine{Name: "claim", Outcome: true, Rows: true}
	Update  = Routine{Name: "update", Outcome: true}
	Remove  = Routine{Name: "remove", Outcome: true}
	Swap    = Routine{Name: "swap", Outcome: true}
	List    = Routine{Name: "list", Rows: true}
	Read    = Routine{Name: "read", Rows: true}
	Names   = Routine{Name: "names", Rows: true}
	Owned   = Routine{Name: "owned", Rows: true}
	Get     = Routine{Name: "get", Rows: true}
	Poll    = Routine{Name: "poll", Rows: true}
)

// The routines of a database that merges writes.
var (
	ClaimAll   = Routine{Name: "claim_all", Outcome: true, Arrays: true}
	ReleaseAll = Routine{Name: "release_all", Outcome: true, Arrays: true}
)

// The routines that only a [Notifier] has.
var (
	Page  = Routine{Name: "page", Rows: true}
	Ahead = Routine{Name: "ahead", Rows: true}
)

var (
	errFenced       = errors.New("the claim was sent before a fence")
	errUnknownLapse = errors.New("the database has had a failover or a step of its clock")
)

// refusals are the negative outcomes.
var refusals = map[int64]error{
	-1: driver.ErrExpired,
	-2: driver.ErrGone,
	-3: driver.ErrConflict,
	-4: errFenced,
	-5: errUnknownLapse,
}

// A Key stands for a topic in indexes, polls and notifications.
type Key [sha256.Size]byte

// KeyOf returns the SHA-256 hash of t's space and name, as in "queue/a/b".
func KeyOf(t driver.Topic) Key { return sha256.Sum256([]byte(string(t.Space) + t.Name)) }

// Stripes is the number of token counters, and of notification channels.
const Stripes = 256

// Stripe returns the counter and channel that serve k.
func (k Key) Stripe() int { return int(k[0]) }

func keyArg(t driver.Topic) []byte {
	key := KeyOf(t)
	return key[:]
}

// notNil keeps empty data from being taken for NULL.
func notNil(data []byte) []byte {
	if data == nil {
		return []byte{}
	}
	return data
}
