package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/interlock/interlock/cmd/interlock/internal/job"
	"github.com/interlock/interlock/coord"
)

const (
	// roundTripTime is what the store gets to answer in, however short -w is.
	roundTripTime = time.Second
	// quietWait is how long a wait lasts before it is explained.
	quietWait = 300 * time.Millisecond
	// maxPermits is the size of the largest semaphore.
	maxPermits = 1024
)

// A runner is one "interlock run".
type runner struct {
	store     storeFlag
	ttl, wait durationFlag
	period    durationFlag
	nonblock  bool
	shared    bool
	permits   int
	busyCode  int
	script    string
	name      string
}

// A request is a way to the right to run. Its context bounds only the wait.
type request interface {
	wait(context.Context) (grant, error)
	try(context.Context) (grant, error)
}

// A grant is the right to run. end gives it up, and says whether the job finished under it.
type grant struct {
	hold *coord.Hold
	end  func(finished bool) error
}

func runCommand() *cobra.Command {
	r := &runner{ttl: durationFlag{Duration: 15 * time.Second}}
	cmd := &cobra.Command{
		Use:   "run [flags] NAME -- CMD [ARG...]",
		Short: "Run a command while holding a lock",
		Long: `Run a command while holding the lock NAME: flock(1) across machines.

CMD runs without a shell and inherits stdin, the environment and signals.
$INTERLOCK_TOKEN is its fencing token. If the store is cut off, its processes
get TERM and then KILL before the lock can pass on.

With --once-per D, CMD finishes once in each period of D since 1970, however many
machines run this line. The others wait for that run, unless -n is given, and exit 0.

The exit code is that of CMD, or 64 for bad usage, 69 if the store is
unreachable, 75 if the lock is busy, 76 if it was lost, and 126 or 127 if CMD
cannot be run or found.`,
		Example: `  interlock run deploy -- ./deploy.sh production
  interlock run --once-per 1h report -- make report    # in every machine's crontab
  interlock run -w 30s -s dataset -- ./train           # beside other readers
  interlock run --permits 3 builds -c 'make && make test'`,
		ValidArgsFunction: r.store.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			command, err := r.parse(cmd, args)
			if err != nil {
				return err
			}
			return r.run(cmd.Context(), command)
		},
	}
	r.store.addTo(cmd)
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(&r.ttl, "ttl", "how long the lock outlives a dead holder")
	flags.BoolVarP(&r.nonblock, "nonblock", "n", false, "fail rather than wait; also --nb")
	flags.VarP(&r.wait, "wait", "w", "fail after waiting this long, as 10s or plain seconds; also --timeout")
	flags.BoolVarP(&r.shared, "shared", "s", false, "share the lock with others who give -s")
	exclusive := func(text string) error { // as with flock, the last of -s and -x counts
		on, err := strconv.ParseBool(text)
		r.shared = r.shared && !on
		return err
	}
	flags.BoolFuncP("exclusive", "x", "share it with nobody, which is the default; also -e", exclusive)
	flags.BoolFuncP("e", "e", "", exclusive)
	flags.Lookup("e").Hidden = true
	flags.StringVarP(&r.script, "command", "c", "", "run this `SCRIPT` with $SHELL, in place of -- CMD")
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(flockNames[name], name))
	})
	flags.IntVar(&r.permits, "permits", 0, "take one permit of a semaphore that has `SIZE`")
	flags.Var(&r.period, "once-per", "run only if no run has finished in this period, such as 1h")
	flags.IntVarP(&r.busyCode, "conflict-exit-code", "E", exitBusy, "the exit `CODE` when -n or -w fails")
	cmd.InitDefaultHelpFlag()
	help := flags.Lookup("help")
	help.Value = ownHelp{help.Value, flags}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, _ error) error {
		if cmd.Flags().NArg() > 1 {
			return errNoDash // the flag was meant for the job
		}
		return maskedFlagError(cmd, os.Args[1:])
	})
	return cmd
}

// flockNames are the other names that flock(1) has for our flags.
var flockNames = map[string]string{"nb": "nonblock", "nonblocking": "nonblock", "timeout": "wait"}

