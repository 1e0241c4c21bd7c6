package postgres_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/pgserver"
	"github.com/interlock/interlock/mutex"
)

// asker returns a function that asks the superuser's connection for a number.
func asker(t *testing.T, cluster *testserver.Cluster) func(query string) int {
	ctx := expect.Context(t)
	conn, err := pgx.Connect(ctx, pgserver.AdminURL(cluster.Nodes[0].Addr, "interlock"))
	expect.OK(t, err)
	t.Cleanup(func() { _ = conn.Close(ctx) })
	return func(query string) (n int) {
		t.Helper()
		expect.OK(t, conn.QueryRow(t.Context(), query).Scan(&n))
		return n
	}
}

// keepBusy has each worker of each client take a lock of its own so many times.
func keepBusy(ctx context.Context, clients []*coord.Client, workers, turns int) error {
	var all errgroup.Group
	for i := range len(clients) * workers {
		m := mutex.New(clients[i/workers], fmt.Sprint("own", i))
		all.Go(func() (err error) {
			for turn := 0; turn < turns && err == nil; turn++ {
				err = m.Do(ctx, func(context.Context) error { return nil })
			}
			return err
		})
	}
	return all.Wait()
}

func TestFiftyBusyClientsLeaveConnections(t *testing.T) {
	cluster := testserver.Require(t, pgserver.Config{Stock: true})
	url, ask := cluster.URL(""), asker(t, cluster)
	const connections = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'interlock'"
	var clients []*coord.Client
	for i := range 50 {
		if clients = append(clients, expect.Client(t, url)); i == 9 { // the first ones find room for their pools
			expect.OK(t, keepBusy(expect.Context(t), clients, 8, 3))
			if n := ask(connections); n <= len(clients) {
				t.Fatalf("%d clients have only %d connections", len(clients), n)
			}
		}
	}
	done := make(chan error, 1)
	go func() { done <- keepBusy(expect.Context(t), clients, 8, 10) }()
	most := 0
	expect.Until(t, "the work is done", func() bool {
		most = max(most, ask(connections))
		return len(done) > 0
	})
	if expect.OK(t, <-done); most > 90 {
		t.Fatalf("the clients had %d of 100 connections", most)
	}
	expect.Until(t, "the first clients give theirs back", func() bool { return ask(connections) == len(clients) })

	_, err := coord.NewValue[int](clients[0], "v").Update(t.Context(), func(int) (int, error) { return 1, nil })
	expect.OK(t, err)
	var names []string
	for record, err := range clients[0].Records(expect.Context(t), "") {
		expect.OK(t, err)
		names = append(names, record.Name)
	}
	expect.Equal(t, "the records", names, []string{"/v"})
}

func TestConcurrentLocksShareTransactions(t *testing.T) {
	const workers, turns = 64, 5
	cluster := testserver.Require(t, pgserver.Config{})
	wire := expect.Proxy(t, cluster.Nodes[0].Addr)
	c, ask := expect.Client(t, cluster.URL("", wire.Addr())), asker(t, cluster)
	wire.Delay(5*time.Millisecond, 0)
	const transactions = "SELECT txid_snapshot_xmax(txid_current_snapshot())"
	before := ask(transactions)
	expect.OK(t, keepBusy(expect.Context(t), []*coord.Client{c}, workers, turns))
	if n := ask(transactions) - before; n > workers*turns {
		t.Fatalf("%d locks and their releases took %d transactions", workers*turns, n)
	}
}
