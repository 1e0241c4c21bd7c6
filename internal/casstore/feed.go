package casstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/interlock/interlock/internal/driver"
)

var errStalled = errors.New("the store's watch has stopped reporting changes")

// A feed is the state of the session's one watch.
type feed struct {
	fault error                   // why it is down, or nil
	end   context.CancelCauseFunc // ends the stream
	heard time.Time               // of its last change
	// echo is the version of a heartbeat that it has yet to report, and echoSince when that was written.
	echo      int64
	echoSince time.Time
}

func (s *Session) Watch(_ context.Context, t driver.Topic) error {
	key := s.key(t)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.feed.fault != nil { // as text, since the watch is tried again whatever the fault
		return fmt.Errorf("watching the store: %s", s.feed.fault.Error())
	}
	if s.watched[key] == nil {
		s.watched[key] = map[driver.Space]driver.Topic{}
	}
	if s.watched[key][t.Space] = t; t.Space == driver.Queue && !s.self.stored {
		s.suspect() // an idle session left the tidying to others
	}
	return nil
}

func (s *Session) Unwatch(t driver.Topic) {
	key := s.key(t)
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.watched[key], t.Space); len(s.watched[key]) == 0 {
		delete(s.watched, key)
	}
}

// relist replaces the mirror. The watch must be down, as no events are reported.
func (s *Session) relist(ctx context.Context, fresh bool) error {
	objects, version, err := s.backend.List(ctx, fresh)
	if err != nil {
		return err
	}
	next := mirror{position: version, documents: map[Key]*document{}, presences: map[Key]sighting{}, ahead: map[Key]*document{}}
	for _, o := range objects {
		if o.Kind == Document {
			next.documents[o.Key] = parse(o)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, before := range s.mirror.documents {
		if after := next.documents[key]; after == nil || editedByHand(before.Object, after.Object, false) {
			s.disown(before)
		}
	}
	for _, o := range objects {
		if known := s.mirror.presences[o.Key]; known.Version == o.Version {
			next.presences[o.Key] = known
		} else if o.Kind == Presence {
			next.sight(o)
		}
	}
	s.mirror = next
	s.suspect()
	return nil
}

// open starts a stream that lasts as long as life, unless ctx ends before it has started.
func (s *Session) open(ctx, life context.Context) (Stream, error) {
	streaming, end := context.WithCancelCause(life)
	s.mu.Lock()
	position := s.mirror.position
	s.mu.Unlock()

	stop := context.AfterFunc(ctx, func() { end(ctx.Err()) })
	stream, err := s.backend.Watch(streaming, position)
	if stop(); err != nil {
		end(err)
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.feed = feed{end: end}
	return stream, nil
}

// follow reads one stream after another until life ends.
func (s *Session) follow(life context.Context, stream Stream) {
	pauses := backoff.ExponentialBackOff{
		InitialInterval: 10 * time.Millisecond, MaxInterval: min(s.ttl/10, time.Second), Multiplier: 2, RandomizationFactor: 0.5,
	}
	for {
		began := time.Now()
		err := s.consume(stream)
		if time.Since(began) > time.Second {
			pauses.Reset()
		}
		for stale := false; err != nil; {
			select {
			case <-life.Done():
				return
			case <-time.After(pauses.NextBackOff()):
			}
			ctx, cancel := context.WithTimeout(life, s.attemptTime())
			if stale = stale || errors.Is(err, ErrTooOld) || errors.Is(err, errStalled); stale {
				err = s.relist(ctx, true)
				stale = err != nil
			}
			if !stale {
				stream, err = s.open(ctx, life)
			}
			cancel()
		}
		s.events.Reset()
	}
}

// consume applies a stream's changes until it fails, and returns why it did.
func (s *Session) consume(stream Stream) error {
	defer stream.Close()
	for {
		change, err := stream.Next()
		if err == nil {
			s.apply(change)
			continue
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.feed.fault == nil {
			s.feed.fault = err
		}
		s.feed.end(err)
		s.events.Reset()
		return s.feed.fault
	}
}

// expectEcho ends a stream that has been silent for long since a heartbeat, which it should have reported.
func (s *Session) expectEcho(version int64) {
	f, patience := &s.feed, max(s.ttl/10, 2*time.Second)
	switch {
	case f.fault != nil:
	case f.echo <= s.mirror.position:
		f.echo, f.echoSince = version, time.Now()
	case time.Since(f.echoSince) > patience && time.Since(f.heard) > patience:
		f.fault = errStalled
		f.end(errStalled)
	}
}

func (s *Session) apply(c Change) {
	version := c.Version
	if c.Deleted {
		c.Object = Object{Key: c.Key}
	}
	d := parse(c.Object)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mirror.position, s.feed.heard = version, time.Now()
	switch c.Kind {
	case Presence:
		s.applyPresence(c.Object)
	case Document:
		s.report(s.mirror.advance(d, version), d)
		if s.needsCare(d) {
			s.suspect()
		}
	}
}

func (s *Session) applyPresence(o Object) {
	before, known := s.mirror.presences[o.Key]
	if o.Key == s.self.key && (o.Version == 0 || o.Version > before.Version && editedByHand(before.Object, o, false)) {
		s.over = true
		s.events.Expired()
	}
	if o.Version == 0 {
		delete(s.mirror.presences, o.Key)
	} else {
		s.mirror.sight(o)
	}
	if o.Version == 0 || !known {
		s.suspect()
	}
}

// disown counts the session's entries in d as removed, and returns their IDs. Others still see them,
// so nobody is granted until the holder has stopped.
func (s *Session) disown(d *document) (ids []string) {
	for _, e := range d.entries {
		if _, own := s.owned[e.ID]; own {
			s.disowned[e.ID] = true
			ids = append(ids, e.ID)
		}
	}
	return ids
}

// report tells the engine of one step of a document.
func (s *Session) report(before, after *document) {
	var removed []string
	if editedByHand(before.Object, after.Object, true) {
		removed = s.disown(before)
	} else if after.Version == 0 {
		// A document that only left the watch's sight can come back with its entries. Others have
		// heard that they are gone, so a holder that is not watching yet must not find its own again.
		s.disown(before)
	}
	for space, t := range s.watched[after.Key] {
		if space == driver.Queue {
			s.reportQueue(t, before, after, removed)
		} else if stamp := stampPrefix + string(space); before.Fields[stamp] != after.Fields[stamp] {
			s.events.Changed(t)
		}
	}
}

func (s *Session) reportQueue(t driver.Topic, before, after *document, removed []string) {
	arrived := make(map[string][]byte, len(after.entries))
	for _, e := range after.entries {
		arrived[e.ID] = e.Data
	}
	var rewritten []string
	for _, e := range before.entries {
		if data, stays := arrived[e.ID]; !stays {
			removed = append(removed, e.ID)
		} else if !bytes.Equal(data, e.Data) {
			rewritten = append(rewritten, e.ID)
		}
		delete(arrived, e.ID)
	}
	if len(removed) > 0 {
		s.events.Removed(t, removed...)
	}
	for _, id := range rewritten {
		s.events.Rewritten(t, id)
	}
	if len(arrived) > 0 {
		s.events.Changed(t)
	}
}
