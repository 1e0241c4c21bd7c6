package sqlstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/interlock/interlock/internal/driver"
)

type store struct {
	Database
	links  atomic.Int64 // made so far
	opened atomic.Bool  // a session has started
}

// New returns the store in db.
func New(db Database) driver.Store { return &store{Database: db} }

// Close has nothing to free: sessions own the connections.
func (*store) Close() {}

func (s *store) Connect(ctx context.Context, cfg driver.SessionConfig) (driver.Session, error) {
	l, err := s.newLine(cfg)
	if err != nil {
		return nil, err
	}
	sess := &session{store: s, cfg: cfg, id: rand.Text(), line: l}
	notified, err := sess.open(ctx)
	if err != nil {
		l.close()
		if errors.Is(err, ErrReadOnly) && !s.opened.Load() {
			err = driver.Permanent(err)
		}
		return nil, err
	}
	s.opened.Store(true)
	if !notified {
		sess.poller = startPoller(cfg, sess.poll)
	}
	return sess, nil
}

// open writes the session's row, and reports whether the server pushes changes.
func (s *session) open(ctx context.Context) (notified bool, err error) {
	link := s.line.link
	if err := ensureSchema(ctx, link); err != nil {
		return false, err
	}
	if notifier, ok := link.(Notifier); ok {
		if notified, err = notifier.CanNotify(ctx); err != nil {
			return false, err
		}
	}
	_, err = decode(link.DoReserved(ctx, s.leaseCall(Open)))
	if errors.Is(err, ErrNoSchema) {
		err = incomplete(err)
	}
	return notified, err
}

// ensureSchema creates the schema only if it is missing, so that a user who may
// not create anything can use one that exists.
func ensureSchema(ctx context.Context, link Link) error {
	version, err := link.DoReserved(ctx, Call{Routine: Version})
	if errors.Is(err, ErrNoSchema) || err == nil && version == 0 {
		if err := link.Install(ctx); err != nil {
			return fmt.Errorf("create the tables and routines of interlock: %w", err)
		}
		version, err = link.DoReserved(ctx, Call{Routine: Version})
	}
	switch {
	case errors.Is(err, ErrNoSchema):
		return incomplete(err)
	case err != nil:
		return err
	case version == 0:
		return incomplete(errors.New("interlock_schema is empty"))
	case version != SchemaVersion:
		return driver.Permanent(fmt.Errorf(
			"the database has schema version %d, and this release of interlock knows only version %d: upgrade interlock",
			version, SchemaVersion))
	}
	return nil
}

func incomplete(cause error) error {
	return driver.Permanent(fmt.Errorf("only part of the schema exists; restore it, or drop the rest to start afresh: %w", cause))
}
