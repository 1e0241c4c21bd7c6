package consul

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/interlock/interlock/internal/driver"
)

var (
	errRouteLeft = errors.New("consul: the agent stopped answering")
	errBehind    = errors.New("consul: the server is still catching up")
	errMalformed = errors.New("consul: a malformed answer")
)

const unknownToken = "ACL not found"

// refusals are the answers that retrying cannot heal. Consul's client gives
// most of them only as text.
var refusals = []struct{ text, cause string }{
	{unknownToken, "the ACL token is unknown"},
	{"Permission denied", "the ACL token lacks a right; it needs write on the root's key_prefix and on session_prefix"},
	{"invalid header field value", "the ACL token holds a control character"},
	{"No path to datacenter", "no such datacenter"},
	{"Invalid Session TTL", "the session TTL was refused"},
	{"too large", "the value is over the agent's limit"},
	{"HTTP request to an HTTPS server", "the agent needs TLS; add tls=true"},
	{"HTTP response to HTTPS client", "the agent does not speak TLS on this port"},
}

// explain names the cause of a client's error, and marks it if it is permanent.
func explain(err error) error {
	alert, _ := errors.AsType[*net.OpError](err)
	if driver.IsUntrusted(err) || alert != nil && alert.Op == "remote error" && strings.Contains(alert.Err.Error(), "certificate") {
		return driver.Permanent(fmt.Errorf("consul: TLS: %w", err))
	}
	for _, r := range refusals {
		if strings.Contains(err.Error(), r.text) {
			return driver.Permanent(fmt.Errorf("consul: %s: %w", r.cause, err))
		}
	}
	return fmt.Errorf("consul: %w", err)
}

// confirm checks a claim that the token is unknown against the leader's latest
// state. A restarted server makes that claim until it has replayed its log.
func confirm(ctx context.Context, c *api.Client, err error) error {
	// A refused renewal gives no reason.
	if !strings.Contains(err.Error(), unknownToken) && !strings.HasSuffix(err.Error(), "response code: 403") {
		return err
	}
	if _, _, err = c.ACL().TokenReadSelf(latest(ctx)); err != nil {
		return err
	}
	return errors.New("the ACL token was refused although it exists")
}

// isUnreachable reports whether err says that no connection could be made.
func isUnreachable(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}
