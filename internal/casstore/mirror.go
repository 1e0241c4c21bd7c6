package casstore

import "time"

// A mirror is the store as far as the watch has got.
type mirror struct {
	position  int64
	documents map[Key]*document
	presences map[Key]sighting
	// ahead has documents from answers that the watch has yet to reach. One without
	// fields stands for a deletion.
	ahead map[Key]*document
}

// A sighting is a state of a presence, and when its owner has certainly been told of
// its loss unless it writes again.
type sighting struct {
	Object
	expires time.Time
}

// fallbackTTL is assumed of a presence whose own was made unreadable.
const fallbackTTL = time.Minute

// sight starts timing a state of a presence, unless that one or a later one is known.
//
// A newcomer has timed nothing, so a client that only ever tries would never get a dead
// holder's lock. It counts the age that wall clocks tell, less a whole TTL for their errors.
func (m *mirror) sight(o Object) {
	if known, ok := m.presences[o.Key]; ok && known.Version >= o.Version {
		return
	}
	ttl, err := time.ParseDuration(o.Fields[ttlField])
	if err != nil || ttl <= 0 {
		ttl = fallbackTTL
	}
	m.presences[o.Key] = sighting{o, time.Now().Add(ttl - max(o.Age-ttl, 0))}
}

// foresee keeps a document from an answer until the watch reaches it.
func (m *mirror) foresee(d *document) {
	if known := m.ahead[d.Key]; d.Version > m.position && (known == nil || known.Version < d.Version) {
		m.ahead[d.Key] = d
	}
}

// foreseeDeletion takes note that this session deleted a version of a document.
func (m *mirror) foreseeDeletion(key Key, version int64) {
	if d := m.guess(key); d.Version == version {
		m.ahead[key] = &document{Object: Object{Key: key, Version: version + 1}}
	}
}

// guess returns the latest state of a document that the session knows.
func (m *mirror) guess(key Key) *document {
	d := m.ahead[key]
	if d == nil {
		d = m.documents[key]
	}
	if d == nil || d.Fields == nil {
		return &document{Object: Object{Key: key}}
	}
	return d
}

// advance stores what the watch says of a document, and returns its state before.
func (m *mirror) advance(d *document, version int64) (before *document) {
	if before = m.documents[d.Key]; before == nil {
		before = new(document)
	}
	if m.documents[d.Key] = d; d.Version == 0 {
		delete(m.documents, d.Key)
	}
	if known := m.ahead[d.Key]; known != nil && known.Version <= version {
		delete(m.ahead, d.Key)
	}
	return before
}
