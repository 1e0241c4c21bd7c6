package mysql

import (
	"context"
	"database/sql"
	"encoding/hex"

	"github.com/interlock/interlock/internal/driver"
)

// each calls fn for each row of a plain query.
func (l *link) each(ctx context.Context, fn func(*sql.Rows) error, query string, args ...any) error {
	rows, err := l.db.QueryContext(ctx, query, args...)
	if err != nil {
		return classify(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := fn(rows); err != nil {
			return err
		}
	}
	return classify(rows.Err())
}

// RecordNames has names travel in hexadecimal, which no character set alters.
func (l *link) RecordNames(ctx context.Context, space driver.Space, prefix string) (names []string, _ error) {
	query := "SELECT HEX(name) FROM " + l.database.home() + ".interlock_records WHERE space = UNHEX(?) AND LOCATE(UNHEX(?), CONCAT(name, '/')) = 1"
	err := l.each(ctx, func(rows *sql.Rows) error {
		var digits string
		if err := rows.Scan(&digits); err != nil {
			return err
		}
		name, err := hex.DecodeString(digits)
		names = append(names, string(name))
		return err
	}, query, inHex([]any{[]byte(space), []byte(prefix + "/")})...)
	return names, err
}
