package casstore

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/interlock/interlock/internal/driver"
)

// A Session is a [driver.Session] on a [Backend].
type Session struct {
	backend Backend
	limits  Limits
	ttl     time.Duration
	events  driver.Events

	stop       context.CancelFunc
	tasks      sync.WaitGroup
	suspicious chan struct{}       // wakes the sweeper
	appearing  *semaphore.Weighted // held to make the presence

	mu       sync.Mutex
	over     bool
	owned    map[string]Key  // the documents that may have an entry of this session, by its ID
	disowned map[string]bool // own entries that count as removed, as their document was edited by hand or vanished
	writers  map[Key]*writer
	watched  map[Key]map[driver.Space]driver.Topic
	self     self
	mirror   mirror
	feed     feed
}

var _ interface {
	driver.Session
	driver.Catalog
} = (*Session)(nil)

// Connect starts a session. It writes nothing.
func Connect(ctx context.Context, backend Backend, limits Limits, cfg driver.SessionConfig) (*Session, error) {
	s := &Session{
		backend: backend, limits: limits, ttl: cfg.TTL, events: cfg.Events,
		suspicious: make(chan struct{}, 1), appearing: semaphore.NewWeighted(1),
		owned: map[string]Key{}, disowned: map[string]bool{},
		writers: map[Key]*writer{}, watched: map[Key]map[driver.Space]driver.Topic{},
		self: self{renewed: time.Now()},
	}
	life, stop := context.WithCancel(context.Background())
	s.stop = stop
	err := s.relist(ctx, false)
	var stream Stream
	if err == nil {
		stream, err = s.open(ctx, life)
	}
	if err != nil {
		stop()
		return nil, err
	}
	s.tasks.Go(func() { s.follow(life, stream) })
	s.tasks.Go(func() { s.sweep(life) })
	return s, nil
}

func (s *Session) TTL() time.Duration { return s.ttl }

func (s *Session) Close() {
	s.stop()
	s.tasks.Wait()
}

// attemptTime bounds a request that the session makes of its own accord.
func (s *Session) attemptTime() time.Duration { return max(s.ttl/3, time.Second) }

func (s *Session) key(t driver.Topic) Key { return s.backend.Key(Document, t.Name) }

// load returns the latest state of a document.
func (s *Session) load(ctx context.Context, key Key) (*document, error) {
	o, err := s.backend.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	return s.learn(o), nil
}

// learn takes note of a document in an answer.
func (s *Session) learn(o Object) *document {
	d := parse(o)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mirror.foresee(d)
	return d
}
