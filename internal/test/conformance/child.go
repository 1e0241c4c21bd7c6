package conformance

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/interlock/interlock/barrier"
	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/countdown"
	"github.com/interlock/interlock/cron"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/mutex"
	"github.com/interlock/interlock/once"
	"github.com/interlock/interlock/semaphore"
	"github.com/interlock/interlock/shard"
)

const jobVariable = "INTERLOCK_CONFORMANCE_JOB"

// A job is what a child process does. It prints "ready" once it has a session,
// starts when it reads a line, and reports in lines.
type job struct {
	Role, Recipe string
	Name         string
	Other        string // a second name, or a file
	Count        int

	URL string
	TTL time.Duration
}

// A worker is a job, inside its process.
type worker struct {
	job
	client *coord.Client
	orders *bufio.Scanner
}

var roles = map[string]func(worker, context.Context) error{
	"hold":      worker.hold,
	"increment": worker.increment,
	"cycle":     worker.cycle,
	"sync": func(w worker, _ context.Context) error {
		mutex.New(w.client, w.Name).Sync(nil).Lock()
		return w.stay("held", nil)
	},
	"permit": func(w worker, ctx context.Context) error {
		_, err := semaphore.New(w.client, w.Name, w.Count).Acquire(ctx, 1)
		return w.stay("held", err)
	},
	"party": func(w worker, ctx context.Context) error {
		_, err := barrier.NewDouble(w.client, w.Name, w.Count).Enter(ctx)
		return w.stay("entered", err)
	},
	"countdown": func(w worker, ctx context.Context) error {
		return w.stay("counted", countdown.New(w.client, w.Name, w.Count).CountDown(ctx))
	},
	"shards": func(w worker, ctx context.Context) error {
		return shard.New(w.client, w.Name, w.Count).Run(ctx, func(ctx context.Context, i int) error {
			say("owns", i)
			<-ctx.Done()
			say("stopped", i)
			return nil
		})
	},
	"once": func(w worker, ctx context.Context) error {
		return got(once.Do(ctx, w.client, w.Name, valued(func(context.Context) error { return w.stay("runs", nil) }))).err
	},
	"flight": worker.fly,
	"cron": func(w worker, ctx context.Context) error {
		return got(cron.New(w.client, w.Name, "@yearly").Do(ctx, time.Now(), func(context.Context) error { return w.stay("runs", nil) })).err
	},
	"count": func(w worker, ctx context.Context) error {
		kind := slices.IndexFunc(counters, func(k counterKind) bool { return k.name == w.Recipe })
		c := counters[kind].open(w.client, w.Name)
		return repeat(w.Count, func(int) error { return c.update(ctx, addOne) })
	},
}

func runChild(encoded string) (exitCode int) {
	if err := runJob(encoded); err != nil {
		say("failed:", err)
		return 1
	}
	say("done")
	return 0
}

func runJob(encoded string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	w := worker{orders: bufio.NewScanner(os.Stdin)}
	err := json.Unmarshal([]byte(encoded), &w.job)
	if err != nil {
		return err
	}
	open := func() (*coord.Client, error) { return coord.Open(ctx, w.URL, coord.WithSessionTTL(w.TTL)) }
	if w.client, err = patiently(ctx, open); err != nil {
		return err
	}
	w.report("ready")
	return errors.Join(roles[w.Role](w, ctx), w.client.Close())
}

func say(words ...any) {
	_, _ = fmt.Fprintln(os.Stdout, strings.Join(strings.Fields(fmt.Sprintln(words...)), " "))
}

// report prints a line and waits for the order to go on.
func (w worker) report(words ...any) {
	say(words...)
	w.orders.Scan()
}

// stay reports a success and keeps the session until the next order.
func (w worker) stay(word string, err error) error {
	if err == nil {
		w.report(word)
	}
	return err
}

// hold takes the lock and, on the next order, says whether it still has it.
func (w worker) hold(ctx context.Context) error {
	h, err := recipeNamed(w.Recipe).lock(w.client, w.Name).Lock(ctx)
	if err != nil {
		return err
	}
	w.report("held", tokenOf(h, w.client, w.Name))
	if errors.Is(h.Err(), coord.ErrLost) {
		say("lost")
		return nil
	}
	say("live")
	return h.Release()
}

