package main

import (
	"context"
	"database/sql"

	_ "github.com/interlock/interlock/coord/mysql"
	"github.com/interlock/interlock/internal/test/testserver/mysqlserver"
)

var mysql = store{
	name:     "mysql",
	launcher: mysqlserver.Config{Fsync: true},
	protocol: countMySQL,
	others:   []contender{{name: "GET_LOCK", role: peer, runs: mutexOnly, prepare: inProcess(connectGetLock)}},
}

// connectGetLock gives each worker a connection, since that is what owns a named lock.
func connectGetLock(_ context.Context, t trial) (client, error) {
	db, err := sql.Open("mysql", "interlock@tcp("+t.addr+")/?interpolateParams=true")
	if err != nil {
		return nil, err
	}
	var conns closers
	life, end := context.WithCancel(context.Background())
	return peerClient{
		newLocker: func(ctx context.Context, name string) (locker, error) {
			conn, err := db.Conn(ctx)
			if err != nil {
				return nil, err
			}
			conns.add(func() { _ = conn.Close() })
			release := func() error {
				_, err := conn.ExecContext(life, "DO RELEASE_LOCK(?)", name)
				return err
			}
			return func(ctx context.Context, _ bool) (func() error, error) {
				_, err := conn.ExecContext(ctx, "DO GET_LOCK(?, 86400)", name)
				return release, err
			}, nil
		},
		hangUp: func() {
			end()
			conns.close()
			_ = db.Close()
		},
	}, nil
}
