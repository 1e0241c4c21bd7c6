// Package driver is the boundary between the engine and the stores.
//
// A driver offers sessions, ordered queues of session-bound entries, records
// that are swapped by stamp, and hints that something changed. It makes one
// attempt per call. Retries, deadlines, validation, grant rules and telemetry
// belong to the engine.
//
// Every method that takes a context returns promptly when it ends, and is safe
// for concurrent use. See [Permanent] for how errors are read.
package driver

import (
	"context"
	"log/slog"
	"time"
)

// A Store is one configured deployment. Making one does no I/O.
type Store interface {
	// Location says where the store is. The engine reads neither login nor Params.
	Location() Location

	// Connect starts a session. It proves that the store is reachable, writable
	// and accepts the login. The session outlives ctx.
	Connect(ctx context.Context, cfg SessionConfig) (Session, error)

	// Close frees what the store opened itself, after every session was closed,
	// and returns once its goroutines have ended.
	Close()
}

// A Cramped store takes smaller values than [MaxValue]. It must leave room for what recipes wrap one in.
type Cramped interface {
	MaxValue() int
}

// SessionConfig is what the engine asks of a new session.
type SessionConfig struct {
	TTL    time.Duration
	Events Events
	Logger *slog.Logger
	// Accept is what the options and the URL accept between them.
	Accept Accept
	// Credentials, if set, replaces the configured login. The driver calls it for
	// each login, and again after a refusal, under none of its locks.
	Credentials Credentials
	// Entries returns the IDs of the entries that the session must keep, by topic. Each is among
	// them from before its Enqueue. It never waits on the driver, and may be nil if there are none.
	Entries func() map[Topic][]string
}

// Credentials returns the login for host, which is "host:port" or a socket's path.
// Its errors are passing ones, and apply nothing.
type Credentials func(ctx context.Context, host string) (user, password string, err error)

// A Session owns entries: the store removes them when the session ends, and
// accepts no new ones afterwards, however late the request arrives.
type Session interface {
	// TTL is the lifetime that the store granted.
	TTL() time.Duration

	// Renew extends the session and returns an instant such that the store
	// cannot expire it before that instant plus TTL. This is at best the time at
	// which the request was sent, and it must be confirmed by whoever decides
	// expiry. It returns ErrExpired if the session is over. Calls never overlap.
	//
	// If ctx times out with no sign of life from the server, the driver gives up
	// its connection, so that calls in flight fail and later ones try afresh, on
	// the next server if there are several.
	Renew(ctx context.Context) (since time.Time, err error)

	// End removes the session and its entries from the store. It may be called
	// again after an error. A session that is already over gives nil.
	End(ctx context.Context) error

	// Close frees local resources without waiting on the network, and returns
	// once the session's goroutines have ended. No call overlaps or follows it,
	// and nothing keeps the session alive afterwards.
	Close()

	Queues
	Records

	// Watch asks for events about t until Unwatch or [Events.Reset]. Once it has
	// returned, every change that a later List or Get of t does not show is
	// reported; Changed may be withheld from then until the next such read.
	// Watch and Unwatch never overlap for one topic, and both are idempotent.
	Watch(ctx context.Context, t Topic) error

	// Unwatch ends a Watch without waiting for the store's answer.
	Unwatch(t Topic)
}

// Queues are ordered lists of entries. A queue without entries leaves nothing
// in the store. Queues are independent even if one name is a prefix of another.
type Queues interface {
	// Enqueue appends an entry owned by the session, and returns it. If
	// c.WantList is set, it also returns a listing that was made after that.
	// It returns ErrExpired if the session is over. The engine never repeats a
	// claim, so that no ID comes back after its removal.
	Enqueue(ctx context.Context, t Topic, c Claim) (own Entry, listing []Entry, err error)

	// List returns the queue at one instant, oldest entry first, with every write that
	// anyone finished before the call. An entry that it omits is gone for good or is
	// behind all that it shows. kind is the caller's recipe, for layouts that keep
	// recipes apart, or Unknown for all of them.
	List(ctx context.Context, t Topic, kind Kind) ([]Entry, error)

	// Read returns an entry with its Data and Token, or ErrGone. After an Enqueue
	// of unknown outcome, e has only its ID.
	Read(ctx context.Context, t Topic, e Entry) (Entry, error)

	// Rewrite replaces the data of any session's entry, keeping its place, token
	// and owner, or returns ErrGone. Unless e.Data is nil, it does so only if that
	// is the stored data, in one atomic step, and otherwise returns ErrConflict.
	Rewrite(ctx context.Context, t Topic, e Entry, data []byte) error

	// Remove deletes any session's entry, or returns ErrGone. e is as for Read.
	Remove(ctx context.Context, t Topic, e Entry) error

	// Names returns the names at or below prefix ("" for all) that have entries,
	// in any order.
	Names(ctx context.Context, prefix string) ([]string, error)
}

// Records are small persistent values.
type Records interface {
	// Get returns the latest record, or the zero Record if there is none. In the
	// Sizes space it need only be as recent as what the session has written, read or been told.
	Get(ctx context.Context, t Topic) (Record, error)

	// Swap applies s in one atomic step. It returns ErrGone if the guard is not
	// live, else ErrConflict if the stored stamp is not s.Old. A store that may
	// forget records returns [MayLoseData], unless s deletes, s is Transient or the
	// risk was accepted.
	Swap(ctx context.Context, t Topic, s Swap) error
}

