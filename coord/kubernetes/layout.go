package kubernetes

import (
	"crypto/sha256"
	"encoding/base32"
	"regexp"
	"strings"

	"github.com/interlock/interlock/internal/casstore"
)

// All the annotations of a Lease have 256 KiB. What these limits leave is for the name, for
// entries that grow, and for writers that passed each other.
var limits = casstore.Limits{Store: "Kubernetes", Queue: 156 << 10, Records: 88 << 10, Parties: 80}

// maxValue fits the records as base64, with a stamp.
const maxValue = 64 << 10

const (
	prefix = "interlock/" // of annotations and labels
	// shared is the kind of a Lease that is named by leader.Lease.
	shared casstore.Kind = "shared"
)

// A layout names the Leases of one root.
type layout struct {
	root  string
	label string // that they all have, with their kind as its value
}

func newLayout(root string) layout {
	return layout{root, prefix + joined("root", slug(root, 36), digest(root))}
}

// key makes a name that people can recognize, and that its digest keeps apart from others.
func (l layout) key(kind casstore.Kind, name string) casstore.Key {
	if kind == casstore.Presence {
		return casstore.Key{Kind: kind, Name: "interlock-session." + digest(name)}
	}
	return casstore.Key{Kind: kind, Name: joined("interlock", slug(l.root+name, 64), digest(l.root+"//"+name))}
}

var notSlug = regexp.MustCompile(`[^a-z0-9]+`)

func slug(text string, most int) string {
	lower := strings.Map(func(r rune) rune { // Unicode's own cases change between releases of Go
		if 'A' <= r && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, text)
	text = strings.Trim(notSlug.ReplaceAllString(lower, "-"), "-")
	return strings.TrimRight(text[:min(len(text), most)], "-")
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:10]))
}

func joined(words ...string) string {
	return strings.Join(strings.Fields(strings.Join(words, " ")), "-")
}
