// Package sqlsuite checks what the PostgreSQL and MySQL drivers promise beyond
// the conformance suite, below the engine and against a real server.
package sqlsuite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver"
)

// A Server is a running database and the way to administer it.
type Server struct {
	Cluster *testserver.Cluster
	// Admin opens a superuser's pool.
	Admin func(addr, database string) (*sql.DB, error)
	// Blocked counts the statements that wait for a row lock.
	Blocked string
	// Wipe removes what the driver created in the current database.
	Wipe string
	// ReadOnly makes the server refuse or accept writes, on open connections too.
	ReadOnly func(addr string, on bool) error
	// NewReadOnly does that for connections opened from now on. It may be nil.
	NewReadOnly func(addr string, on bool) error
	// Params are added to the URLs, as "key=value".
	Params string
	// Polls is set if sessions poll.
	Polls bool
}

// Run runs every check, each in a database of its own.
func Run(t *testing.T, s Server) {
	for _, c := range []struct {
		name string
		run  func(*env)
	}{
		{"Queue", queue},
		{"NamesAreBytes", namesAreBytes},
		{"Records", records},
		{"OneSwapWins", oneSwapWins},
		{"GuardBlocksItsRemoval", guardBlocksItsRemoval},
		{"TokenOrderIsCommitOrder", tokenOrderIsCommitOrder},
		{"Expiry", expiry},
		{"RenewalAndTakeoverConflict", renewalAndTakeoverConflict},
		{"FirstUseByMany", firstUseByMany},
		{"NewerSchema", newerSchema},
		{"WipedDatabase", wipedDatabase},
		{"EmptiedTables", emptiedTables},
		{"RewriteIsConditional", rewriteIsConditional},
		{"ReadOnlyLaterIsPassing", readOnlyLaterIsPassing},
		{"ReadOnlyConnectionIsNotKept", readOnlyConnectionIsNotKept},
		{"Events", events},
		{"OneStepIsOneEvent", oneStepIsOneEvent},
		{"ListedEntryThatCameAndWent", listedEntryThatCameAndWent},
		{"FarWatcherHearsOfOneEntry", farWatcherHearsOfOneEntry},
		{"ManyWatches", manyWatches},
		{"TrafficOfWatching", trafficOfWatching},
		{"StalledRequestBlocksNobody", stalledRequestBlocksNobody},
		{"UnreadAnswerBlocksNobody", unreadAnswerBlocksNobody},
		{"LateClaimIsRefused", lateClaimIsRefused},
		{"FencedClaimIsSentAgain", fencedClaimIsSentAgain},
		{"BusyPoolLeavesHeartbeats", busyPoolLeavesHeartbeats},
		{"SilentListenerBlocksNobody", silentListenerBlocksNobody},
		{"BurstDrains", burstDrains},
		{"RenewTimeoutDropsConnections", renewTimeoutDropsConnections},
		{"TokensRiseAcrossRestart", tokensRiseAcrossRestart},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(newEnv(t, s)) })
	}
}

var databases atomic.Int64

// An env is what one check works with.
type env struct {
	*testing.T
	Server
	ctx      context.Context
	database string
	admin    *sql.DB
}

func newEnv(t *testing.T, s Server) *env {
	ctx, cancel := context.WithTimeout(context.Background(), 4*expect.Patience)
	t.Cleanup(cancel)
	e := &env{T: t, Server: s, ctx: ctx, database: fmt.Sprint("check", databases.Add(1))}
	e.url() // makes the database
	var err error
	e.admin, err = s.Admin(s.Cluster.Nodes[0].Addr, e.database)
	e.ok(err)
	t.Cleanup(func() { _ = e.admin.Close() })
	return e
}

func (e *env) url(addrs ...string) string {
	url := e.Cluster.URL(e.database, addrs...)
	switch {
	case e.Params == "":
		return url
	case strings.Contains(url, "?"):
		return url + "&" + e.Params
	}
	return url + "?" + e.Params
}

func (e *env) ok(err error) {
	e.Helper()
	e.is(err, nil)
}

func (e *env) is(err, want error) {
	e.Helper()
	if !errors.Is(err, want) {
		e.Fatalf("got the error %v, want %v", err, want)
	}
}

func (e *env) exec(statement string) {
	e.Helper()
	_, err := e.admin.ExecContext(e.ctx, statement)
	e.ok(err)
}

func (e *env) count(query string) (n int) {
	e.Helper()
	e.ok(e.admin.QueryRowContext(e.ctx, query).Scan(&n))
	return n
}

// inTransaction runs a statement and keeps its locks until commit is called.
func (e *env) inTransaction(statement string) (commit func()) {
	e.Helper()
	tx, err := e.admin.BeginTx(e.ctx, nil)
	e.ok(err)
	e.Cleanup(func() { _ = tx.Rollback() })
	_, err = tx.ExecContext(e.ctx, statement)
	e.ok(err)
	return func() { e.ok(tx.Commit()) }
}

func (e *env) eventually(what string, holds func() bool) {
	e.Helper()
	// InnoDB refreshes its table of transactions only after 100 ms without a reader.
	for deadline, gap := time.Now().Add(expect.Patience), time.Millisecond; !holds(); gap = min(2*gap, 150*time.Millisecond) {
		if time.Now().After(deadline) {
			e.Fatal("gave up waiting for " + what)
		}
		time.Sleep(gap)
	}
}

func (e *env) awaitBlocked(n int) {
	e.Helper()
	e.eventually(fmt.Sprint(n, " blocked statements"), func() bool { return e.count(e.Blocked) >= n })
}

func (e *env) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(e.ctx, d)
	e.Cleanup(cancel)
	return ctx
}

// background runs fn, and returns a function that waits for its result.
func background(fn func() error) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- fn() }()
	return func() error { return <-done }
}