// ownHelp refuses a -h that follows a command, where help would pass for the job's success.
type ownHelp struct {
	pflag.Value
	flags *pflag.FlagSet
}

func (h ownHelp) Set(text string) error {
	if h.flags.NArg() > 1 {
		return errNoDash
	}
	return h.Value.Set(text)
}

var errNoDash = errors.New("put -- between the lock's name and the command: interlock run NAME -- CMD")

// parse checks the command line and returns the job's part of it.
func (r *runner) parse(cmd *cobra.Command, args []string) (command []string, err error) {
	dash, counted := cmd.ArgsLenAtDash(), cmd.Flags().Changed("permits")
	scripted := cmd.Flags().Changed("command")
	switch {
	case dash < 0 && len(args) > 1:
		return nil, errNoDash
	case scripted && dash >= 0:
		return nil, errors.New("-c and -- both name a command; give one")
	case !scripted && (dash < 0 || dash == len(args)):
		return nil, errors.New("no command given; write interlock run NAME -- CMD")
	case r.nonblock && r.wait.given:
		return nil, errors.New("-n and -w contradict each other; give one")
	case r.shared && counted:
		return nil, errors.New("-s and --permits contradict each other; give one")
	case r.period.given && (r.shared || counted):
		return nil, errors.New("--once-per runs one job at a time; leave out -s and --permits")
	case r.period.given && (r.period.Duration < shortestPeriod || r.period.Duration > longestPeriod):
		return nil, fmt.Errorf("--once-per is %v; it must be from %v to %v", r.period.Duration, shortestPeriod, longestPeriod)
	case counted && (r.permits < 1 || r.permits > maxPermits):
		return nil, fmt.Errorf("--permits is %d; it must be from 1 to %d", r.permits, maxPermits)
	case r.busyCode < 0 || r.busyCode > 255:
		return nil, fmt.Errorf("-E is %d; it must be from 0 to 255", r.busyCode)
	}
	r.nonblock = r.nonblock || r.wait.given && r.wait.Duration == 0
	if r.period.given && r.nonblock && !cmd.Flags().Changed("conflict-exit-code") {
		r.busyCode = 0 // the job is running, which is what was asked for
	}
	if scripted {
		dash, args = len(args), append(args, inShell(r.script)...)
	}
	r.name, err = oneName(args[:dash])
	return args[dash:], err
}

func inShell(script string) []string {
	if runtime.GOOS == "windows" {
		return []string{cmp.Or(os.Getenv("ComSpec"), "cmd"), "/C", script}
	}
	return []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", script}
}

func (r *runner) run(ctx context.Context, command []string) error {
	path, err := job.Find(command[0])
	if err != nil {
		return r.jobFailure(err)
	}
	signals := job.Notify()
	result, err := r.runLocked(ctx, job.Job{Path: path, Args: command, Signals: signals})
	if err != nil {
		return err
	}
	result.RepeatInterrupt()
	return &exitError{code: result.Code}
}

func (r *runner) runLocked(ctx context.Context, j job.Job) (job.Result, error) {
	ctx, stopWatching := cancelOnSignal(ctx, j.Signals)
	c, g, err := r.acquire(ctx)
	if c != nil {
		defer hangUp(c)
	}
	if s := stopWatching(); s != nil {
		if err == nil {
			_ = g.end(false) // it guarded nothing
		}
		return job.KilledBy(s), nil
	}
	if err != nil {
		return job.Result{}, err
	}

	j.TTL = c.TTL()
	j.Env = append(os.Environ(), fmt.Sprintf("INTERLOCK_TOKEN=%d", g.hold.Token()))
	result, err := j.Run(g.hold)
	if endErr := g.end(err == nil && !result.Killed()); err == nil {
		err = endErr
	}
	if err != nil {
		return result, r.jobFailure(err)
	}
	return result, nil
}

