package postgres

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/sqlstore"
)

// SQLSTATE codes.
const (
	protocolViolation   = "08P01" // PgBouncer's code for everything
	foreignKeyViolation = "23503"
	uniqueViolation     = "23505"
	readOnly            = "25006"
	loginRefused        = "28000"
	wrongPassword       = "28P01"
	undefinedSchema     = "3F000"
	noPrivilege         = "42501"
	duplicateType       = "42710"
	duplicateFunction   = "42723"
	undefinedFunction   = "42883"
	undefinedTable      = "42P01"
	duplicateTable      = "42P07"
	tooManyConnections  = "53300"
)

// lastingClasses are: unsupported, bad data, no such database, bad statement or setting, over a limit.
var lastingClasses = []string{"0A", "22", "2D", "3D", "42", "54", "55P02"}

func hasCode(err error, codes ...string) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains(codes, pgErr.Code)
}

func isDuplicate(err error) bool {
	return hasCode(err, uniqueViolation, duplicateTable, duplicateType, duplicateFunction)
}

// classify marks the errors that retrying cannot heal.
func classify(err error) error {
	if connectErr, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return classifyConnect(err, attempts(connectErr))
	}
	switch {
	case hasCode(err, undefinedTable, undefinedFunction, undefinedSchema):
		return fmt.Errorf("%w: %w", sqlstore.ErrNoSchema, err)
	case hasCode(err, foreignKeyViolation): // an entry's, to its session
		return driver.ErrExpired
	case hasCode(err, readOnly):
		return fmt.Errorf("%w: %w", sqlstore.ErrReadOnly, err)
	case hasCode(err, noPrivilege):
		return driver.Denied(err)
	case isWrongLogin(err):
		return driver.LoginRefused(err)
	case isLasting(err):
		return driver.Permanent(err)
	}
	return err
}

// isLasting reports whether err is about a statement, a setting or a database, and not the server's state.
func isLasting(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if ok && pgErr.Code == protocolViolation {
		return strings.Contains(pgErr.Message, "no such database") || strings.Contains(pgErr.Message, "unsupported startup parameter")
	}
	return ok && slices.ContainsFunc(lastingClasses, func(class string) bool { return strings.HasPrefix(pgErr.Code, class) })
}

// attempts returns one error for each address tried, with TLS and without.
func attempts(err error) []error {
	if joined, ok := errors.AsType[interface {
		error
		Unwrap() []error
	}](err); ok {
		return joined.Unwrap()
	}
	return []error{err}
}

// classifyConnect marks whole if none of its attempts could succeed later. A
// standby is no proof while another address is down, as in a failover.
func classifyConnect(whole error, attempts []error) error {
	var refused, standby, down, passing bool
	for _, err := range attempts {
		opErr, isNet := errors.AsType[*net.OpError](err)
		switch {
		case isWrongLogin(err) || isUntrusted(err):
			return driver.LoginRefused(whole)
		case isLasting(err) && !hasCode(err, noPrivilege):
			return driver.Permanent(whole)
		case errors.Is(err, pgconn.ErrReadOnlyConnection):
			standby = true
		case hasCode(err, loginRefused, noPrivilege):
			refused = true
		case strings.Contains(err.Error(), "server refused TLS"):
			refused = true
		case isNet && opErr.Op == "dial":
			down = true
		default:
			passing = true
		}
	}
	switch {
	case passing || standby && down:
	case standby:
		return fmt.Errorf("%w: %w", sqlstore.ErrReadOnly, whole)
	case refused:
		return driver.LoginRefused(whole)
	}
	return whole
}

func isWrongLogin(err error) bool {
	return hasCode(err, wrongPassword) || hasCode(err, protocolViolation) && strings.Contains(err.Error(), "authentication failed")
}

// isUntrusted also knows the bare errors of sslmode=verify-ca.
func isUntrusted(err error) bool {
	_, unknown := errors.AsType[x509.UnknownAuthorityError](err)
	_, invalid := errors.AsType[x509.CertificateInvalidError](err)
	return unknown || invalid || driver.IsUntrusted(err)
}
