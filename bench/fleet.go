package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/internal/engine"
	"github.com/interlock/interlock/internal/test/testserver"
)

// A scene is a fleet of real processes at one job. It returns what it measured.
type scene struct {
	name string
	play func(*stage) [][]string
}

func (s scene) String() string { return s.name }

var scenes = []scene{
	{"rebalance", rebalance}, {"many-shards", manyShards}, {"cron", skewedCron}, {"flight", oneFlight},
	{"claim", lateClaim}, {"gather", largeGather}, {"crowd", crowdedMutex},
}

// A stage is what a scene is played on. A failure ends its context.
type stage struct {
	ctx     context.Context
	fail    context.CancelCauseFunc
	cluster *testserver.Cluster
	shrink  int // divides each size
	events  chan event
	closers closers
}

func (p plan) playScenes(ctx context.Context, s store, out io.Writer) error {
	cluster, err := s.launcher.Start()
	if err != nil {
		return err
	}
	defer cluster.Close()
	var rows [][]string
	for _, sc := range p.scenes {
		fmt.Fprintln(p.progress, s.name, sc.name)
		const limit = 10 * time.Minute
		ctx, cancel := context.WithTimeout(ctx, limit)
		st := &stage{cluster: cluster, shrink: p.shrink, events: make(chan event, 1<<16)}
		st.ctx, st.fail = context.WithCancelCause(ctx)
		measured := sc.play(st)
		if failure := context.Cause(st.ctx); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s on %s: %w", sc.name, s.name, failure))
		} else {
			rows = append(rows, measured...)
		}
		cancel()
		st.closers.close()
	}
	var text strings.Builder
	table(&text, s.name+": fleets", rows, "Work", "Result")
	_, printErr := io.WriteString(out, text.String())
	return errors.Join(err, printErr)
}

func (st *stage) size(n int) int { return max(n/st.shrink, 2) }

func (st *stage) ok(err error) bool {
	if err != nil {
		st.fail(err)
	}
	return st.ctx.Err() == nil
}

// clients opens clients in this process. After a failure, some are nil.
func (st *stage) clients(n int) []*coord.Client {
	clients := make([]*coord.Client, n)
	for i := range clients {
		if c, err := coord.Open(st.ctx, st.cluster.URL("")); st.ok(err) {
			clients[i] = c
			st.closers.add(func() { _ = c.Close() })
		}
	}
	return clients
}

// A part is what one process does. It says "ready", begins at a line on its standard
// input, and stops at the end of that.
type part struct {
	Role, Name, URL string
	Count           int
	TTL, ClockError time.Duration
}

const partVariable = "INTERLOCK_BENCH_PART"

// An event is a line from a process.
type event struct {
	Word   string
	Number int64
	At     time.Time
	from   *process
}

type process struct {
	*testserver.Process
	orders io.WriteCloser
}

// spawn starts a process, and returns once it is ready. After a failure it returns nil.
func (st *stage) spawn(p part) *process {
	p.URL, p.TTL = st.cluster.URL(""), cmp.Or(p.TTL, sessionTTL)
	self, selfErr := os.Executable()
	text, _ := json.Marshal(p) // cannot fail for these types
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = append(os.Environ(), partVariable+"="+string(text)), os.Stderr
	orders, inErr := cmd.StdinPipe()
	reports, stdout, outErr := os.Pipe()
	if !st.ok(errors.Join(selfErr, inErr, outErr)) {
		return nil
	}
	cmd.Stdout = stdout
	started, err := testserver.StartProcess(cmd)
	if _ = stdout.Close(); err != nil {
		st.fail(errors.Join(err, reports.Close()))
		return nil
	}
	proc, lines := &process{started, orders}, json.NewDecoder(reports)
	var reading sync.WaitGroup
	st.closers.add(func() { proc.Kill(); reading.Wait(); _ = reports.Close() })
	if !st.ok(lines.Decode(new(event))) {
		return nil
	}
	reading.Go(func() {
		for e := (event{from: proc}); lines.Decode(&e) == nil; {
			select {
			case st.events <- e:
			case <-st.ctx.Done():
			}
		}
	})
	return proc
}

func (p *process) begin() *process {
	if p != nil {
		_, _ = io.WriteString(p.orders, "\n") // one that has died shows by its silence
	}
	return p
}

func (p *process) stop() {
	if p != nil {
		_ = p.orders.Close()
		<-p.Done()
	}
}

// next returns the next event, or false if none comes within limit.
func (st *stage) next(limit time.Duration) (event, bool) {
	select {
	case e := <-st.events:
		return e, true
	case <-time.After(limit):
	case <-st.ctx.Done():
	}
	return event{}, false
}

// playIfPart plays a part and exits, if this process was started for one.
func playIfPart() {
	text := os.Getenv(partVariable)
	if text == "" {
		return
	}
	if err := playPart(text); err != nil && !errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func playPart(text string) error {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var p part
	if err := json.Unmarshal([]byte(text), &p); err != nil {
		return err
	}
	wrongClock := engine.NewOption(func(cfg *engine.Config) { cfg.ClockError = p.ClockError })
	c, err := coord.Open(ctx, p.URL, coord.WithSessionTTL(p.TTL), coord.Option(wrongClock))
	if err != nil {
		return err
	}
	defer c.Close()
	say("ready", 0)
	orders := bufio.NewScanner(os.Stdin)
	orders.Scan()
	go func() { orders.Scan(); stop() }() // it ends with the process
	return roles[p.Role](ctx, c, p)
}

var roles = map[string]func(context.Context, *coord.Client, part) error{
	"shards": ownShards, "flight": fly, "cron": runCron, "cron with CatchUp": runCron, "gocron with a mutex": runGocron,
}

func say(word string, number int64) {
	_ = json.NewEncoder(os.Stdout).Encode(event{Word: word, Number: number, At: time.Now()}) // in one write
}

func row(work, format string, args ...any) []string {
	return []string{work, fmt.Sprintf(format, args...)}
}

func millis(d time.Duration) string { return figure(d.Seconds()*1000) + " ms" }
