package postgres

import (
	"context"
	_ "embed"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/interlock/interlock/internal/driver"
)

//go:embed schema.sql
var schema string

var errCockroachDB = driver.Permanent(errors.New("the server is CockroachDB, which cannot run the procedures and triggers that interlock needs; use PostgreSQL"))

// A home is the schema that has a client's tables. It is fixed once they exist.
type home struct {
	quoted    string
	installed bool
}

// qualifier returns what goes before the name of a table or routine.
func (d *database) qualifier() string { return d.home.Load().quoted + "." }

// findHome returns the schema that the search path leads to, whether that has the
// tables, and another set of tables that a client of the same URL could find: further
// down the path or, unless the client chose its path, on another login's default one.
const findHome = `
WITH homes AS (
    SELECT nspname, array_position(current_schemas(false), nspname) AS place
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE relname = 'interlock_schema' AND relpersistence <> 't'),
ours AS (SELECT coalesce((SELECT nspname FROM homes WHERE place IS NOT NULL ORDER BY place LIMIT 1), current_schema()) AS name),
defaults AS (
    SELECT rolname::text AS name FROM pg_catalog.pg_roles WHERE rolcanlogin
    UNION SELECT 'public'
    UNION SELECT btrim(item, ' "') FROM pg_catalog.pg_db_role_setting, unnest(setconfig) AS setting,
        unnest(string_to_array(substring(setting FROM '^search_path=(.*)'), ',')) AS item
    WHERE setdatabase IN (0, (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())))
SELECT coalesce(name, ''), EXISTS (SELECT FROM homes WHERE nspname = name), coalesce((
    SELECT min(nspname::text) FROM homes, pg_catalog.pg_settings path
    WHERE path.name = 'search_path' AND nspname <> ours.name AND (place IS NOT NULL
        OR nspname IN (SELECT name FROM defaults) AND (source NOT IN ('client', 'session') OR setting LIKE '%$user%'))), '')
FROM ours`

// A runner carries out a task on a link's reserved connection.
type runner func(context.Context, task) error

func (d *database) locate(ctx context.Context, run runner, accept driver.Accept) error {
	if known := d.home.Load(); known != nil && known.installed {
		return nil
	}
	var results []*pgconn.Result
	err := run(ctx, func(ctx context.Context, conn *pgx.Conn) (err error) {
		if conn.PgConn().ParameterStatus("crdb_version") != "" {
			return errCockroachDB
		}
		d.settleLocation(conn.Config())
		var batch pgconn.Batch
		if d.searchPath != "" {
			batch.ExecParams("SELECT set_config('search_path', $1, true)", [][]byte{[]byte(d.searchPath)}, nil, nil, nil)
		}
		batch.ExecParams(findHome, nil, nil, nil, nil)
		results, err = conn.PgConn().ExecBatch(ctx, &batch).ReadAll()
		return err
	})
	if err != nil {
		return err
	}
	row := results[len(results)-1].Rows[0]
	name, installed, other := string(row[0]), string(row[1]) == "t", string(row[2])
	switch {
	case name == "":
		return driver.Permanent(errors.New("no schema has been selected: none on the search path exists, or the user may not use it"))
	case other != "" && !accept.TwoHolders:
		return driver.MayGrantTwice(
			fmt.Sprintf("this login would keep its locks in the schema %q, while the schema %q has tables of interlock too", name, other),
			"give every client the same ?search_path=SCHEMA, with one schema")
	}
	d.home.Store(&home{pgx.Identifier{name}.Sanitize(), installed})
	return nil
}

// install sends the schema as one message, which is one transaction. Of several first
// installations at once, all but one wait for it and then fail on the first table.
func (d *database) install(ctx context.Context, run runner) error {
	home := d.home.Load()
	err := run(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.PgConn().Exec(ctx, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL search_path = "+home.quoted+";\n"+schema).Close()
	})
	switch {
	case err == nil || isDuplicate(err):
		return nil
	case home.installed && errors.Is(err, driver.ErrDenied):
		return fmt.Errorf("the tables in the schema %s need an upgrade or a repair that this user may not make; "+
			"as their owner, run this release's coord/postgres/schema.sql with psql -1 -f, or open the store once: %w", home.quoted, err)
	case hasCode(err, undefinedSchema): // it was dropped or renamed
		return driver.Permanent(fmt.Errorf("the schema %s, which had the locks, is gone: %s", home.quoted, err.Error()))
	}
	return fmt.Errorf("create the tables and routines of interlock: %w", err)
}
