package mysql

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/sqlstore"
)

// The server's error numbers.
const (
	tableExists     = 1050
	noTable         = 1146
	deadlock        = 1213
	procedureExists = 1304
	noProcedure     = 1305
	namedChannels   = 3079
)

// The states that interlock_require_source signals.
const (
	isReplica    = "45001"
	mayBeReplica = "45002"
)

var readOnly = []uint16{
	1290, // server, also signalled by a procedure
	1792, // transaction
	1836, // storage engine
}

var loginRefused = []uint16{
	1045, // wrong user or password
	1130, // host not allowed
	1698, // refused by its plugin
	1820, // password must be changed
	1862, // password expired
	3118, // account locked, on MySQL
	4151, // account locked, on MariaDB
}

var denied = []uint16{
	1044, // the database
	1142, // a table
	1143, // a column
	1227, // a global right
	1370, // a procedure
}

var lasting = []uint16{
	1046, // no database selected
	1048, // NULL, from the sql_mode EMPTY_STRING_IS_NULL
	1049, // unknown database
	1054, // unknown column
	1064, // syntax: the server is too old
	1102, // bad database name
	1115, // unknown character set
	1153, // over max_allowed_packet
	1193, // unknown variable, from a parameter
	1231, // bad value of a variable
	1232, // bad type of a variable
	1318, // a procedure takes other arguments
	1644, // signalled by a procedure
	1665, // binlog_format is STATEMENT
	3159, // TLS required
}

var unsupported = []error{
	mysql.ErrNoTLS, mysql.ErrCleartextPassword, mysql.ErrOldPassword, mysql.ErrUnknownPlugin, mysql.ErrOldProtocol,
}

func hasNumber(err error, numbers ...uint16) bool {
	serverErr, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && slices.Contains(numbers, serverErr.Number)
}

// hasState reports whether err's SQLSTATE starts with prefix.
func hasState(err error, prefix string) bool {
	serverErr, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && strings.HasPrefix(string(serverErr.SQLState[:]), prefix)
}

// spoils reports whether a connection that gave err must go: it may be broken, have a
// transaction open, or lead to a server that is no longer the primary.
func spoils(err error) bool {
	return err != nil && (!hasState(err, "") || wasInterrupted(err) || errors.Is(classify(err), sqlstore.ErrReadOnly))
}

// wasInterrupted reports whether KILL QUERY or a time limit stopped a procedure.
// That skips its handler, and so leaves its transaction open.
func wasInterrupted(err error) bool { return hasNumber(err, 1317, 1969, 3024) }

// classify marks the errors that retrying cannot heal.
func classify(err error) error {
	switch {
	case hasNumber(err, noTable, noProcedure):
		return fmt.Errorf("%w: %w", sqlstore.ErrNoSchema, err)
	case hasNumber(err, readOnly...):
		return fmt.Errorf("%w: %w", sqlstore.ErrReadOnly, err)
	case hasState(err, isReplica):
		return errReplica
	case hasState(err, mayBeReplica):
		signal, _ := errors.AsType[*mysql.MySQLError](err)
		return maybeReplica(signal)
	case hasNumber(err, loginRefused...), driver.IsUntrusted(err):
		return driver.LoginRefused(err)
	case hasNumber(err, denied...):
		return driver.Denied(err)
	case hasNumber(err, lasting...), hasState(err, "22"), // bad data
		slices.ContainsFunc(unsupported, func(target error) bool { return errors.Is(err, target) }):
		return driver.Permanent(err)
	}
	return err
}
