package redis

import (
	"context"
	_ "embed"
	"errors"
	"slices"
	"strconv"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock/interlock/internal/driver"
)

var (
	//go:embed writes.lua
	writesPart string
	//go:embed sessions.lua
	sessionsPart string
	//go:embed operations.lua
	operationsPart string

	script     = writesPart + sessionsPart + operationsPart
	scriptHash = goredis.NewScript(script).Hash()
)

var errMalformed = errors.New("redis: the script gave a malformed reply")

// statuses are what the first element of the script's reply can mean.
var statuses = map[string]error{
	"ok":       nil,
	"gone":     driver.ErrGone,
	"expired":  driver.ErrExpired,
	"conflict": driver.ErrConflict,
	"format":   driver.Permanent(errors.New("redis: the namespace has a newer format; upgrade interlock")),
	"cluster":  errClusterNode,
	"replicas": errReplicas,
	"noinfo":   driver.MayGrantTwice("redis: this user's scripts may not call INFO, which shows restarts and failovers", "grant +info"),
	"unknown":  driver.MayLoseData("redis: this user's scripts may not call INFO, which shows whether values are kept", "grant +info"),
	"noaof":    driver.MayLoseData("redis: appendonly is no", "set appendonly yes"),
	"evicts":   driver.MayLoseData("redis: maxmemory-policy may evict any key", "set it to noeviction or a volatile-* policy"),
}

// run performs one of the script's operations on the locks, in one round trip.
func (s *session) run(ctx context.Context, operation string, args ...any) ([]string, error) {
	l, err := s.link(ctx)
	if err != nil {
		return nil, err
	}
	return s.runOn(ctx, l, operation, args...)
}

func (s *session) runOn(ctx context.Context, l *link, operation string, args ...any) ([]string, error) {
	return s.eval(ctx, l, l.do, []any{s.store.layout.locksKey()}, operation, args)
}

// eval calls the script, and reports any lapse that the reply shows before it
// returns the operation's own results.
func (s *session) eval(ctx context.Context, l *link, send route, keys []any, operation string, args []any) ([]string, error) {
	const header = 3 // status, time, last lapse
	sent := time.Now()
	latest, steps := s.store.witness.Latest()
	call := slices.Concat([]any{"evalsha", scriptHash, len(keys)}, keys,
		[]any{operation, s.store.layout.channels, s.id, steps > 0, latest, s.vouchedUntil(l)}, args)
	cmd, err := send(ctx, call...)
	if err != nil && cmd != nil && goredis.HasErrorPrefix(cmd.Err(), "NOSCRIPT") {
		call[0], call[1] = "eval", script
		cmd, err = send(ctx, call...)
	}
	if err != nil {
		return nil, err
	}
	reply, err := cmd.StringSlice()
	if err != nil || len(reply) < header {
		return nil, errMalformed
	}
	status, known := statuses[reply[0]]
	if !known {
		return nil, errors.New("redis: the script gave an unknown status")
	}
	if reply[2] != "" {
		s.store.witness.Recorded(steps)
	}
	if now := micros(reply[1]); now != 0 { // a removal does not read the clock
		l.clock.read(now)
		s.store.witness.heard(s.events, sent, now, reply[2])
	}
	return reply[header:], status
}

// micros reads one of the script's numbers.
func micros(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}
