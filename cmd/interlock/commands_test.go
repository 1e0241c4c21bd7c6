//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/consulserver"
	"github.com/interlock/interlock/internal/test/testserver/kubeserver"
	"github.com/interlock/interlock/internal/test/testserver/mysqlserver"
	"github.com/interlock/interlock/internal/test/testserver/pgserver"
	"github.com/interlock/interlock/internal/test/testserver/redisserver"
)

func (w world) ls(args ...string) (rows []row) {
	out := w.start(append([]string{"ls", "--json"}, args...)...).exits(0)
	expect.OK(w.T, json.Unmarshal([]byte(out), &rows))
	equal(w.T, printable(out), strings.TrimSuffix(out, "\n")+`\n`)
	return rows
}

func TestLsAndBreak(t *testing.T) {
	onBoth(t, func(w world) {
		equal(w.T, w.start("ls", "--json").exits(0), "[]\n")
		const name, identity = "/odd/a\x1b[2J\tb", "c\n\u009b\u202ed"
		c := w.client(coord.WithIdentity(identity), coord.WithTracerProvider(sdktrace.NewTracerProvider()))
		odd := expect.Lock(w.T, c, name)
		first, second := w.holder("").in(), w.holder("")
		w.awaitEntries(c, "lock", 2)

		table := w.start("ls")
		table.await(fmt.Sprintf(`^NAME +KIND +STATE +IDENTITY +AGE +TOKEN +TRACE +WAITED +HELD
/lock +mutex +holding +\S+:%d +\w+ +\d+ +- +\S+ +\S+
/lock +mutex +waiting +\S+:%d +\w+ +\d+ +- +\w+ +-
\Q/odd/a\x1b[2J\tb\E +mutex +holding +\Qc\n\u009b\u202ed\E +\w+ +%d +[0-9a-f]{32} +\S+ +\S+
$`, first.Pid(), second.Pid(), odd.Token()))
		rows := w.ls("odd")
		equal(w.T, len(rows), 1)
		equal(w.T, rows[0], row{name, "mutex", true, identity, odd.Token(), rows[0].Since, rows[0].HeldSince, rows[0].TraceID})

		expect.Until(w.T, "ls tells since when the lock is held", func() bool { return !w.ls("lock")[0].HeldSince.IsZero() })

		w.start("break", "lock").await(fmt.Sprintf(`^removed \S+:%d \(token \d+\) from /lock\n$`, first.Pid()))
		first.fails(exitLost, "lost the lock /lock")
		second.in().finish()
		equal(w.T, w.start("break", "lock").exits(0), "nobody holds /lock\n")
		equal(w.T, w.start("break", "--now", name).exits(0), fmt.Sprintf(`removed c\n\u009b\u202ed (token %d) from /odd/a\x1b[2J\tb`+"\n", odd.Token()))
	})
}

func TestBreakTellsFirstUnlessNow(t *testing.T) {
	w := onEtcd(t)
	c := w.client()
	for _, now := range []bool{false, true} {
		// After TERM the job goes on until its input ends, for up to 50 s.
		p := w.script("--ttl 10m", `trap "echo TERM; cat <&3; exit" TERM; exec 3<&0; echo child=$$; sleep 100 & wait`)
		child := p.pid("child")
		granted := expect.Queue(t, c, "lock")
		breaker := w.start("break", fmt.Sprint("--now=", now), "lock")
		p.await("TERM")
		if !now {
			equal(t, w.awaitEntries(c, "lock", 2)[1].Holding, false)
			equal(t, breaker.stdout.String(), "")
			expect.OK(t, p.stdin.Close())
		}
		expect.OK(t, granted().Release())
		equal(t, running(child), now)
		breaker.await(fmt.Sprintf(`^removed \S+:%d `, p.Pid()))
		breaker.exits(0)
		_ = p.stdin.Close()
		p.fails(exitLost, "lost the lock")
	}
}

func TestWatch(t *testing.T) {
	onBoth(t, func(w world) {
		p := w.start("ls", "--watch", "--json")
		p.await(`^\[\]\n$`)
		hold := expect.Lock(w.T, w.client(), "lock")
		p.await(`"holding":true`)
		expect.OK(w.T, hold.Release())
		p.await(`^\[\]\n.*\n\[\]\n$`)
		p.signal(syscall.SIGINT)
		p.exits(0)
	})
}