// Events receives what a session learns unasked. Its methods never block or
// call the driver, so a driver may call them from any goroutine, under its own
// locks. They cover the session's own writes too. Needless calls of Doubt,
// Changed and Reset only cost a read.
type Events interface {
	// Removed reports entries that are gone for good. The engine grants locks on
	// this alone, so removals must be reported in the store's order, with those
	// of one atomic step in one call, and none skipped without a Reset first.
	// A driver that cannot promise this calls Doubt instead. ZooKeeper splits a
	// step that someone made by hand, which its page lists as a limit.
	Removed(t Topic, ids ...string)

	// Doubt reports that an entry was rewritten or may be gone. An empty id
	// stands for any entry of the queue.
	Doubt(t Topic, id string)

	// Rewritten reports that an entry's data changed. It says nothing of removals,
	// and so costs less than Doubt, which may stand for it.
	Rewritten(t Topic, id string)

	// Changed reports that a queue gained an entry, that a record was swapped, or
	// that the Entry of a topic is gone. A [Follower] may use it for any change to a
	// watched queue, since no hold or place depends on that watch.
	Changed(t Topic)

	// Reset reports that events may have been missed, or that the connection is
	// back. Every Watch and Follow is void; the engine repeats those it needs, and
	// has an [Inventory] remove the entries that came back.
	Reset()

	// Lapsed reports that the store may have forgotten a grant or ended a session
	// early. It must come before any listing or removal that the lapse could have
	// falsified, also from within Connect. It may be repeated, at the cost of
	// reading the affected queues again, and an old lapse costs nothing.
	Lapsed(Lapse)

	// Expired reports that the store has ended the session.
	Expired()
}

// A Follower is a session that watches single entries. Waiters and holders then
// follow their own entry and a few ahead of it instead of watching the queue.
type Follower interface {
	// Follow is Read, and also asks for one Removed or Doubt event when the entry
	// next changes. The engine takes ErrGone for a Removed event. So it returns
	// ErrConflict instead if another entry may have taken the place, or if an
	// earlier removal may not have been reported yet.
	Follow(ctx context.Context, t Topic, e Entry) (Entry, error)

	// Relist is List, but need only be as recent as what the session has written,
	// read or been told.
	Relist(ctx context.Context, t Topic, kind Kind) ([]Entry, error)

	// Unfollow drops interest in every entry of t, without waiting. A Follow
	// that overlaps it may or may not last.
	Unfollow(t Topic)
}

// A Pager is a session that can read part of a queue and watch a single entry, so that
// a place in a long queue costs no more than one in a short queue. It is no [Follower].
//
// Its Enqueue lists Claim.Range. Its Watch takes a topic with an Entry, and then reports
// Changed for that topic when the entry is removed, and nothing about other entries.
type Pager interface {
	// Page is List for the entries in r.
	Page(ctx context.Context, t Topic, r Range) ([]Entry, error)

	// Ahead returns some of the n entries just ahead of e, oldest first, or ErrGone if e
	// does not exist. It leaves out those whose removal a Watch would not report, and may
	// leave out Data. e has its Token. No grant rests on the answer.
	Ahead(ctx context.Context, t Topic, e Entry, n int) ([]Entry, error)
}

// A Reaper is a session on a store where expiry happens only when someone looks.
// There, Enqueue and List remove expired entries before they answer, and the
// engine calls Reap while it waits for anything.
type Reaper interface {
	// Reap removes all expired sessions and their entries, causing the usual
	// events, and returns how soon the next session could expire.
	Reap(ctx context.Context) (next time.Duration, err error)
}

// An Inventory is a session on a store that can forget a removal, and so bring
// an entry back. Nobody else would remove it while the session lives.
type Inventory interface {
	// Owned returns the IDs of the session's entries, by topic.
	Owned(ctx context.Context) (map[Topic][]string, error)
}

// A Pool is a session whose requests take turns on a few connections. Its Watch
// takes no turn, unless it is a [Follower] too.
type Pool interface {
	// Connections is how many requests it can serve at a time, beside Renew and
	// its own polls, which must not wait for them. The engine sends no more than
	// that, and keeps a quarter of them, and at least one, for urgent requests.
	Connections() int
}

type urgentKey struct{}

// Urgent marks the context of a request that frees a lock, or that a holder or
// the next in line waits for.
func Urgent(ctx context.Context) context.Context { return context.WithValue(ctx, urgentKey{}, true) }

// IsUrgent reports whether ctx is [Urgent]. Such a request must not wait for
// connections that others can use up, as the owner of a lent pool can.
func IsUrgent(ctx context.Context) bool { return ctx.Value(urgentKey{}) != nil }

// A Promoter is a session whose layout has a Permit take a second step before it holds.
// Listings show the promoted permits first, and the others in the order of their arrival.
// A permit that is not promoted is never reported as removed, only as in doubt, since
// it may have been promoted instead.
type Promoter interface {
	// Promote makes e a holder, with e.Data and a new Token. The engine calls it only for
	// the first permit that is not promoted, not counting entries that the session is
	// removing. It is idempotent, and returns ErrGone if
	// the entry does not exist. The session's Follow of e ends without an event.
	Promote(ctx context.Context, t Topic, e Entry) (Entry, error)
}

// A Downgrader is a session whose layout tells a Reader from a Writer by more than its data.
type Downgrader interface {
	// Downgrade turns a Writer entry into a Reader entry with the same ID and
	// place, in one step. It is idempotent, and returns ErrGone if neither exists.
	// e.Data makes it conditional, as for Rewrite.
	Downgrade(ctx context.Context, t Topic, e Entry, data []byte) (Entry, error)
}

// As returns s as one of the optional interfaces above. A session that wraps another
// has those of the inner one too, if it has the method Unwrap() Session.
func As[T any](s Session) (capability T, ok bool) {
	for s != nil {
		if capability, ok = s.(T); ok {
			break
		}
		wrapper, wraps := s.(interface{ Unwrap() Session })
		if !wraps {
			break
		}
		s = wrapper.Unwrap()
	}
	return capability, ok
}
