// Package examples_test builds and runs every example.
package examples_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/zkserver"
)

var binaries string

func TestMain(m *testing.M) {
	var err error
	if binaries, err = os.MkdirTemp("", "interlock-examples"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaries)
	if out, err := exec.Command("go", "build", "-ldflags=-w", "-buildvcs=false", "-o", binaries, "./...").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, out))
	}
	m.Run()
}

// run returns all that an example prints. Only env configures OpenTelemetry.
func run(t *testing.T, name string, env []string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(binaries, name), args...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "OTEL_") }), env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// An output is the pattern of all that an example prints, and a check of its groups.
type output struct {
	pattern string
	sound   func(groups []string) bool
}

func (o output) check(t *testing.T, name string, env []string, args ...string) {
	t.Helper()
	out, err := run(t, name, env, args...)
	groups := regexp.MustCompile(`^` + o.pattern + `\n$`).FindStringSubmatch(out)
	if err != nil || groups == nil || o.sound != nil && !o.sound(groups[1:]) {
		t.Fatalf("%s ended with %v and printed:\n%s", name, err, out)
	}
}

func less(a, b string) bool {
	x, _ := strconv.ParseInt(a, 10, 64)
	y, _ := strconv.ParseInt(b, 10, 64)
	return x < y
}

var outputs = map[string]output{
	"quickstart": {`(?:Started an embedded etcd at \S+\n\n)?Without the lock, 4 processes sell 10 tickets:
  sold \d+ of 10: oversold by \d+

With the lock:
  killing seller-4, which holds the lock with token (\d+)
  seller-[123] takes over [\d.]+ s later, with token (\d+)
  sold 10 of 10

From their spans .*
(?:  seller-[123]  [ .#]*\.[ .#]*\n){3}  seller-4  [ .#]*X
 +0 s +[\d.]+ s`, func(g []string) bool { return less(g[0], g[1]) }},

	"syncmutex": {pattern: `3 replicas served 60 requests; the last invoice is number 60`},

	"transfer": {pattern: `alice pays bob 30: done
bob pays alice 10: done
alice pays bob 50, but stalled: refused by the database, which has seen a newer token
alice has 80, bob has 120`},

	"singleton": {`(\w+) leads, with token (\d+)
cutting off \w+
(\w+) stops: it has lost the lead
(\w+) leads, with token (\d+)
\w+ stops: shutting down`, func(g []string) bool { return g[0] == g[2] && g[0] != g[3] && less(g[1], g[4]) }},

	"cron": {`(\S+) \w+ sends the report
(\S+) (\w+) is killed in the middle of its report
(\S+) (\w+) sends the report
(\S+) \w+ sends the report`, func(g []string) bool { return g[0] != g[1] && g[1] == g[3] && g[2] != g[4] && g[5] != g[3] }},

	"shards": {pattern: `a starts: 12 moved, and the shares are map\[a:12\]
b joins: 6 moved, and the shares are map\[a:6 b:6\]
c joins: 4 moved, and the shares are map\[a:4 b:4 c:4\]
a shuts down: 4 moved, and the shares are map\[b:6 c:6\]
b is cut off: 6 moved, and the shares are map\[c:12\]`},

	"phases": {pattern: `(?:extract: .*\n){3}(?:transform: .*\n){3}(?:load: .*\n){3}rows loaded: 600`},

	"workers": {pattern: `(?:worker \d has the lock\nworker \d is done\n){5}all 5 workers have finished`},

	"tracing": {`billing: POST /charge, trace (\w+)
  interlock.acquire .*
  interlock.hold .*
shipping: POST /ship, trace \w+
  interlock.acquire .*interlock.holder=billing.*
    blocked by trace (\w+)
  interlock.hold .*`, func(g []string) bool { return g[0] == g[1] }},
}

func TestEveryExample(t *testing.T) {
	programs, err := filepath.Glob("*/main.go")
	expect.OK(t, err)
	if len(programs) != len(outputs)+1 { // service runs until it is stopped, and has its own test
		t.Fatalf("%d outputs are expected of %q", len(outputs), programs)
	}
	for name, want := range outputs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want.check(t, name, nil)
		})
	}
}

func TestQuickstartOnOwnStore(t *testing.T) {
	t.Parallel()
	outputs["quickstart"].check(t, "quickstart", nil, "-store", testserver.Require(t, zkserver.Config{}).URL("demo"))
}

func TestQuickstartRefusesABadStore(t *testing.T) {
	for url, cause := range map[string]string{"nowhere": "scheme", "mem://x": "separate processes"} {
		if out, err := run(t, "quickstart", nil, "-store", url); err == nil || strings.Count(out, "\n") != 1 || !strings.Contains(out, cause) {
			t.Errorf("%s gave %v and %q", url, err, out)
		}
	}
}
