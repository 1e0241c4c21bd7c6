package redis

import (
	"errors"
	"fmt"
	"net"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/interlock/interlock/internal/driver"
)

// refusals are the replies that retrying cannot heal. Some are found anywhere
// in the text, because a script's failure wraps them.
var refusals = []struct {
	text, cause string
	// unlessFailover marks replies that are given in passing during a failover.
	unlessFailover bool
	// atFirst marks replies that are passing once the store has worked.
	atFirst bool
}{
	{text: "WRONGPASS", cause: "wrong user name or password"},
	{text: "invalid password", cause: "wrong password"},
	{text: "NOAUTH", cause: "the server needs a password"},
	{text: "without any password configured", cause: "the server takes no password"},
	{text: "NOPERM", cause: "permission denied"},
	{text: "The user executing the script", cause: "permission denied"},
	{text: "ACL failure in script", cause: "permission denied"},
	{text: "DENIED", cause: "the server is in protected mode"},
	{text: "DB index is out of range", cause: "no such database"},
	{text: "SELECT is not allowed", cause: "a Cluster has only database 0"},
	{text: "WRONGTYPE", cause: "another program uses this key prefix"},
	{text: "No such master", cause: "the Sentinel knows no master of that name", atFirst: true},
	{text: "cluster support disabled", cause: "cluster=true, but this is no Cluster node"},
	{text: "unknown command 'sentinel'", cause: "master= is set, but this is no Sentinel"},
	{text: "unknown command", cause: "a command is missing (a Sentinel needs master=NAME)"},
	{text: "READONLY", cause: "the server is a read-only replica", unlessFailover: true},
	{text: "MASTERDOWN", cause: "the server is a read-only replica", unlessFailover: true},
	{text: "MOVED", cause: "the server is a Cluster node; add cluster=true", unlessFailover: true},
}

// explain names the cause of a client's error, and marks it if it is permanent.
func (s *store) explain(err error) error {
	alert, _ := errors.AsType[*net.OpError](err)
	if driver.IsUntrusted(err) || alert != nil && alert.Op == "remote error" && strings.Contains(alert.Err.Error(), "certificate") {
		return driver.Permanent(fmt.Errorf("redis: TLS: %w", err))
	}
	reply, ok := errors.AsType[goredis.Error](err)
	if !ok {
		return fmt.Errorf("redis: %w", err)
	}
	text, _, _ := strings.Cut(reply.Error(), ", with args") // which may be a password
	mayFailOver := s.topology != standalone || s.proven.Load()
	for _, r := range refusals {
		if strings.Contains(text, r.text) && (!r.unlessFailover || !mayFailOver) && (!r.atFirst || !s.proven.Load()) {
			return driver.Permanent(fmt.Errorf("redis: %s: %s", r.cause, text))
		}
	}
	return fmt.Errorf("redis: %s", text)
}

// breaksLink reports whether err shows that the connection has failed, or that
// its server is no longer the primary.
func breaksLink(err error) bool {
	if _, replied := errors.AsType[goredis.Error](err); !replied {
		return err != nil
	}
	_, moved := goredis.IsMovedError(err)
	return moved || goredis.IsClusterDownError(err) || goredis.IsMasterDownError(err) ||
		strings.Contains(err.Error(), "READONLY")
}
