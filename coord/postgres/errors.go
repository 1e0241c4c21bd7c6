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
	protocolViolation = "08P01" // PgBouncer's code for everything
	uniqueViolation   = "23505"
	readOnly          = "25006"
	loginRefused      = "28000"
	wrongPassword     = "28P01"
	noDatabase        = "3D000"
	noSchemaToCreate  = "3F000"
	noPrivilege       = "42501"
	duplicateType     = "42710"
	duplicateFunction = "42723"
	undefinedFunction = "42883"
	undefinedTable    = "42P01"
	duplicateTable    = "42P07"
)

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
	case hasCode(err, undefinedTable, undefinedFunction):
		return fmt.Errorf("%w: %w", sqlstore.ErrNoSchema, err)
	case hasCode(err, readOnly):
		return fmt.Errorf("%w: %w", sqlstore.ErrReadOnly, err)
	case hasCode(err, noPrivilege, noSchemaToCreate), isWrongLogin(err):
		return driver.Permanent(err)
	}
	return err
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
			return driver.Permanent(whole)
		case errors.Is(err, pgconn.ErrReadOnlyConnection):
			standby = true
		case hasCode(err, loginRefused, noPrivilege), driver.IsUntrusted(err):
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
		return driver.Permanent(whole)
	}
	return whole
}

func isWrongLogin(err error) bool {
	if hasCode(err, protocolViolation) {
		text := err.Error()
		return strings.Contains(text, "authentication failed") || strings.Contains(text, "no such database") ||
			strings.Contains(text, "unsupported startup parameter")
	}
	return hasCode(err, wrongPassword, noDatabase)
}

// isUntrusted also knows the bare errors of sslmode=verify-ca.
func isUntrusted(err error) bool {
	_, unknown := errors.AsType[x509.UnknownAuthorityError](err)
	_, invalid := errors.AsType[x509.CertificateInvalidError](err)
	return unknown || invalid || driver.IsUntrusted(err)
}
