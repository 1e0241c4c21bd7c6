package session

import (
	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/engine/queue"
)

// events is a session's [driver.Events].
type events struct{ *Session }

func (s events) Removed(t driver.Topic, ids ...string) { s.changed(t, queue.Removed{IDs: ids}) }
func (s events) Doubt(t driver.Topic, id string)       { s.changed(t, queue.Doubt{ID: id}) }
func (s events) Rewritten(t driver.Topic, id string)   { s.changed(t, queue.Edited{ID: id}) }
func (s events) Changed(t driver.Topic)                { s.changed(t, nil) }

func (s events) changed(t driver.Topic, e queue.Event) {
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	if r := s.runners[t.Name]; e != nil && r != nil && r.topic == t {
		r.step(e)
	}
	s.watches[t].changed()
}

func (s events) Reset() {
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	s.resets++
	for _, w := range s.watches {
		w.active = false
		w.sync()
	}
	s.broadcast(queue.Reset{})
	s.removeUnclaimed()
	if s.m.fault == nil { // otherwise the next renewal says so
		s.reconnected()
	} else {
		s.m.announce()
	}
}

func (s events) Lapsed(l driver.Lapse) {
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	s.lapsed(l)
}

func (s events) Expired() {
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	s.lose(driver.ErrExpired)
}

// reconnected hurries everything that was waiting for the store.
func (s *Session) reconnected() {
	s.m.announce()
	s.orphans.expectNow()
	var calls []func()
	for _, t := range s.tickets {
		if t.listener != nil {
			calls = append(calls, t.listener.Reconnected)
		} else if t.reconnected != nil {
			calls = append(calls, t.reconnected)
		}
	}
	if len(calls) > 0 {
		s.spawn(func() {
			for _, call := range calls {
				call()
			}
		})
	}
}