func TestServeKeepsTokensRising(t *testing.T) {
	testserver.Slow(t)
	w, last := onEtcd(t), 0
	for range 2 {
		server := w.start("serve", "--listen", "localhost:0", "--data", "data")
		w.url = server.await(`serving (etcd://\S+)`)
		p := w.script("", "echo token=$INTERLOCK_TOKEN")
		p.exits(0)
		if p.pid("token") <= last {
			t.Fatalf("the token %d came after %d", p.pid("token"), last)
		}
		last = p.pid("token")
		w.start("serve", "--listen", "0", "--data", "data").refuses(exitUnavailable, "another server")
		w.start("serve", "--listen", strings.TrimPrefix(w.url, "etcd://"), "--data", "other").refuses(exitUnavailable, "in use")
		server.signal(syscall.SIGTERM)
		server.exits(0)
		equal(t, server.stderr.String(), "")
	}
}

func TestOtherStores(t *testing.T) {
	for name, launcher := range map[string]testserver.Launcher{
		"redis": redisserver.Config{}, "consul": consulserver.Config{}, "postgres": pgserver.Config{}, "mysql": mysqlserver.Config{},
		"kubernetes": kubeserver.Config{},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, testserver.Require(t, launcher))
			p := w.holder("").in()
			w.holder("-s -n").refuses(exitBusy, "locked by")
			equal(t, len(w.ls()), 1)
			w.start("break", "lock").exits(0)
			p.fails(exitLost, "lost the lock")
		})
	}
}

func TestBadInput(t *testing.T) {
	w := onEtcd(t)
	secret := "etcd://user:hunter2@" + w.cluster.Addrs()[0]
	for line, cause := range map[string]string{
		"rn":                                     "Did you mean this? run",
		"run":                                    "no command",
		"run lock --":                            "no command",
		"run lock echo ran":                      "put --",
		"run lock df -h":                         "put --",
		"run lock ls -l":                         "put --",
		"run -- echo ran":                        "one lock NAME",
		"run / -- echo ran":                      "empty",
		"run a/../b -- echo ran":                 `".."`,
		"run --wat lock -- echo ran":             "unknown flag",
		"run -w soon lock -- echo ran":           "such as 10s",
		"run -n -w 1 lock -- echo ran":           "give one",
		"run -s --permits 2 l -- echo ran":       "give one",
		"run --permits 0 lock -- echo ran":       "1 to 1024",
		"run --once-per 0 l -- echo ran":         "must be from",
		"run --once-per 1h -s l -- echo ran":     "leave out -s",
		"run -E 256 lock -- echo ran":            "0 to 255",
		"run --ttl 0 lock -- echo ran":           "TTL",
		"run --store= lock -- echo ran":          "scheme",
		"ls --store ftp://h":                     "zookeeper; see",
		"ls --store 127.0.0.1:1,127.0.0.1:2/app": "write zk://",
		"ls --store jdbc:postgresql://127.0.0.1:1/db?password=hunter2": "write postgres://",
		"ls --store '" + secret + "'":                                  "without quotes",
		"ls --store " + secret + "?x=1":                                "unknown parameter",
		"ls -store=" + secret:                                          "user:***@",
		"run " + secret + " -- echo ran":                               "--store URL",
		secret:                                                         "unknown command",
		"break":                                                        "one lock NAME",
		"doctor now":                                                   "unknown command",
		"doctor --store=":                                              "is empty",
		"ls a b":                                                       "at most 1",
		"serve --listen nowhere --data data":                           "not an address",
		"completion tcsh":                                              "tcsh",
	} {
		p := w.start(strings.Fields(line)...)
		p.refuses(exitUsage, cause)
		equal(t, strings.Contains(p.stderr.String(), "hunter2"), false)
	}
}

func TestHelpVersionAndCompletion(t *testing.T) {
	w := onEtcd(t)
	for _, command := range []string{"run", "ls", "break", "doctor", "serve"} {
		p := w.start(command, "--help")
		p.await(`Examples:\n +interlock ` + command)
		equal(t, strings.Contains(p.exits(0), w.url), false) // it may have a password
	}
	w.start("version").await(`^interlock \S+ go1`)
	equal(t, w.start("--version").exits(0), w.start("version").exits(0))
	w.start("completion", "bash").await("__start_interlock")
	c := w.client()
	expect.Lock(t, c, "orders/1")
	expect.Lock(t, c, "orders/$(id)")
	w.start("__complete", "break", "or").await(`^orders/1\n:`)
}
