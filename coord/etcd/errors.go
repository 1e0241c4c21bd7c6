package etcd

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/interlock/interlock/internal/driver"
)

var (
	errWatchEnded = errors.New("the server ended a watch")
	errSilent     = errors.New("the server does not answer")
	errProxy      = driver.Permanent(errors.New("this is etcd's gRPC proxy, which cannot confirm a renewal; connect to the members, or through a TCP load balancer"))
	errNewTerm    = errors.New("the cluster changed its leader during a renewal")
	errMoving     = errors.New("the session is moving to a new lease, after an election")
)

// refusals cannot heal, and apply nothing. A full database is not among them:
// it may apply the write that it complains of.
var refusals = []error{
	rpctypes.ErrRequestTooLarge, rpctypes.ErrTooManyOps, rpctypes.ErrLeaseTTLTooLarge,
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// classify translates an error of etcd or gRPC into the driver's terms.
func classify(err error) error {
	if driver.IsDefinite(err) {
		return err
	}
	if known, ok := errors.AsType[rpctypes.EtcdError](rpctypes.Error(err)); ok {
		err = known
	}
	switch {
	case errors.Is(err, rpctypes.ErrLeaseNotFound):
		return driver.ErrExpired
	case errors.Is(err, rpctypes.ErrUserEmpty):
		return driver.LoginRefused(fmt.Errorf("the cluster requires a user name and password: %w", err))
	case isAny(err, rpctypes.ErrAuthFailed, rpctypes.ErrUserNotFound), isTLSRefusal(err):
		return driver.LoginRefused(err)
	case errors.Is(err, rpctypes.ErrPermissionDenied):
		return driver.Denied(err)
	case isAny(err, refusals...),
		strings.Contains(err.Error(), rpctypes.ErrorDesc(rpctypes.ErrGRPCNotSupportedForLearner)):
		return driver.Permanent(err)
	}
	return err
}

// isTLSRefusal goes by text, which is all that gRPC keeps of a failed handshake.
func isTLSRefusal(err error) bool {
	_, alert, ok := strings.Cut(err.Error(), "tls: ")
	return ok && (strings.Contains(alert, "certificate") || strings.Contains(alert, "does not look like a TLS handshake"))
}

// needsLogin reports whether a request was refused, unapplied, for want of a valid token.
func needsLogin(err error) bool {
	return isAny(err, rpctypes.ErrInvalidAuthToken, rpctypes.ErrAuthOldRevision, rpctypes.ErrUserEmpty)
}

// isMemberDown reports whether another member might do better. Unimplemented is
// what gRPC makes of an HTTP 404 from a proxy that has no route.
func isMemberDown(err error) bool {
	code := status.Code(err)
	return isAny(err, rpctypes.ErrNoLeader, rpctypes.ErrStopped) || code == codes.Unavailable || code == codes.Unimplemented
}

// watchRefusal recovers the error from the text in which a watch was refused.
func watchRefusal(reason string) error {
	if _, desc, ok := strings.Cut(reason, " desc = "); ok {
		reason = desc
	}
	return classify(status.Error(codes.Unknown, reason))
}
