package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/interlock/interlock/internal/sqlstore"
)

// A statement is SQL, and the positions in a call of the arguments that it binds.
type statement struct {
	sql  string
	args []int
}

// A plan carries out a routine. A procedure cannot return rows, so it returns arrays, or a query
// follows it in the same round trip. The procedure must come first to be allowed
// to commit, which frees its locks even if the rest never arrives.
type plan struct{ procedure, query statement }

// Statements write "@" before a table or routine, for the schema that has them.

const selectEntries = "SELECT id, token, revision, data FROM @interlock_entries WHERE topic = $1"

// trailer follows any rows, and says when they were read and whether on a standby.
const trailer = "SELECT @interlock_now(), current_setting('transaction_read_only') = 'on'"

// A rider is a query of one row that shares the round trip of a call.
type rider struct {
	sql  string
	args []any
	dest []any
}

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
	sqlstore.ClaimAll: {
		procedure: statement{
			"CALL @interlock_claim_all($1, $2, $3, $4, $5, $6, $7, $8, $9, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)",
			[]int{0, 1, 2, 3, 4, 5, 6, 7, 8},
		},
	},
	sqlstore.ReleaseAll: {procedure: statement{"CALL @interlock_release_all($1, $2, $3, $4, 0, 0, NULL)", []int{0, 1, 2, 3}}},
	sqlstore.Page: {
		procedure: sweep,
		query:     statement{selectEntries + " AND token > $2 AND token > 0 ORDER BY token LIMIT $3", []int{0, 1, 2}},
	},
	sqlstore.Ahead: {query: statement{`SELECT id, token FROM @interlock_entries
		WHERE topic = $1 AND token <= $2 AND token > 0 ORDER BY token DESC LIMIT $3`, []int{0, 1, 2}}},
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
func (d *database) execute(ctx context.Context, conn *pgx.Conn, c sqlstore.Call, riders ...rider) (answer sqlstore.Answer, err error) {
	var onStandby bool
	if c.Routine.Rows {
		riders = append(riders, rider{sql: trailer, dest: []any{&answer.Time, &onStandby}})
	}
	p, b := plans[c.Routine], batch{types: conn.TypeMap(), home: d.qualifier()}
	b.add(p.procedure.sql, p.procedure.pick(c.Args))
	b.add(p.query.sql, p.query.pick(c.Args))
	for _, r := range riders {
		b.add(r.sql, r.args)
	}
	if b.err != nil {
		return answer, b.err
	}
	results := conn.PgConn().ExecBatch(ctx, &b.Batch)
	read := func(each func(sqlstore.Row) error) {
		if err == nil {
			err = readResult(conn, results, each)
		}
	}

	answered := !c.Routine.Outcome
	if p.procedure.sql != "" {
		read(func(row sqlstore.Row) error {
			if answered = true; c.Routine.Arrays {
				return c.Row(restOfRow{row, []any{&answer.Outcome, &answer.Time}})
			}
			return row.Scan(&answer.Outcome)
		})
	}
	if c.Routine.Rows {
		read(c.Row)
	}
	for _, r := range riders {
		read(func(row sqlstore.Row) error { return row.Scan(r.dest...) })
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

// A restOfRow is a row without its first columns, which go to head.
type restOfRow struct {
	row  sqlstore.Row
	head []any
}

func (r restOfRow) Scan(dest ...any) error { return r.row.Scan(slices.Concat(r.head, dest)...) }

func (s statement) pick(args []any) []any {
	picked := make([]any, len(s.args))
	for i, position := range s.args {
		picked[i] = args[position]
	}
	return picked
}

// A batch is the statements of one round trip.
type batch struct {
	pgconn.Batch
	types *pgtype.Map
	home  string
	err   error
}

func (b *batch) add(sql string, args []any) {
	if sql == "" {
		return
	}
	values, formats := make([][]byte, len(args)), make([]int16, len(args))
	for i, arg := range args {
		formats[i] = pgx.BinaryFormatCode
		switch arg := arg.(type) {
		case []byte:
			values[i] = arg
		case [][]byte:
			values[i] = b.encode(pgtype.ByteaArrayOID, arg)
		case []string:
			values[i] = b.encode(pgtype.TextArrayOID, arg)
		case []int64:
			values[i] = b.encode(pgtype.Int8ArrayOID, arg)
		default:
			values[i], formats[i] = fmt.Append([]byte{}, arg), pgx.TextFormatCode // nil would be NULL
		}
	}
	b.ExecParams(strings.ReplaceAll(sql, "@", b.home), values, nil, formats, []int16{pgx.BinaryFormatCode})
}

func (b *batch) encode(oid uint32, array any) []byte {
	value, err := b.types.Encode(oid, pgx.BinaryFormatCode, array, nil)
	b.err = errors.Join(b.err, err)
	return value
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
