// Quickstart has several processes sell a limited stock that is kept in a file:
// first without a lock, and then with one. It kills a holder along the way, and
// draws who waited and who held from their OpenTelemetry spans.
//
// The lock is in seller.go. It lives in an embedded etcd, or in your own store:
//
//	go run ./examples/quickstart -store zk://127.0.0.1:2181/demo
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/interlock/interlock/coord"
	_ "github.com/interlock/interlock/coord/consul"
	_ "github.com/interlock/interlock/coord/etcd"
	_ "github.com/interlock/interlock/coord/kubernetes"
	_ "github.com/interlock/interlock/coord/mysql"
	_ "github.com/interlock/interlock/coord/postgres"
	_ "github.com/interlock/interlock/coord/redis"
	_ "github.com/interlock/interlock/coord/zookeeper"
	"github.com/interlock/interlock/internal/embedded"
)

const stockSize = 10

func main() {
	log.SetFlags(0)
	store := flag.String("store", "", "the `URL` of your own store (default: an embedded etcd)")
	flag.Parse()

	var err error
	switch {
	case flag.NArg() > 0:
		err = errors.New("quickstart takes no arguments; name a store with -store URL")
	case os.Getenv(sellerVariable) != "":
		err = sellerMain()
	default:
		err = run(*store)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(store string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	dir, err := os.MkdirTemp("", "interlock-quickstart")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	if store == "" {
		server, err := embedded.Start(ctx, embedded.Config{Dir: filepath.Join(dir, "etcd"), NoFsync: true})
		if err != nil {
			return err
		}
		defer server.Close()
		store = server.URL()
		fmt.Printf("Started an embedded etcd at %s.\n\n", store)
	} else if err := check(ctx, store); err != nil {
		return err
	}

	fmt.Printf("Without the lock, %d processes sell %d tickets:\n", len(sellers), stockSize)
	plan := order{Stock: filepath.Join(dir, "stock")}
	if _, err := runSale(ctx, plan); err != nil {
		return err
	}

	fmt.Println("\nWith the lock:")
	plan.Store, plan.Lock = store, "/"+filepath.Base(dir)
	spans, err := runSale(ctx, plan)
	if err != nil {
		return err
	}
	fmt.Printf("\nFrom their spans (%c waiting, %c holding, %c killed):\n%s", waitMark, holdMark, killMark, timeline(spans))
	return nil
}

// check reports a bad store once, before every seller would.
func check(ctx context.Context, store string) error {
	if strings.HasPrefix(store, "mem:") {
		return errors.New("separate processes cannot share a mem:// store; leave out -store to use an embedded etcd")
	}
	c, err := coord.Open(ctx, store)
	if err != nil {
		return err
	}
	return c.Close()
}
