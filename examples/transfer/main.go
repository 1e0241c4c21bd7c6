// Transfer moves money between two accounts under both their locks, and shows
// how fencing tokens stop a holder that was paused.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/multilock"
	"github.com/interlock/interlock/mutex"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	c, err := coord.Open(ctx, "mem://")
	if err != nil {
		return err
	}
	defer c.Close()
	db := &database{accounts: map[string]account{"alice": {balance: 100}, "bob": {balance: 100}}}
	locks := mutex.NewKeyed[string](c, "/accounts")

	transfer := func(ctx context.Context, from, to string, amount int, meanwhile func()) error {
		source, target := locks.For(from), locks.For(to)
		// New sorts the locks, so opposite transfers cannot deadlock.
		return multilock.New(source, target).Do(ctx, func(ctx context.Context) error {
			hold := coord.HoldFrom(ctx)
			tokens := map[string]int64{from: hold.TokenOf(source), to: hold.TokenOf(target)}
			balances, err := db.read(tokens)
			if err != nil {
				return err
			}
			if balances[from] < amount {
				return fmt.Errorf("%s has only %d", from, balances[from])
			}
			balances[from] -= amount
			balances[to] += amount
			meanwhile()
			return db.write(tokens, balances)
		})
	}

	fmt.Println("alice pays bob 30:", outcome(transfer(ctx, "alice", "bob", 30, func() {})))

	// This transfer stalls before its write for so long that its locks pass on.
	err = transfer(ctx, "alice", "bob", 50, func() {
		memory.Expire(c)
		fmt.Println("bob pays alice 10:", outcome(transfer(ctx, "bob", "alice", 10, func() {})))
	})
	fmt.Println("alice pays bob 50, but stalled:", outcome(err))
	fmt.Printf("alice has %d, bob has %d\n", db.accounts["alice"].balance, db.accounts["bob"].balance)
	return nil
}

func outcome(err error) string {
	switch {
	case err == nil:
		return "done"
	case errors.Is(err, errFenced):
		return errFenced.Error()
	}
	return err.Error()
}

var errFenced = errors.New("refused by the database, which has seen a newer token")

// A database keeps the highest token that it has seen beside each balance. In
// SQL: UPDATE accounts SET fence = $token, ... WHERE id = $id AND fence <= $token.
type database struct {
	mu       sync.Mutex // stands for a transaction
	accounts map[string]account
}

type account struct {
	balance int
	fence   int64
}

// read raises the fences too, so that no earlier holder can change what it returns.
func (db *database) read(tokens map[string]int64) (map[string]int, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if err := db.check(tokens); err != nil {
		return nil, err
	}
	balances := map[string]int{}
	for id, token := range tokens {
		balances[id] = db.accounts[id].balance
		db.accounts[id] = account{balances[id], token}
	}
	return balances, nil
}

func (db *database) write(tokens map[string]int64, balances map[string]int) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if err := db.check(tokens); err != nil {
		return err
	}
	for id, token := range tokens {
		db.accounts[id] = account{balances[id], token}
	}
	return nil
}

func (db *database) check(tokens map[string]int64) error {
	for id, token := range tokens {
		if token < db.accounts[id].fence {
			return errFenced
		}
	}
	return nil
}
