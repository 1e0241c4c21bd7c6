package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/interlock/interlock/internal/batch"
	"github.com/interlock/interlock/internal/driver"
)

type store struct {
	Database
	links   atomic.Int64 // made so far
	opened  atomic.Bool  // a session has started
	witness witness
}

// New returns the store in db.
func New(db Database) driver.Store { return &store{Database: db} }

// Close has nothing to free: sessions own the connections.
func (*store) Close() {}

func (s *store) Connect(ctx context.Context, cfg driver.SessionConfig) (driver.Session, error) {
	sess := &session{store: s, cfg: cfg, id: driver.NewSessionID(cfg.TTL)}
	l, err := sess.newLine()
	if err != nil {
		return nil, err
	}
	if sess.line = l; s.Merges() {
		sess.claims, sess.releases = batch.NewSender(mergeLimits, sess.sendClaims), batch.NewSender(mergeLimits, sess.sendReleases)
	}
	notified, err := sess.open(ctx)
	if err != nil {
		l.close()
		if errors.Is(err, ErrReadOnly) && !s.opened.Load() {
			err = driver.Permanent(err)
		}
		return nil, err
	}
	s.opened.Store(true)
	if notified {
		return pager{sess}, nil
	}
	sess.poller = startPoller(cfg, sess.poll)
	return sess, nil
}

// open writes the session's row, and reports whether the server pushes changes.
func (s *session) open(ctx context.Context) (notified bool, err error) {
	link := s.line.link
	if err := link.Locate(ctx); err != nil {
		return false, err
	}
	if notifier, ok := link.(Notifier); ok {
		if notified, err = notifier.CanNotify(ctx); err != nil {
			return false, err
		}
	}
	// Only what is missing is installed, so that a user who may create nothing can use what exists.
	if err = s.start(ctx); errors.Is(err, ErrNoSchema) {
		if err := link.Install(ctx); err != nil {
			return false, err
		}
		if err := link.Locate(ctx); err != nil {
			return false, err
		}
		if err = s.start(ctx); errors.Is(err, ErrNoSchema) {
			err = incomplete(err)
		}
	}
	return notified, err
}

func (s *session) start(ctx context.Context) error {
	switch version, err := s.line.link.DoReserved(ctx, Call{Routine: Version}); {
	case err != nil:
		return err
	case version.Outcome == 0:
		return fmt.Errorf("%w: interlock_schema is empty", ErrNoSchema)
	case version.Outcome != SchemaVersion:
		return driver.Permanent(fmt.Errorf(
			"the database has schema version %d, and this release of interlock knows only version %d: upgrade interlock",
			version.Outcome, SchemaVersion))
	}
	return s.beatVia(ctx, s.line.link.DoReserved, true)
}

func incomplete(cause error) error {
	return driver.Permanent(fmt.Errorf("only part of the schema exists; restore it, or drop the rest to start afresh: %w", cause))
}
