package postgres

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/sqlstore"
)

// A listener turns notifications into events. They arrive in commit order, on one
// channel per stripe, so a session hears little beyond what it watches. The removal
// of an entry is also announced on a channel that only its watchers hear.
type listener struct {
	cfg       sqlstore.LinkConfig
	qualifier func() string
	conn      *reserved

	mu        sync.Mutex
	wanted    map[tag]map[sqlstore.Key]driver.Topic // no inner map is empty
	listening map[tag]bool                          // confirmed by the server
	changed   map[tag]struct{}                      // where the two may differ
	removing  []string                              // IDs from the earlier parts of a removal
}

// A tag is the part of a channel's name that tells its stripe or entry.
type tag string

func stripeTag(key sqlstore.Key) tag { return tag(strconv.Itoa(key.Stripe())) }

// channelOf returns where the news of t is announced, and what stands for t there.
func channelOf(t driver.Topic) (tag, sqlstore.Key) {
	key := sqlstore.KeyOf(t)
	if t.Entry == "" {
		return stripeTag(key), key
	}
	key = sha256.Sum256(append(key[:], t.Entry...))
	return tag(hex.EncodeToString(key[:8])), key
}

func newListener(cfg sqlstore.LinkConfig, qualifier func() string) *listener {
	return &listener{
		cfg: cfg, qualifier: qualifier,
		wanted: map[tag]map[sqlstore.Key]driver.Topic{}, listening: map[tag]bool{}, changed: map[tag]struct{}{},
	}
}

func (l *listener) Watch(ctx context.Context, t driver.Topic) error {
	if l.want(t) {
		return nil
	}
	err := l.conn.do(ctx, l.tune)
	if err != nil {
		l.Unwatch(t)
	}
	return err
}

// want adds t to the watched topics, and reports whether its news arrives already.
func (l *listener) want(t driver.Topic) (heard bool) {
	channel, key := channelOf(t)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.wanted[channel] == nil {
		l.wanted[channel] = map[sqlstore.Key]driver.Topic{}
	}
	l.wanted[channel][key] = t
	if heard = l.listening[channel]; !heard {
		l.changed[channel] = struct{}{}
	}
	return heard
}

func (l *listener) Unwatch(t driver.Topic) {
	channel, key := channelOf(t)
	l.mu.Lock()
	defer l.mu.Unlock()
	if delete(l.wanted[channel], key); len(l.wanted[channel]) > 0 {
		return
	}
	if delete(l.wanted, channel); l.listening[channel] {
		l.changed[channel] = struct{}{}
		l.conn.start(l.tune)
	}
}

// tune makes the connection listen to the wanted channels and no others.
func (l *listener) tune(ctx context.Context, conn *pgx.Conn) error {
	var start, stop []string
	l.mu.Lock()
	for channel := range l.changed {
		switch wanted := l.wanted[channel] != nil; {
		case wanted && !l.listening[channel]:
			start = append(start, string(channel))
		case !wanted && l.listening[channel]:
			stop = append(stop, string(channel))
			delete(l.listening, channel)
		}
	}
	clear(l.changed)
	l.mu.Unlock()
	if len(start)+len(stop) == 0 {
		return nil
	}
	_, err := conn.Exec(ctx, "CALL "+l.qualifier()+"interlock_tune($1, $2)", pgx.QueryExecModeExec, start, stop)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, channel := range start {
		if err == nil {
			l.listening[tag(channel)] = true
		}
		// After a failure, another Watch may be waiting for this channel.
		if err != nil || l.wanted[tag(channel)] == nil {
			l.changed[tag(channel)] = struct{}{}
		}
	}
	return err
}

// connected is called when there is a connection. Any crash from now on breaks it, but
// there may have been one since the last was lost.
func (l *listener) connected() {
	if l.cfg.Unflushed() {
		l.cfg.Events.Reset()
	}
}

// deafened is called when the connection is lost.
func (l *listener) deafened() {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.listening)
	clear(l.changed)
	l.removing = nil
	if len(l.wanted) > 0 || l.cfg.Unflushed() {
		clear(l.wanted)
		l.cfg.Events.Reset()
	}
}

// verified cuts " @<time>#<signature>" from a payload, and reports whether the
// server's own trigger wrote it. Any role may NOTIFY, but only the tables tell the secret.
func (l *listener) verified(payload string) (news string, signed bool) {
	news, stamp, _ := strings.Cut(payload, " @")
	micros, signature, _ := strings.Cut(stamp, "#")
	secret := l.cfg.Secret()
	sum := sha256.Sum256([]byte(news + " @" + micros + secret))
	if secret == "" || !hmac.Equal([]byte(signature), hex.AppendEncode(nil, sum[:])) {
		return news, false
	}
	if at, err := strconv.ParseInt(micros, 10, 64); err == nil {
		l.cfg.SawTime(at)
	}
	return news, true
}

// hear reads a payload of the form "gone <tag>" or "<verb> <key in hexadecimal> <id>...".
func (l *listener) hear(payload string) {
	news, signed := l.verified(payload)
	fields := strings.Fields(news)
	if len(fields) < 2 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if fields[0] == "gone" {
		for _, t := range l.wanted[tag(fields[1])] {
			l.cfg.Events.Changed(t)
		}
		return
	}
	raw, err := hex.DecodeString(fields[1])
	if err != nil || len(raw) != len(sqlstore.Key{}) {
		return
	}
	key := sqlstore.Key(raw)
	verb, ids := fields[0], slices.Concat(l.removing, fields[2:])
	if verb == "removing" && signed { // the next payload goes on with the same removal
		l.removing = ids
		return
	}
	l.removing = nil
	switch t, watched := l.wanted[stripeTag(key)][key]; {
	case !watched:
	case verb == "changed":
		l.cfg.Events.Changed(t)
	case verb == "removed" && signed && len(ids) > 0:
		l.cfg.Events.Removed(t, ids...)
	case verb == "rewritten" && len(ids) == 1:
		l.cfg.Events.Rewritten(t, ids[0])
	default:
		l.cfg.Events.Doubt(t, "")
	}
}
