package redis

import (
	"context"
	_ "embed"
	"errors"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock/interlock/internal/driver"
)

var (
	//go:embed store.lua
	script     string
	scriptHash = goredis.NewScript(script).Hash()
)

// statuses are what the first element of the script's reply can mean.
var statuses = map[string]error{
	"ok":       nil,
	"gone":     driver.ErrGone,
	"expired":  driver.ErrExpired,
	"conflict": driver.ErrConflict,
	"format":   driver.Permanent(errors.New("redis: the namespace has a newer format; upgrade interlock")),
}

// run performs one of the script's operations, in one round trip.
func (s *session) run(ctx context.Context, operation string, args ...any) ([]string, error) {
	l, err := s.link(ctx)
	if err != nil {
		return nil, err
	}
	return s.runOn(ctx, l, nil, operation, args...)
}

// runOn is run on a given link, for an operation that may touch a record too.
func (s *session) runOn(ctx context.Context, l *link, record *driver.Topic, operation string, args ...any) ([]string, error) {
	call := append(make([]any, 0, 8+len(args)), "evalsha", scriptHash, 1, s.store.layout.locksKey())
	if record != nil {
		call[2] = 2
		call = append(call, s.store.layout.recordKey(*record))
	}
	call = append(append(call, operation, s.store.layout.channels, s.id), args...)
	cmd, err := l.do(ctx, call...)
	if cmd != nil && goredis.HasErrorPrefix(cmd.Err(), "NOSCRIPT") {
		call[0], call[1] = "eval", script
		cmd, err = l.do(ctx, call...)
	}
	if err != nil {
		return nil, err
	}
	reply, err := cmd.StringSlice()
	if err != nil || len(reply) == 0 {
		return nil, errors.New("redis: the script gave a malformed reply")
	}
	status, known := statuses[reply[0]]
	if !known {
		return nil, errors.New("redis: the script gave an unknown status")
	}
	return reply[1:], status
}
