package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/interlock/interlock/internal/sqlstore"
)

// A statement is SQL, and the positions in a call of the arguments that it binds.
type statement struct {
	sql  string
	args []int
}

// A plan carries out a routine. A procedure cannot return rows, so a query
// follows it in the same round trip. The procedure must come first to be allowed
// to commit, which frees its locks even if the rest never arrives.
type plan struct{ procedure, query statement }

// Statements write "@" before a table or routine, for the schema that has them.

const selectEntries = "SELECT id, token, revision, data FROM @interlock_entries WHERE topic = $1"

const selectPage = selectEntries + " AND token > $2 ORDER BY token LIMIT nullif($3::bigint, 0)"

// trailer follows any rows, and says when they were read and whether on a standby.
var trailer = statement{sql: "SELECT @interlock_now(), current_setting('transaction_read_only') = 'on'"}

// pollQuery gives the topics whose mark has changed. Tokens only rise, so count,
// highest token and revisions together differ between any two states of a queue.
const pollQuery = `
WITH topics AS MATERIALIZED (
    SELECT n - 1 AS n, topic, seen, coalesce(
        (SELECT stamp FROM @interlock_records r WHERE r.topic = q.topic),
        (SELECT count(*) || '.' || max(token) || '.' || sum(revision) FROM @interlock_entries e WHERE e.topic = q.topic),
        '') AS mark
    FROM (SELECT n, decode(item->>'k', 'hex') AS topic, item->>'m' AS seen
          FROM jsonb_array_elements($1) WITH ORDINALITY AS items (item, n)) q)
SELECT t.n, t.mark, s.token, coalesce(e.id, ''), coalesce(e.token, 0), coalesce(e.revision, 0), coalesce(e.session = $2, false)
FROM topics t
JOIN @interlock_stripes s ON s.id = get_byte(t.topic, 0)
LEFT JOIN @interlock_entries e ON e.topic = t.topic
WHERE t.mark <> t.seen`

var sweep = statement{sql: "CALL @interlock_sweep()"}

var plans = map[sqlstore.Routine]plan{
	sqlstore.Version: {procedure: statement{sql: "CALL @interlock_version()"}},
	sqlstore.Beat: {
		procedure: statement{"CALL @interlock_beat($1, $2, $3, $4)", []int{0, 1, 2, 3}},
		query: statement{sql: `SELECT coalesce(lapsed_at, 0), coalesce(cause, ''), coalesce(grace, 0), coalesce(secret, '')
			FROM @interlock_stripes WHERE id = 0`},
	},
	sqlstore.Fence:  {procedure: statement{"CALL @interlock_fence($1, $2)", []int{0, 1}}},
	sqlstore.End:    {procedure: statement{"CALL @interlock_end($1)", []int{0}}},
	sqlstore.Reap:   {procedure: statement{"CALL @interlock_reap($1)", []int{0}}},
	sqlstore.Update: {procedure: statement{"CALL @interlock_update($1, $2, $3, $4, $5)", []int{0, 1, 2, 3, 4}}},
	sqlstore.Remove: {procedure: statement{"CALL @interlock_remove($1, $2)", []int{0, 1}}},
	sqlstore.Swap: {
		procedure: statement{"CALL @interlock_swap($1, $2, $3, $4, $5, $6, $7, $8, $9)", []int{0, 1, 2, 3, 4, 5, 6, 7, 8}},
	},
	sqlstore.Claim: {
		procedure: statement{"CALL @interlock_claim($1, $2, $3, $4, $5, $6, $7)", []int{0, 1, 3, 4, 5, 6, 7}},
		query:     statement{selectEntries + " AND (id = $2 OR $3)", []int{0, 1, 2}},
	},
	sqlstore.ClaimPage: {
		procedure: statement{"CALL @interlock_claim($1, $2, $3, $4, $5, $6, $7)", []int{0, 1, 3, 4, 5, 6, 7}},
		query:     statement{"(" + selectPage + ") UNION " + selectEntries + " AND id = $4", []int{0, 8, 9, 1}},
	},
	sqlstore.Page: {procedure: sweep, query: statement{selectPage, []int{0, 1, 2}}},
	sqlstore.Ahead: {query: statement{`SELECT id, token FROM @interlock_entries
		WHERE topic = $1 AND token <= $2 ORDER BY token DESC LIMIT $3`, []int{0, 1, 2}}},
	sqlstore.List: {procedure: sweep, query: statement{selectEntries, []int{0}}},
	sqlstore.Names: {
		procedure: sweep,
		query:     statement{`SELECT DISTINCT name FROM @interlock_entries WHERE position($1::bytea IN name || '/'::bytea) = 1`, []int{0}},
	},
	sqlstore.Read:  {query: statement{selectEntries + " AND id = $2", []int{0, 1}}},
	sqlstore.Owned: {query: statement{"SELECT name, id FROM @interlock_entries WHERE session = $1", []int{0}}},
	sqlstore.Get:   {query: statement{"SELECT stamp, data FROM @interlock_records WHERE topic = $1", []int{0}}},
	sqlstore.Poll:  {query: statement{pollQuery, []int{0, 1}}},
}

// execute makes a call in one round trip. It binds the arguments of unnamed
// statements, whatever conn's query mode, and so works through any pooler.
func (d *database) execute(ctx context.Context, conn *pgx.Conn, c sqlstore.Call) (answer sqlstore.Answer, err error) {
	p, home := plans[c.Routine], d.qualifier()
	var batch pgconn.Batch
	p.procedure.addTo(&batch, home, c.Args)
	if p.query.addTo(&batch, home, c.Args); c.Routine.Rows {
		trailer.addTo(&batch, home, nil)
	}
	results := conn.PgConn().ExecBatch(ctx, &batch)

	answered, onStandby := !c.Routine.Outcome, false
	if p.procedure.sql != "" {
		err = readResult(conn, results, func(row sqlstore.Row) error {
			answered = true
			return row.Scan(&answer.Outcome)
		})
	}
	if err == nil && c.Routine.Rows {
		if err = readResult(conn, results, c.Row); err == nil {
			err = readResult(conn, results, func(row sqlstore.Row) error { return row.Scan(&answer.Time, &onStandby) })
		}
	}
	switch closeErr := results.Close(); {
	case closeErr != nil:
		return answer, closeErr
	case err == nil && !answered:
		return answer, errNoResult
	case onStandby:
		return answer, &pgconn.PgError{Severity: "ERROR", Code: readOnly, Message: "the server is read-only"}
	}
	return answer, err
}

var errNoResult = errors.New("the server's answer lacks a result")

func (s statement) addTo(batch *pgconn.Batch, home string, args []any) {
	if s.sql == "" {
		return
	}
	values, formats := make([][]byte, len(s.args)), make([]int16, len(s.args))
	for i, position := range s.args {
		if raw, ok := args[position].([]byte); ok {
			values[i], formats[i] = raw, pgx.BinaryFormatCode
		} else {
			values[i] = fmt.Append([]byte{}, args[position]) // nil would be NULL
		}
	}
	batch.ExecParams(strings.ReplaceAll(s.sql, "@", home), values, nil, formats, []int16{pgx.BinaryFormatCode})
}

func readResult(conn *pgx.Conn, results *pgconn.MultiResultReader, each func(sqlstore.Row) error) error {
	if !results.NextResult() {
		return errNoResult
	}
	rows := pgx.RowsFromResultReader(conn.TypeMap(), results.ResultReader())
	defer rows.Close()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
