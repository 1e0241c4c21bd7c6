package casstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/interlock/interlock/internal/batch"
	"github.com/interlock/interlock/internal/driver"
)

// A session has one write under way for each document, as each costs a copy of all of it.
var perDocument = batch.Limits{InFlight: 1, Writes: 256, Bytes: 128 << 10}

// A writer merges a session's concurrent changes of one document.
type writer struct {
	*batch.Sender[*change]
	users int
}

// A change is one caller's part of a write.
type change struct {
	// plan adds it to a draft, or leaves the draft alone and returns why it cannot be made.
	plan   func(*draft) error
	err    error
	result *document
}

// A draft is a write to a document that is thought to be in the state base. Its conditions
// cover all that its changes rely on, so base may be out of date.
type draft struct {
	Patch
	base  *document
	added []storedEntry
	gone  map[string]bool // IDs of entries
	// queueBytes and recordBytes are the sizes after the write.
	queueBytes, recordBytes int
	// hearsay says that a change had nothing to do in base, which only the latest state can prove.
	hearsay bool
}

func newDraft(base *document) *draft {
	return &draft{
		Patch: Patch{If: Fields{}, Set: Fields{}}, base: base, gone: map[string]bool{},
		queueBytes: base.bytesUnder(entryPrefix, placePrefix), recordBytes: base.recordBytes(),
	}
}

// find returns an entry that the write does not remove.
func (d *draft) find(id string) (storedEntry, error) {
	if e, ok := d.base.find(id); ok && !d.gone[id] {
		return e, nil
	}
	return storedEntry{}, driver.ErrGone
}

func (d *draft) remove(e storedEntry) {
	if !d.gone[e.ID] {
		d.gone[e.ID] = true
		d.Remove = append(d.Remove, e.field(), e.placeField())
		delete(d.Set, e.field())
	}
}

// write applies a change to a document, and returns a state of it from then or later. Changes with
// the same subject, unless that is "", never share a request.
func (s *Session) write(ctx context.Context, key Key, subject string, size int, plan func(*draft) error) (*document, error) {
	s.mu.Lock()
	w := s.writers[key]
	if w == nil {
		w = &writer{Sender: batch.NewSender(perDocument, func(ctx context.Context, changes []*change) error { return s.send(ctx, key, changes) })}
		s.writers[key] = w
	}
	w.users++
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if w.users--; w.users == 0 {
			delete(s.writers, key)
		}
	}()

	c := &change{plan: plan}
	if err := w.Do(ctx, batch.Write[*change]{Key: subject, Bytes: size, Op: c}); err != nil {
		return nil, err
	}
	return c.result, c.err
}

// send starts from a guess at the document, and reads it only if that fails. It repeats a
// write only after the store has said that it applied nothing.
func (s *Session) send(ctx context.Context, key Key, changes []*change) (err error) {
	s.mu.Lock()
	base := s.mirror.guess(key)
	s.mu.Unlock()
	for latest := false; ; latest = true {
		d := newDraft(base)
		for _, c := range changes {
			c.err = c.plan(d)
			d.hearsay = d.hearsay || c.err != nil
		}
		tried := latest || !d.hearsay
		if tried {
			result, err := s.commit(ctx, d)
			if !errors.Is(err, driver.ErrConflict) {
				for _, c := range changes {
					c.result = result
				}
				return err
			}
		}
		if base, err = s.load(ctx, key); err != nil {
			return err
		}
		if tried && base.Version != 0 && base.Version == d.base.Version {
			return fmt.Errorf("the store refuses a write to %s, although nobody else has changed it", key.Name)
		}
	}
}

// commit creates, patches or deletes the document.
func (s *Session) commit(ctx context.Context, d *draft) (*document, error) {
	remaining := slices.DeleteFunc(slices.Concat(d.base.entries, d.added), func(e storedEntry) bool { return d.gone[e.ID] })
	if holder := holderOf(remaining); holder != d.base.Fields[Holder] {
		d.Set[Holder] = holder
	}
	var o Object
	var err error
	switch {
	case d.base.Version != 0 && len(remaining) == 0 && d.recordBytes == 0:
		return s.delete(ctx, d.base)
	case len(d.Set)+len(d.Remove) == 0:
		return d.base, nil
	case d.base.Version == 0:
		o, err = s.backend.Create(ctx, d.base.Key, d.first())
	default:
		o, err = s.backend.Patch(ctx, d.base.Key, d.patch())
	}
	if err != nil {
		return nil, err
	}
	result := s.learn(o)
	if len(result.entries) == 0 && result.recordBytes() == 0 { // others left meanwhile
		_, _ = s.delete(ctx, result) // the write is done, and a sweeper would see to this
	}
	return result, nil
}

func (s *Session) delete(ctx context.Context, d *document) (*document, error) {
	switch err := s.backend.Delete(ctx, d.Key, d.Version); {
	case errors.Is(err, driver.ErrGone):
		return nil, driver.ErrConflict
	case err != nil:
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mirror.foreseeDeletion(d.Key, d.Version)
	return &document{Object: Object{Key: d.Key}}, nil
}

// first returns the fields of a new document.
func (d *draft) first() Fields {
	fields := maps.Clone(d.Set)
	fields[freshField] = "true"
	for _, e := range d.added {
		fields[e.placeField()] = "0"
	}
	return fields
}

// patch returns the write to a document that exists. The first one records the version
// with which the document was made, since the tokens of its first entries come from that.
func (d *draft) patch() Patch {
	p := d.Patch
	p.Stamp = []string{afterField}
	for _, e := range d.added {
		p.Stamp = append(p.Stamp, e.placeField())
	}
	if _, settled := d.base.born(); settled {
		p.If[freshField] = "false"
		return p
	}
	if d.base.Fields[freshField] == "true" {
		p.If[freshField] = "true"
	} else { // it was edited by hand
		p.Version = d.base.Version
	}
	p.Set[freshField], p.Stamp = "false", append(p.Stamp, bornField)
	return p
}
