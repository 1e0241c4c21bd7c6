package redis

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/interlock/interlock/internal/driver"
)

const defaultPrefix = "interlock"

// A layout names a namespace's keys and channels. All keys have one hash tag.
type layout struct {
	keys     string
	channels string // these name the database too, since a server has one set
}

var hashTagged = regexp.MustCompile(`^[^{}]*\{[^{}]+\}[^{}]*$`)

func newLayout(prefix string, db int) (layout, error) {
	prefix = cmp.Or(strings.TrimSuffix(prefix, ":"), defaultPrefix)
	if !strings.ContainsAny(prefix, "{}") {
		prefix = "{" + prefix + "}"
	}
	if !hashTagged.MatchString(prefix) {
		return layout{}, invalid("the prefix may hold braces only as one hash tag, as in app:{locks}")
	}
	return layout{keys: prefix + ":", channels: prefix + ":" + strconv.Itoa(db) + ":"}, nil
}

func (l layout) locksKey() string { return l.keys + "locks" }

func (l layout) recordKey(t driver.Topic) string {
	return l.keys + string(t.Space) + ":" + escape(t.Name)
}

func (l layout) channel(t driver.Topic) string {
	channel := l.channels + string(t.Space) + ":" + escape(t.Name)
	if t.Entry != "" {
		channel += "#" + t.Entry
	}
	return channel
}

func (l layout) sessionChannel(id string) string { return l.channels + "session:" + id }

// topic is the inverse of channel.
func (l layout) topic(channel string) (driver.Topic, bool) {
	rest, ours := strings.CutPrefix(channel, l.channels)
	space, escaped, _ := strings.Cut(rest, ":")
	escaped, entry, _ := strings.Cut(escaped, "#")
	name, err := url.QueryUnescape(escaped)
	return driver.Topic{Space: driver.Space(space), Name: name, Entry: entry}, ours && err == nil && strings.HasPrefix(name, "/")
}

// escape leaves only slashes and characters that mean nothing to the script.
func escape(name string) string { return strings.ReplaceAll(url.QueryEscape(name), "%2F", "/") }

// digits writes a token as the members have it.
func digits(token int64) string {
	const zeros = "0000000000000000"
	text := strconv.FormatInt(token, 10)
	return zeros[min(len(text), len(zeros)):] + text
}

var errDamaged = driver.Permanent(errors.New("redis: the namespace holds data that interlock did not write"))

// parseEntry reads the member "e <name> <token> <id> <data>".
func parseEntry(member string) (driver.Entry, error) {
	fields := strings.SplitN(member, " ", 5)
	if len(fields) < 5 {
		return driver.Entry{}, errDamaged
	}
	token, err := strconv.ParseInt(fields[2], 10, 64)
	if err != nil || token <= 0 {
		return driver.Entry{}, errDamaged
	}
	return driver.Entry{ID: fields[3], Token: token, Data: []byte(fields[4])}, nil
}

func parseEntries(members []string) ([]driver.Entry, error) {
	entries := make([]driver.Entry, len(members))
	for i, member := range members {
		var err error
		if entries[i], err = parseEntry(member); err != nil {
			return nil, err
		}
	}
	return entries, nil
}
