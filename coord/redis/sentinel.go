package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock/interlock/internal/driver"
)

// A verdict is the last time that a majority of the Sentinels named a primary.
//
// A client attaches to a new primary, which records the failover, only once a
// majority names that one. So any majority for the old one was asked before the
// grace period began, and a renewal that counts from then ends within it.
type verdict struct {
	addr  string
	asked time.Time
	err   error // why later rounds had no majority
}

// elect returns the primary that a majority of all Sentinels name. Their epochs are
// not compared, since a Sentinel that restarts from its first configuration resets its own.
func (f *finder) elect(ctx context.Context) (string, error) {
	store, asked := f.session.store, time.Now()
	login := store.sentinel
	var ask driver.Credentials
	if login.Username != "" && login.Password == "" {
		ask = f.session.login
	}
	f.enlist(login, ask, store.hosts)
	var seen []sighting
	var addr string
	var err error
	for enlisted := true; enlisted && addr == ""; {
		seen, err = f.canvass(ctx, f.askSentinel, func(seen []sighting) bool {
			return majority(seen) != "" || len(seen[0].peers) >= len(f.informants) || f.session.accept.TwoHolders
		})
		if addr, enlisted = majority(seen), false; addr == "" {
			for _, s := range seen {
				enlisted = f.enlist(login, ask, s.peers) || enlisted
			}
		}
	}
	switch {
	case addr != "":
		f.verdict.Store(&verdict{addr: addr, asked: asked})
		return addr, nil
	case len(seen) > 0 && f.session.accept.TwoHolders:
		return newest(seen).addr, nil
	case len(seen) > 0:
		err = fmt.Errorf("redis: no majority of the %d Sentinels names one primary (%s); %s",
			len(seen[0].peers)+1, cmp.Or(err, errors.New("they disagree")).Error(), driver.AcceptTwoHolders)
	}
	if last := f.verdict.Load(); last != nil {
		f.verdict.Store(&verdict{last.addr, last.asked, err})
	}
	return "", err
}

// majority returns the primary that most of the Sentinels name, or "".
func majority(seen []sighting) string {
	group, votes := 0, map[string]string{}
	for _, s := range seen {
		group, votes[s.voter] = max(group, len(s.peers)+1), s.addr
	}
	counts := map[string]int{}
	for _, addr := range votes {
		if counts[addr]++; counts[addr] > max(group, len(votes))/2 {
			return addr
		}
	}
	return ""
}

// vouchedSince returns the time from which a renewal at addr, sent at sent, counts.
func (f *finder) vouchedSince(addr string, sent time.Time) (time.Time, error) {
	switch v := f.verdict.Load(); {
	case v.addr != addr:
		return time.Time{}, errPrimaryChanged
	case v.err != nil && time.Since(v.asked) > f.session.ttl/4:
		return time.Time{}, errors.New(v.err.Error())
	case v.asked.Before(sent):
		return v.asked, nil
	}
	return sent, nil
}

// vouchedUntil returns a time, by the clock of l's server, at which a majority still named
// that server, or "" if none is needed. Only sessions that were over by then may be expired
// there. A later one may have followed a failover, and so still hold its locks and places.
func (s *session) vouchedUntil(l *link) string {
	if s.store.topology != sentinel || s.accept.TwoHolders {
		return ""
	}
	v := s.finder.verdict.Load()
	if v.addr != l.addr {
		return "0"
	}
	return strconv.FormatInt(l.clock.at(v.asked), 10)
}

// A lowerBound tells the least that a server's clock can have shown, from its latest reading.
type lowerBound struct {
	mu       sync.Mutex
	reading  int64
	received time.Time
}

func (b *lowerBound) read(micros int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reading, b.received = micros, time.Now()
}

// at returns the bound for t, or 0 before the first reading.
func (b *lowerBound) at(t time.Time) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.received.IsZero() {
		return 0
	}
	since := t.Sub(b.received)
	return b.reading + (since - since.Abs()/25).Microseconds() // rates may differ by 4%
}

func (f *finder) askSentinel(ctx context.Context, informant *goredis.Client) sighting {
	store := f.session.store
	state := goredis.NewMapStringStringCmd(ctx, "sentinel", "master", store.master)
	addr := goredis.NewStringSliceCmd(ctx, "sentinel", "get-master-addr-by-name", store.master)
	others := goredis.NewMapStringStringSliceCmd(ctx, "sentinel", "sentinels", store.master)
	if err := pipeline(ctx, informant, state, addr, others); err != nil {
		return sighting{err: fmt.Errorf("asking a Sentinel: %w", store.explain(err))}
	}
	epoch, err := strconv.ParseInt(state.Val()["config-epoch"], 10, 64)
	if err != nil || len(addr.Val()) != 2 {
		return sighting{err: errors.New("redis: a Sentinel gave a malformed answer")}
	}
	found := sighting{addr: net.JoinHostPort(addr.Val()[0], addr.Val()[1]), epoch: epoch}
	var ids []string
	for _, other := range others.Val() {
		found.peers, ids = append(found.peers, net.JoinHostPort(other["ip"], other["port"])), append(ids, other["runid"])
	}
	// A Sentinel may be reached at two addresses. Whom it lists tells it from the rest, in any version.
	slices.Sort(ids)
	found.voter = strings.Join(ids, " ")
	return found
}