// fly has Count callers in a flight, none of which may run it, and says "flying" once all have called.
func (w worker) fly(ctx context.Context) error {
	var group errgroup.Group
	var called sync.WaitGroup
	called.Add(w.Count)
	for range w.Count {
		group.Go(func() error {
			called.Done()
			result, err := once.Flight(ctx, w.client, w.Name, func(context.Context) (string, error) { return "a second run", nil })
			if err == nil && result != w.Other {
				err = fmt.Errorf("got %q", result)
			}
			return err
		})
	}
	called.Wait()
	say("flying")
	return group.Wait()
}

// increment adds to the count in a file, which also keeps the last token.
func (w worker) increment(ctx context.Context) error {
	m := mutex.New(w.client, w.Name)
	return repeat(w.Count, func(int) error {
		return m.Do(ctx, func(ctx context.Context) error {
			count, last, err := readTally(w.Other)
			if err != nil {
				return err
			}
			token := coord.HoldFrom(ctx).Token()
			if token <= last {
				return fmt.Errorf("token %d came after %d", token, last)
			}
			return writeTally(w.Other, count+1, token)
		})
	})
}

func readTally(file string) (count int, token int64, err error) {
	text, err := os.ReadFile(file)
	if err == nil {
		_, err = fmt.Sscan(string(text), &count, &token)
	}
	return count, token, err
}

func writeTally(file string, count int, token int64) error {
	return os.WriteFile(file, fmt.Append(nil, count, token), 0o600)
}

// cycle takes one lock and, on the next order, a second under it.
func (w worker) cycle(ctx context.Context) error {
	return mutex.New(w.client, w.Name).Do(ctx, func(ctx context.Context) error {
		w.report("held")
		err := use(ctx, mutex.New(w.client, w.Other))
		switch {
		case errors.Is(err, coord.ErrDeadlock):
			say("deadlock", err)
		case err == nil:
			say("passed")
		default:
			return err
		}
		return nil
	})
}

// A child is a worker, as its check sees it.
type child struct {
	*testserver.Process
	orders *os.File
	lines  chan string
}

// spawn starts a process for j, by default on e.name, and waits until it is ready.
func (e *env) spawn(j job) *child {
	e.Helper()
	j.URL, j.TTL = e.url(), e.ttl
	if j.Name == "" {
		j.Name = e.name
	}
	stdin, orders, err := os.Pipe()
	e.ok(err)
	reports, stdout, err := os.Pipe()
	e.ok(err)
	cmd := exec.Command(got(os.Executable()).must(e))
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0 halt_on_error=1",
		jobVariable+"="+string(got(json.Marshal(j)).must(e)))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, os.Stderr
	if j.Role == "sync" {
		cmd.Stderr = stdout // its panic is what the check waits for
	}
	// Without a call of Main the child would start the suite again.
	cmd.Args = append(cmd.Args, "-test.run=^$")
	process, err := testserver.StartProcess(cmd)
	e.ok(errors.Join(err, stdin.Close(), stdout.Close()))
	c := &child{process, orders, make(chan string, 16)}
	e.calls.Go(func() {
		defer close(c.lines)
		for lines := bufio.NewScanner(reports); lines.Scan(); {
			select {
			case c.lines <- lines.Text():
			case <-e.ctx.Done():
			}
		}
	})
	e.Cleanup(func() {
		c.Kill()
		_, _ = orders.Close(), reports.Close()
	})
	c.expectWithin(e, 3*patience, "ready")
	return c
}

// launch is spawn, and starts the job too.
func (e *env) launch(j job) *child {
	e.Helper()
	c := e.spawn(j)
	c.proceed(e)
	return c
}

// runAll has n processes do j at once, to its end.
func (e *env) runAll(n int, j job) {
	e.Helper()
	children := make([]*child, n)
	for i := range children {
		children[i] = e.spawn(j)
	}
	for _, c := range children {
		c.proceed(e)
	}
	for _, c := range children {
		c.expectWithin(e, 4*time.Minute, "done")
	}
}

func (c *child) proceed(e *env) {
	e.Helper()
	got(c.orders.WriteString("\n")).must(e)
}

// expect reads a line that starts with word, and returns the rest.
func (c *child) expect(e *env, word string) string {
	e.Helper()
	return c.expectWithin(e, patience, word)
}

func (c *child) expectWithin(e *env, limit time.Duration, word string) string {
	e.Helper()
	line := receiveWithin(e, limit, c.lines, "a child to say "+word)
	rest, ok := strings.CutPrefix(line, word)
	e.that(ok, "a child said %q, want %q", line, word)
	return strings.TrimSpace(rest)
}
