package postgres

import (
	"context"
	_ "embed"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/interlock/interlock/internal/sqlstore"
)

//go:embed schema.sql
var schema string

// A statement is SQL, and the positions in a call of the arguments that it binds.
type statement struct {
	sql  string
	args []int
}

// A plan carries out a routine. A procedure cannot return rows, so a query
// follows it in the same round trip. The procedure must come first to be allowed
// to commit, which frees its locks even if the rest never arrives.
type plan struct{ procedure, query statement }

const selectEntries = "SELECT id, token, revision, data FROM interlock_entries WHERE topic = $1"

// pollQuery gives the topics whose mark has changed. Tokens only rise, so count,
// highest token and revisions together differ between any two states of a queue.
const pollQuery = `
WITH topics AS MATERIALIZED (
    SELECT n - 1 AS n, topic, seen, coalesce(
        (SELECT stamp FROM interlock_records r WHERE r.topic = q.topic),
        (SELECT count(*) || '.' || max(token) || '.' || sum(revision) FROM interlock_entries e WHERE e.topic = q.topic),
        '') AS mark
    FROM (SELECT n, decode(item->>'k', 'hex') AS topic, item->>'m' AS seen
          FROM jsonb_array_elements($1) WITH ORDINALITY AS items (item, n)) q)
SELECT t.n, t.mark, s.token, coalesce(e.id, ''), coalesce(e.token, 0), coalesce(e.revision, 0), coalesce(e.session = $2, false)
FROM topics t
JOIN interlock_stripes s ON s.id = get_byte(t.topic, 0)
LEFT JOIN interlock_entries e ON e.topic = t.topic
WHERE t.mark <> t.seen`

var sweep = statement{sql: "CALL interlock_sweep()"}

var plans = map[sqlstore.Routine]plan{
	sqlstore.Version: {procedure: statement{sql: "CALL interlock_version()"}},
	sqlstore.Open:    {procedure: statement{"CALL interlock_open($1, $2)", []int{0, 1}}},
	sqlstore.Renew:   {procedure: statement{"CALL interlock_renew($1, $2)", []int{0, 1}}},
	sqlstore.Fence:   {procedure: statement{"CALL interlock_fence($1, $2)", []int{0, 1}}},
	sqlstore.End:     {procedure: statement{"CALL interlock_end($1)", []int{0}}},
	sqlstore.Reap:    {procedure: statement{"CALL interlock_reap($1)", []int{0}}},
	sqlstore.Rewrite: {procedure: statement{"CALL interlock_rewrite($1, $2, $3)", []int{0, 1, 2}}},
	sqlstore.Remove:  {procedure: statement{"CALL interlock_remove($1, $2)", []int{0, 1}}},
	sqlstore.Swap: {
		procedure: statement{"CALL interlock_swap($1, $2, $3, $4, $5, $6, $7, $8, $9)", []int{0, 1, 2, 3, 4, 5, 6, 7, 8}},
	},
	sqlstore.Enqueue: {
		procedure: statement{"CALL interlock_enqueue($1, $2, $3, $4, $5, $6)", []int{0, 1, 3, 4, 5, 6}},
		query:     statement{selectEntries + " AND (id = $2 OR $3)", []int{0, 1, 2}},
	},
	sqlstore.List: {procedure: sweep, query: statement{selectEntries, []int{0}}},
	sqlstore.Names: {
		procedure: sweep,
		query:     statement{`SELECT DISTINCT name FROM interlock_entries WHERE position($1::bytea IN name || '/'::bytea) = 1`, []int{0}},
	},
	sqlstore.Read: {query: statement{selectEntries + " AND id = $2", []int{0, 1}}},
	sqlstore.Get:  {query: statement{"SELECT stamp, data FROM interlock_records WHERE topic = $1", []int{0}}},
	sqlstore.Poll: {query: statement{pollQuery, []int{0, 1}}},
}

// execute makes a call in one round trip. It binds the arguments of unnamed
// statements, whatever conn's query mode, and so works through any pooler.
func execute(ctx context.Context, conn *pgx.Conn, c sqlstore.Call) (outcome int64, err error) {
	p := plans[c.Routine]
	var batch pgconn.Batch
	p.procedure.addTo(&batch, c.Args)
	p.query.addTo(&batch, c.Args)
	results := conn.PgConn().ExecBatch(ctx, &batch)

	answered := !c.Routine.Outcome
	if p.procedure.sql != "" {
		err = readResult(conn, results, func(row sqlstore.Row) error {
			answered = true
			return row.Scan(&outcome)
		})
	}
	if err == nil && p.query.sql != "" {
		err = readResult(conn, results, c.Row)
	}
	if closeErr := results.Close(); closeErr != nil {
		return 0, closeErr
	}
	if err == nil && !answered {
		err = errNoResult
	}
	return outcome, err
}

var errNoResult = errors.New("the server's answer lacks a result")

func (s statement) addTo(batch *pgconn.Batch, args []any) {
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
	batch.ExecParams(s.sql, values, nil, formats, []int16{pgx.BinaryFormatCode})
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
