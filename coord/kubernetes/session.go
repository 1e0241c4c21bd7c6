package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/interlock/interlock/internal/casstore"
	"github.com/interlock/interlock/internal/driver"
)

// maxCalls bounds the requests in flight, renewals and the watch aside. They share one connection.
const maxCalls = 64

// A session adds to casstore's the care of its connections, and the shared Leases.
type session struct {
	*casstore.Session
	api    *api
	shares *shares
}

var _ interface {
	driver.Pool
	driver.Lessor
	driver.Examiner
} = (*session)(nil)

func (s *store) Connect(ctx context.Context, cfg driver.SessionConfig) (driver.Session, error) {
	a := &api{store: s, login: cfg.Credentials, routing: semaphore.NewWeighted(1)}
	shares := newShares(a, cfg)
	b := backend{a, shares.saw}
	inner, err := b.connect(ctx, cfg)
	if err != nil {
		a.leave(a.route.Load())
		return nil, err
	}
	return &session{inner, a, shares}, nil
}

// connect proves the rights, in a client's first session only: after an outage every pod connects at once.
func (b backend) connect(ctx context.Context, cfg driver.SessionConfig) (*casstore.Session, error) {
	key, dryRun := b.Key(casstore.Presence, "none"), url.Values{"dryRun": {"All"}}
	try := func(req request) error {
		if _, _, err := call[lease](vital(ctx), b.api, req); !errors.Is(err, driver.ErrGone) && !errors.Is(err, driver.ErrConflict) {
			return err
		}
		return nil
	}
	var trying errgroup.Group
	if !b.proven.Load() {
		// The first goes alone, so that the others find its connection.
		if err := try(request{method: http.MethodPost, query: dryRun, body: b.layout.newLease(key)}); err != nil {
			return nil, err
		}
		trying.Go(func() error { return try(request{method: http.MethodGet, name: key.Name}) })
		trying.Go(func() error {
			return try(request{method: http.MethodPatch, name: key.Name, query: dryRun, body: jsonPatch{}})
		})
		trying.Go(func() error {
			return try(request{method: http.MethodDelete, name: key.Name, query: dryRun, body: deleteOptions{DryRun: dryRun["dryRun"]}})
		})
	}
	inner, err := casstore.Connect(ctx, b, limits, cfg)
	if err = cmp.Or(trying.Wait(), err); err != nil {
		if inner != nil {
			inner.Close()
		}
		return nil, err
	}
	b.proven.Store(true)
	return inner, nil
}

func (*session) Connections() int { return maxCalls }

// unlessSilent runs fn, and gives up the connections if that times out with no answer to anything.
func (s *session) unlessSilent(ctx context.Context, fn func() error) error {
	r, err := s.api.currentRoute(ctx)
	if err != nil {
		return err
	}
	answers := r.answers.Load()
	if err = fn(); errors.Is(err, context.DeadlineExceeded) && r.answers.Load() == answers {
		s.api.leave(r)
	}
	return err
}

func (s *session) Renew(ctx context.Context) (since time.Time, err error) {
	ctx = vital(ctx)
	err = s.unlessSilent(ctx, func() (err error) {
		if since, err = s.Session.Renew(ctx); err == nil {
			since, err = s.shares.renew(ctx, since)
		}
		return err
	})
	return since, err
}

func (s *session) Remove(ctx context.Context, t driver.Topic, e driver.Entry) error {
	if err := s.shares.vacate(ctx, e.ID); err != nil {
		return err
	}
	return s.Session.Remove(ctx, t, e)
}

func (s *session) End(ctx context.Context) error {
	ctx = vital(ctx)
	return s.unlessSilent(ctx, func() error {
		vacating := s.shares.vacateAll(ctx)
		if err := s.Session.End(ctx); err != nil {
			return err
		}
		return vacating
	})
}

func (s *session) Close() {
	s.Session.Close()
	s.api.leave(s.api.route.Load())
}
