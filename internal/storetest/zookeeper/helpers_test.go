package zookeeper_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	_ "github.com/interlock/interlock/coord/zookeeper"
	"github.com/interlock/interlock/internal/testserver"
	"github.com/interlock/interlock/internal/testserver/zkserver"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 60 * time.Second

var (
	shared  = testserver.Shared{Launcher: zkserver.Config{}}
	openACL = zk.WorldACL(zk.PermAll)
)

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	return ctx
}

// newPath returns a top-level path that no other test uses.
func newPath() string { return "/" + rand.Text() }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, target error, mentions ...string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		t.Fatalf("got the error %v, want %v", err, target)
	}
	for _, text := range mentions {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("the error %q does not mention %q", err, text)
		}
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func receive[T any](t *testing.T, what string, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(patience):
		t.Fatal("gave up waiting for " + what)
		panic("unreachable")
	}
}

// until polls for a state that causes no event.
func until(t *testing.T, what string, reached func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !reached(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

// plainClient returns the library's own client.
func plainClient(t *testing.T, cluster *testserver.Cluster) *zk.Conn {
	t.Helper()
	conn, _, err := zk.Connect(cluster.Addrs(), 30*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
	check(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func create(t *testing.T, conn *zk.Conn, path string, flags int32) string {
	t.Helper()
	created, err := conn.Create(path, []byte{}, flags, openACL)
	check(t, err)
	return created
}

func children(t *testing.T, conn *zk.Conn, path string) []string {
	t.Helper()
	names, _, err := conn.Children(path)
	if !errors.Is(err, zk.ErrNoNode) {
		check(t, err)
	}
	return names
}

func awaitChildren(t *testing.T, conn *zk.Conn, path string, n int) {
	t.Helper()
	until(t, path+" has the expected children", func() bool { return len(children(t, conn, path)) == n })
}

func newRoute(t *testing.T, cluster *testserver.Cluster) testserver.Route {
	t.Helper()
	route, err := testserver.NewRoute(cluster.Addrs()...)
	check(t, err)
	t.Cleanup(route.Close)
	return route
}
