package redis_test

import (
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver/redisserver"
)

type events chan string

func (e events) Removed(t driver.Topic, ids ...string) { e <- fmt.Sprint("removed ", t.Name, ids) }
func (e events) Rewritten(t driver.Topic, id string)   { e <- "rewritten " + t.Name + " " + id }
func (e events) Doubt(t driver.Topic, id string)       { e <- "doubt " + t.Name + " " + id }
func (e events) Reset()                                { e <- "reset" }
func (e events) Expired()                              { e <- "expired" }
func (e events) Lapsed(driver.Lapse)                   {}

func (e events) Changed(t driver.Topic) {
	if t.Entry != "" {
		e <- "gone " + t.Name + " " + t.Entry
	}
}

func (e events) next(t *testing.T, want string) {
	t.Helper()
	if got := expect.Receive(t, expect.Patience, want, e); got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func connect(t *testing.T, url string, ttl time.Duration) (driver.Session, events) {
	store, err := driver.Open(url)
	expect.OK(t, err)
	heard := make(events, 16)
	s, err := store.Connect(expect.Context(t), driver.SessionConfig{TTL: ttl, Events: heard, Logger: slog.New(slog.DiscardHandler)})
	expect.OK(t, err)
	t.Cleanup(s.Close)
	return s, heard
}

func enqueue(t *testing.T, s driver.Session, name, id string) {
	t.Helper()
	_, _, err := s.Enqueue(t.Context(), driver.Topic{Space: driver.Queue, Name: name}, driver.Claim{ID: id, Data: []byte("some data")})
	expect.OK(t, err)
}

func TestFormatVersion1(t *testing.T) {
	c, do := standalone(t, redisserver.Config{})
	s, _ := connect(t, c.URL(""), time.Minute)
	stored := func(want string) {
		t.Helper()
		got := strings.Join(do.strings("zrange", locksKey, 0, -1), "|")
		got = regexp.MustCompile(`[A-Z2-7]{26}-60000000`).ReplaceAllString(got, "SESSION")
		got = regexp.MustCompile(`[0-9a-f]{40}`).ReplaceAllString(got, "ID")
		if got = regexp.MustCompile(`\d{16}`).ReplaceAllString(got, "N"); got != want {
			t.Fatalf("stored %q\nwant   %q", got, want)
		}
	}
	enqueue(t, s, "/a b/é", "id")
	stored("c N|d N SESSION|e /a+b/%C3%A9 N id some data|i /a+b/%C3%A9 id N SESSION|l N N restart ID ID.|o SESSION /a+b/%C3%A9 id|s SESSION N")
	expect.OK(t, s.End(t.Context()))
	stored("c N|l N N restart ID ID.")

	expect.OK(t, s.Swap(t.Context(), driver.Topic{Space: driver.Values, Name: "/v"}, driver.Swap{New: driver.Record{Stamp: "1", Data: []byte("x")}}))
	if got := do.strings("hgetall", "{interlock}:values:/v"); !slices.Equal(got, []string{"stamp", "1", "data", "x"}) {
		t.Fatalf("the record is %q", got)
	}
}

func TestExpiryIsOneStep(t *testing.T) {
	c, do := standalone(t, redisserver.Config{})
	watcher, heard := connect(t, c.URL(""), time.Minute)
	queue := driver.Topic{Space: driver.Queue, Name: "/q"}
	expect.OK(t, watcher.Watch(t.Context(), queue))
	dying, told := connect(t, c.URL(""), time.Second)
	enqueue(t, dying, "/q", "a")
	enqueue(t, dying, "/q", "b")

	reaper, _ := watcher.(driver.Reaper)
	next, err := reaper.Reap(t.Context())
	expect.OK(t, err)
	time.Sleep(min(next, expect.Patience))
	_, err = dying.Renew(t.Context())
	expect.Is(t, err, driver.ErrExpired)
	heard.next(t, "removed /q[a b]")
	told.next(t, "expired")

	do("client", "kill", "type", "pubsub")
	heard.next(t, "reset")
}

func TestNamesSpanPages(t *testing.T) {
	c, _ := standalone(t, redisserver.Config{})
	s, _ := connect(t, c.URL(""), time.Minute)
	want := []string{"/n"}
	for i := range 1100 {
		want = append(want, fmt.Sprint("/n/", i))
	}
	for _, name := range append(want, "/n0", "/n ", "/m", "/o") {
		enqueue(t, s, name, "a")
		enqueue(t, s, name, "b")
	}
	got, err := s.Names(t.Context(), "/n")
	expect.OK(t, err)
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Fatalf("got %d names, want %d", len(got), len(want))
	}
}

func TestRewriteIsConditional(t *testing.T) {
	c, _ := standalone(t, redisserver.Config{})
	s, heard := connect(t, c.URL(""), time.Minute)
	queue, ctx := driver.Topic{Space: driver.Queue, Name: "/q"}, t.Context()
	expect.OK(t, s.Watch(ctx, queue))
	enqueue(t, s, "/q", "a")
	expect.Is(t, s.Rewrite(ctx, queue, driver.Entry{ID: "a", Data: []byte("some")}, []byte("x")), driver.ErrConflict)
	expect.Is(t, s.Rewrite(ctx, queue, driver.Entry{ID: "a", Data: []byte{}}, []byte("x")), driver.ErrConflict)
	expect.OK(t, s.Rewrite(ctx, queue, driver.Entry{ID: "a", Data: []byte("some data")}, []byte{}))
	heard.next(t, "rewritten /q a")
	expect.OK(t, s.Rewrite(ctx, queue, driver.Entry{ID: "a", Data: []byte{}}, []byte("y")))
	expect.OK(t, s.Rewrite(ctx, queue, driver.Entry{ID: "a"}, []byte("z")))
	expect.Is(t, s.Rewrite(ctx, queue, driver.Entry{ID: "b"}, nil), driver.ErrGone)
}
