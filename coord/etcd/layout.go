package etcd

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/interlock/interlock/internal/driver"
)

// A layout maps topics to keys. No name has a "." segment, so none reaches the
// keys below "/root/./".
type layout struct {
	root string // "" or "/a/b"
	bare bool   // keys have no leading slash
}

func (l layout) key(path string) string {
	if l.bare {
		return (l.root + path)[1:]
	}
	return l.root + path
}

// queue is the prefix of the keys of name's entries, and of names below it.
func (l layout) queue(name string) string { return l.key(name + "/") }

func (l layout) stamp(t driver.Topic) string {
	return l.key("/./" + string(t.Space) + "/stamp" + t.Name)
}

func (l layout) data(t driver.Topic) string { return l.key("/./" + string(t.Space) + "/data" + t.Name) }

// probe is a key that is never written.
func (l layout) probe() string { return l.key("/./probe") }

// nameOf returns the name whose queue holds key, if any does.
func (l layout) nameOf(key string) (string, bool) {
	rest, below := strings.CutPrefix(key, l.queue(""))
	end := strings.LastIndexByte(rest, '/')
	if !below || end < 0 {
		return "", false
	}
	name := "/" + rest[:end]
	clean, err := driver.CleanName(name)
	return name, err == nil && clean == name
}

// leafOf returns what follows prefix in key, and false if key belongs to a nested name.
func leafOf(prefix string, key []byte) (string, bool) {
	leaf, below := strings.CutPrefix(string(key), prefix)
	return leaf, below && !strings.Contains(leaf, "/")
}

func isOurs(leaf string) bool {
	_, ours := driver.ParseID(leaf)
	return ours
}

// idOf returns the ID of the entry at leaf. Other libraries use one key again
// and again, so the IDs of their entries include the revision that made them.
func idOf(leaf string, created int64) string {
	if isOurs(leaf) {
		return leaf
	}
	return leaf + "@" + strconv.FormatInt(created, 10)
}

// A place is where an entry is stored.
type place struct {
	key     string
	created int64 // 0 for our own entries, whose keys are never used again
}

// locate undoes idOf.
func (l layout) locate(t driver.Topic, id string) place {
	if at := strings.LastIndexByte(id, '@'); at >= 0 {
		if created, err := strconv.ParseInt(id[at+1:], 10, 64); err == nil && created > 0 {
			return place{key: l.queue(t.Name) + id[:at], created: created}
		}
	}
	return place{key: l.queue(t.Name) + id}
}

// live holds for as long as the entry exists.
func (p place) live() clientv3.Cmp {
	if p.created == 0 {
		return clientv3.Compare(clientv3.CreateRevision(p.key), ">", 0)
	}
	return clientv3.Compare(clientv3.CreateRevision(p.key), "=", p.created)
}

func entryOf(id string, kv *mvccpb.KeyValue) driver.Entry {
	e := driver.Entry{ID: id, Token: kv.CreateRevision, Data: kv.Value}
	if e.Data == nil {
		e.Data = []byte{}
	}
	return e
}

// entriesOf returns the queue at prefix, oldest first.
func entriesOf(prefix string, kvs []*mvccpb.KeyValue) []driver.Entry {
	entries := make([]driver.Entry, 0, len(kvs))
	for _, kv := range kvs {
		if leaf, ok := leafOf(prefix, kv.Key); ok {
			entries = append(entries, entryOf(idOf(leaf, kv.CreateRevision), kv))
		}
	}
	slices.SortFunc(entries, func(a, b driver.Entry) int {
		if a.Token == b.Token { // foreign keys from one transaction
			return strings.Compare(a.ID, b.ID)
		}
		return cmp.Compare(a.Token, b.Token)
	})
	return entries
}
