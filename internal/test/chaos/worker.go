package chaos

import (
	"bufio"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/rpc"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/interlock/interlock/coord"
)

// ordersVariable holds a worker's orders, as JSON.
const ordersVariable = "INTERLOCK_CHAOS_WORKER"

type orders struct {
	URL     string
	TTL     time.Duration
	Process int
	Seed    uint64
	Start   instant // of the run
	Records bool    // whether to keep any
	// PasswordFile, if set, has the present password of loginUser.
	PasswordFile string
}

const (
	loginUser = "chaos"
	// shutDownOrder is a line that ends a worker as SIGTERM ends a service.
	shutDownOrder = "shut down"
)

// An Opener is coord.Open, or a test's stand-in for it.
type Opener func(ctx context.Context, url string, opts ...coord.Option) (*coord.Client, error)

// ServeIfWorker does a worker's job and exits, if [Run] started this process as
// one. A program that calls Run must call it first.
//
// A worker sends its ops to file 3, and calls the register through files 4 and 5. Each
// line of its standard input retires a role; when that ends, it closes its clients.
func ServeIfWorker(open Opener) {
	text := os.Getenv(ordersVariable)
	if text == "" {
		return
	}
	w := &worker{ops: gob.NewEncoder(os.NewFile(3, "ops"))}
	w.register = rpc.NewClient(duplex{os.NewFile(4, "replies"), os.NewFile(5, "requests")})
	err := json.Unmarshal([]byte(text), &w.orders)
	if err == nil {
		err = w.serve(open)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// A duplex joins two pipes.
type duplex struct {
	io.Reader
	io.WriteCloser
}

type worker struct {
	orders
	client *coord.Client
	// A client that is cut off with entries to remove gives up its session before its deadline.
	// quiet has only long holds, so that their holders depend on that deadline to be told.
	quiet        *coord.Client
	register     *rpc.Client
	pulse        pulse
	serial       atomic.Int64
	grants       atomic.Int64 // shows whether the store can be reached
	retiring     atomic.Bool  // once set, grants may stop for good
	shuttingDown atomic.Bool

	mu  sync.Mutex
	ops *gob.Encoder
}

func (w *worker) serve(open Opener) (err error) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
	opts := []coord.Option{coord.WithSessionTTL(w.TTL), coord.WithIdentity(fmt.Sprint("process ", w.Process)), coord.WithLogger(logger)}
	if w.PasswordFile != "" {
		opts = append(opts, coord.WithCredentials(func(context.Context, string) (string, string, error) {
			password, err := os.ReadFile(w.PasswordFile)
			return loginUser, string(password), err
		}))
	}
	if w.client, err = openPatiently(ctx, open, w.URL, opts...); err != nil {
		return err
	}
	if w.quiet, err = openPatiently(ctx, open, w.URL, opts...); err != nil {
		return err
	}
	go w.pulse.beat(ctx)
	var acting sync.WaitGroup
	retire := make(map[string]context.CancelFunc)
	for i, r := range rolesFor(w.Records) {
		ctx, cancel := context.WithCancel(ctx)
		retire[r.name] = cancel
		a := &actor{worker: w, name: r.name, rand: rand.New(rand.NewPCG(w.Seed, uint64(opID(w.Process, int64(i)))))}
		acting.Go(func() {
			for sleep(ctx, a.upTo(r.rest)) {
				r.step(a, ctx)
			}
		})
	}
	lines := bufio.NewScanner(os.Stdin)
	for len(retire) > 0 && lines.Scan() {
		if w.retiring.Store(true); lines.Text() == shutDownOrder {
			w.shutDown(ctx)
			stop()
			acting.Wait()
			return nil
		}
		retire[lines.Text()]()
		delete(retire, lines.Text())
	}
	if len(retire) > 0 {
		return errors.New("the conductor is gone")
	}
	acting.Wait()
	w.record(&op{ID: w.newID(), Process: w.Process, Actor: string(kindIdle), Kind: kindIdle, Call: now(), Outcome: succeeded})
	lines.Scan()
	return errors.Join(w.client.Close(), w.quiet.Close())
}

// shutDown may cut short holders who are slow to release. They are told first all the same.
func (w *worker) shutDown(ctx context.Context) {
	w.shuttingDown.Store(true)
	ctx, cancel := context.WithTimeout(ctx, w.TTL/10)
	defer cancel()
	var quiet sync.WaitGroup
	quiet.Go(func() { _ = w.quiet.Shutdown(ctx) })
	_ = w.client.Shutdown(ctx)
	quiet.Wait()
}

// openPatiently waits out an outage, or a password that is being changed.
func openPatiently(ctx context.Context, open Opener, url string, opts ...coord.Option) (*coord.Client, error) {
	for {
		client, err := open(ctx, url, opts...)
		if !errors.Is(err, coord.ErrUnavailable) && !errors.Is(err, coord.ErrDenied) || !sleep(ctx, 50*time.Millisecond) {
			return client, err
		}
	}
}

func (w *worker) newID() int64 { return opID(w.Process, w.serial.Add(1)) }

// record returns once o is in the pipe, where it outlives the process.
func (w *worker) record(o *op) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.ops.Encode(o); err != nil {
		panic(err) // the conductor is gone
	}
}

// A pulse notices when the process was paused or starved. Its timers are then
// late through no fault of the library, so a live context proves nothing.
type pulse struct{ last, calmFrom atomic.Int64 }

const (
	pulseGap  = 10 * time.Millisecond
	stall     = 100 * time.Millisecond // well under TTL/6, the margin that holders are promised
	catchesUp = 200 * time.Millisecond
)

func (p *pulse) beat(ctx context.Context) {
	for sleep(ctx, pulseGap) {
		t := now()
		if t > instant(p.last.Load()).add(stall) {
			p.calmFrom.Store(int64(t.add(catchesUp)))
		}
		p.last.Store(int64(t))
	}
}

func (p *pulse) steadyAt(t instant) bool {
	return t <= instant(p.last.Load()).add(stall) && t >= instant(p.calmFrom.Load())
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
