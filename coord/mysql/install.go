package mysql

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/interlock/interlock/internal/driver"
)

//go:embed schema.sql
var schema string

// replacement matches a procedure that supersedes an earlier one, and the comment that tells them apart.
var replacement = regexp.MustCompile(`(?s)CREATE PROCEDURE (\w+).*? COMMENT '(\w+)'`)

// Install takes no lock, which a stalled client could keep. Each statement does
// nothing if another client was first, and the last ones show that the rest are done.
func (l *link) Install(ctx context.Context) error {
	if err := l.reserve(ctx); err != nil {
		return err
	}
	defer l.releaseReserved(false) // its settings must not reach other users of the pool
	if !l.accept.TwoHolders {
		if err := refuseReplica(ctx, l.conn); err != nil {
			return err
		}
	}
	for _, statement := range append([]string{"USE " + l.database.home(), "SET autocommit = 1"}, statements()...) {
		switch err := classify(retryDeadlocks(func() error { return apply(ctx, l.conn, statement) })); {
		case errors.Is(err, driver.ErrDenied):
			return fmt.Errorf("the tables and procedures of interlock are missing or need an upgrade, which this user may not make; "+
				"open the store once as a user who also has CREATE, REFERENCES, CREATE ROUTINE and ALTER ROUTINE: %w", err)
		case err != nil:
			return fmt.Errorf("create the tables and procedures of interlock: %w", err)
		}
	}
	return nil
}

// apply runs one statement of the schema.
func apply(ctx context.Context, conn *sql.Conn, statement string) error {
	_, err := conn.ExecContext(ctx, statement)
	if m := replacement.FindStringSubmatch(statement); m != nil && hasNumber(err, procedureExists) {
		err = replace(ctx, conn, statement, m[1], m[2])
	}
	// Whether a replica will do is for the session's first heartbeat to say.
	if hasNumber(err, procedureExists, tableExists) || hasState(err, isReplica) || hasState(err, mayBeReplica) {
		return nil
	}
	return err
}

// replace puts the procedure that statement creates in the place of one with another comment.
func replace(ctx context.Context, conn *sql.Conn, statement, name, comment string) error {
	var current, mariaDB bool
	err := conn.QueryRowContext(ctx, `SELECT COUNT(*) > 0, VERSION() LIKE '%MariaDB%' FROM information_schema.routines
		WHERE routine_schema = DATABASE() AND routine_name = ? AND routine_comment = ?`, name, comment).Scan(&current, &mariaDB)
	switch {
	case err != nil || current:
		return err
	case mariaDB:
		statement = strings.Replace(statement, "CREATE PROCEDURE", "CREATE OR REPLACE PROCEDURE", 1)
	default: // MySQL has no way to do it in one step
		_, err = conn.ExecContext(ctx, "DROP PROCEDURE IF EXISTS "+name)
	}
	if err == nil {
		_, err = conn.ExecContext(ctx, statement)
	}
	return err
}

// statements splits the schema as the mysql command does.
func statements() []string {
	_, script, _ := strings.Cut(schema, "DELIMITER //\n")
	return strings.Split(strings.TrimSuffix(script, "//\n"), "//\n")
}