// cancelOnSignal returns a context that the first signal ends. stop returns that
// signal, if any, and leaves later ones in the channel.
func cancelOnSignal(ctx context.Context, signals <-chan os.Signal) (_ context.Context, stop func() os.Signal) {
	ctx, cancel := context.WithCancel(ctx)
	caught := make(chan os.Signal, 1)
	go func() {
		defer close(caught)
		select {
		case s := <-signals:
			caught <- s
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, func() os.Signal { cancel(); return <-caught }
}

// acquire connects and takes the lock. The caller closes any client, even on an error.
func (r *runner) acquire(ctx context.Context) (*coord.Client, grant, error) {
	begun, connecting, waiting := time.Now(), ctx, ctx
	if r.wait.Duration > 0 {
		var cancel context.CancelFunc
		connecting, cancel = context.WithTimeout(ctx, max(r.wait.Duration, roundTripTime))
		defer cancel()
		waiting, cancel = context.WithTimeout(ctx, r.wait.Duration)
		defer cancel()
	}
	c, err := r.store.open(connecting, coord.WithSessionTTL(r.ttl.Duration))
	if err != nil {
		return nil, grant{}, err
	}
	defer r.explainWait(ctx, c)()

	var asked request = claim{client: c, name: r.name, shared: r.shared, permits: r.permits}
	if r.period.given {
		asked = newPeriod(c, r.name, r.period.Duration, begun)
	}
	var g grant
	// As with flock, a free lock is taken however little time is left.
	deadline, limited := waiting.Deadline()
	tryFirst := r.nonblock || limited && time.Until(deadline) < roundTripTime
	if tryFirst {
		trying, cancel := withPatience(ctx, max(c.TTL()/3, roundTripTime))
		defer cancel()
		g, err = asked.try(trying)
	}
	if !tryFirst || !r.nonblock && errors.Is(err, coord.ErrLocked) {
		refusal := err
		g, err = asked.wait(waiting)
		if refusal != nil && errors.Is(err, context.DeadlineExceeded) {
			err = refusal
		}
	}
	if err != nil {
		return c, grant{}, r.lockFailure(err)
	}
	return c, g, nil
}

// explainWait says on a terminal who holds the lock, unless stop is called soon.
func (r *runner) explainWait(ctx context.Context, c *coord.Client) (stop func()) {
	if r.nonblock || !term.IsTerminal(int(os.Stderr.Fd())) {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var explainer sync.WaitGroup
	explainer.Go(func() {
		if !pause(ctx, quietWait) {
			return
		}
		entries, _ := c.Inspect(ctx, r.name) // the wait reports faults
		if len(entries) > 1 {                // one is our own
			say("waiting for %s, held by %s", r.name, entries[0].Identity)
		}
	})
	return func() { cancel(); explainer.Wait() }
}

func (r *runner) lockFailure(err error) error {
	timedOut := errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, coord.ErrUnavailable)
	switch {
	case errors.Is(err, errNotDue):
		return &exitError{}
	case errors.Is(err, coord.ErrLocked) || timedOut:
		if r.busyCode == 0 {
			return &exitError{} // the user calls this a success
		}
		cause := strings.NewReplacer(context.Canceled.Error()+": ", "", context.DeadlineExceeded.Error(), "timed out").Replace(explain(err))
		return exitf(r.busyCode, "%s; try later, or wait longer with -w", cause)
	case errors.Is(err, coord.ErrMismatch):
		return exitf(exitUsage, "%s; use another name, or the same --permits or --once-per as its other users", explain(err))
	}
	return r.store.failure(err)
}

func (r *runner) jobFailure(err error) error {
	start, unstarted := errors.AsType[*job.StartError](err)
	switch {
	case unstarted && start.Missing():
		return exitf(exitNotFound, "%v; check the name and $PATH, or use sh -c for shell syntax", err)
	case unstarted:
		return exitf(exitCannotRun, "%v; it must be an executable program, or a script that starts with #!", err)
	case errors.Is(err, errUnrecorded) && errors.Is(err, coord.ErrLost):
		return exitf(exitLost, "%s", explain(err))
	case errors.Is(err, errUnrecorded):
		return r.store.failure(err)
	case errors.Is(err, coord.ErrLost), errors.Is(err, job.ErrUnattended):
		cause := strings.TrimPrefix(explain(err), coord.ErrLost.Error()+": ")
		return exitf(exitLost, "lost the lock %s: %s; the job is stopped, and may be unfinished", r.name, cause)
	}
	return exitf(exitSystem, "%v", err)
}
