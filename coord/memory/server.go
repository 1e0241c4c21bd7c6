package memory

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/interlock/interlock/internal/driver"
)

var errCut = errors.New("the client is cut off")

// A server is the data of one store. It has no goroutine or timer, which would
// tie it to one synctest bubble: sessions expire when someone looks.
type server struct {
	mu       sync.Mutex
	token    int64
	sessions map[*session]struct{}
	queues   map[driver.Topic][]entry
	records  map[driver.Topic]driver.Record
}

type entry struct {
	driver.Entry
	owner *session
}

func newServer() *server {
	return &server{
		sessions: map[*session]struct{}{}, queues: map[driver.Topic][]entry{}, records: map[driver.Topic]driver.Record{},
	}
}

// tell sends an event to the reachable sessions that watch t.
func (srv *server) tell(t driver.Topic, event func(driver.Events)) {
	for s := range srv.sessions {
		if s.watches[t] && s.cuts == 0 {
			event(s.events)
		}
	}
}

func (srv *server) remove(t driver.Topic, doomed func(entry) bool) {
	var ids []string
	srv.queues[t] = slices.DeleteFunc(srv.queues[t], func(e entry) bool {
		if doomed(e) {
			ids = append(ids, e.ID)
			return true
		}
		return false
	})
	if len(srv.queues[t]) == 0 {
		delete(srv.queues, t)
	}
	if ids != nil {
		srv.tell(t, func(e driver.Events) { e.Removed(t, ids...) })
	}
	for _, id := range ids {
		single := driver.Topic{Space: t.Space, Name: t.Name, Entry: id}
		srv.tell(single, func(e driver.Events) { e.Changed(single) })
	}
}

func (srv *server) expire(s *session) {
	delete(srv.sessions, s)
	if s.cuts == 0 {
		s.events.Expired()
	}
	for t := range srv.queues {
		srv.remove(t, func(e entry) bool { return e.owner == s })
	}
}

// reap expires the sessions that are due, and returns the time until the next is.
func (srv *server) reap(next time.Duration) time.Duration {
	for s := range srv.sessions {
		if left := time.Until(s.deadline); left > 0 {
			next = min(next, left)
		} else {
			srv.expire(s)
		}
	}
	return next
}

// A link is one client's way to a server. The server's mutex guards it.
type link struct {
	*server
	location driver.Location
	cuts     int
}

func (l *link) Location() driver.Location { return l.location }

func (l *link) Close() {}

func (l *link) Connect(_ context.Context, cfg driver.SessionConfig) (driver.Session, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cuts > 0 {
		return nil, errCut
	}
	s := &session{link: l, ttl: cfg.TTL, deadline: time.Now().Add(cfg.TTL), events: cfg.Events, watches: map[driver.Topic]bool{}}
	l.sessions[s] = struct{}{}
	return s, nil
}

func (l *link) ownSessions() (own []*session) {
	for s := range l.sessions {
		if s.link == l {
			own = append(own, s)
		}
	}
	return own
}
