package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	_ "github.com/interlock/interlock/coord/postgres"
	"github.com/interlock/interlock/internal/test/testserver/pgserver"
)

var postgres = store{
	name:     "postgres",
	launcher: pgserver.Config{Fsync: true},
	protocol: countPostgres,
	others: []contender{
		{name: "advisory", role: peer, runs: mutexOnly, prepare: inProcess(connectAdvisory)},
		{name: "floor", role: floor, runs: uncontendedOnly, prepare: inProcess(connectPostgresFloor)},
	},
}

// connectPostgresFloor inserts and deletes a row, each durably, which is the least that a lock kept in a table does.
func connectPostgresFloor(ctx context.Context, t trial) (client, error) {
	pool, err := pgxpool.New(ctx, fmt.Sprint(t.site.cluster.URL("", t.addr), "&pool_max_conns=", t.size))
	if err != nil {
		return nil, err
	}
	if _, err := pool.Exec(ctx, "CREATE TABLE IF NOT EXISTS floor (name text PRIMARY KEY)"); err != nil {
		pool.Close()
		return nil, err
	}
	return peerClient{
		newLocker: func(_ context.Context, name string) (locker, error) {
			return func(ctx context.Context, _ bool) (func() error, error) {
				_, err := pool.Exec(ctx, "INSERT INTO floor VALUES ($1) ON CONFLICT DO NOTHING", name)
				return func() error {
					_, err := pool.Exec(ctx, "DELETE FROM floor WHERE name = $1", name)
					return err
				}, err
			}, nil
		},
		hangUp: pool.Close,
	}, nil
}

// connectAdvisory gives each worker a connection, since that is what owns an advisory lock.
func connectAdvisory(_ context.Context, t trial) (client, error) {
	var conns closers
	return peerClient{
		newLocker: func(ctx context.Context, name string) (locker, error) {
			conn, err := pgx.Connect(ctx, "postgres://interlock@"+t.addr+"/postgres?sslmode=disable")
			if err != nil {
				return nil, err
			}
			socket := conn.PgConn().Conn() // unlike conn, it may be closed while in use
			conns.add(func() { _ = socket.Close() })
			var key int64
			err = conn.QueryRow(ctx, "SELECT hashtextextended($1, 0)", name).Scan(&key)
			return func(ctx context.Context, _ bool) (func() error, error) {
				_, err := conn.Exec(ctx, "SELECT pg_advisory_lock($1)", key)
				return func() error {
					_, err := conn.Exec(ctx, "SELECT pg_advisory_unlock($1)", key)
					return err
				}, err
			}, err
		},
		hangUp: conns.close,
	}, nil
}
