// Bench measures interlock beside its peers, in interleaved rounds against one
// server that it starts itself. It prints Markdown tables; see -help.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A plan is what the flags ask for.
type plan struct {
	stores     []store
	workloads  []workload
	contenders []string
	links      []link
	scenes     []scene // if there are any, they are played instead
	shrink     int
	rounds     int
	longRounds int
	length     time.Duration
	warmUp     time.Duration
	progress   io.Writer

	svg, profile string
}

func main() {
	playIfPart()
	p, err := parsePlan(os.Args[1:])
	if err == nil {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = p.execute(ctx, os.Stdout)
		stop()
	}
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parsePlan(args []string) (p plan, err error) {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	list := func(name, fallback string, known []string) *string {
		return flags.String(name, fallback, "comma-separated, from: all, "+strings.Join(known, ", "))
	}
	storeNames := list("stores", "zookeeper,etcd", namesOf(stores))
	workloadNames := list("workloads", "all", namesOf(workloads(1, 1)))
	contenderNames := list("contenders", "all", allContenders())
	linkNames := list("links", "all", namesOf(links))
	sceneNames := flags.String("fleet", "", "measure fleets of processes instead: comma-separated, from: all, "+strings.Join(namesOf(scenes), ", "))
	flags.IntVar(&p.shrink, "shrink", 1, "divide the sizes of -fleet by this")
	flags.IntVar(&p.rounds, "rounds", 3, "timed rounds of each workload that runs for -length")
	flags.IntVar(&p.longRounds, "long-rounds", 1, "timed rounds of each workload that runs to its end: drain, handoff, waiters, held, reentry")
	flags.DurationVar(&p.length, "length", 700*time.Millisecond, "length of a round")
	flags.DurationVar(&p.warmUp, "warmup", 4*time.Second, "time for which each contender first warms itself and the server")
	waiters := flags.Int("waiters", 1000, "waiters in drain")
	scale := flags.Int("scale", 10_000, "largest size in handoff, waiters and held; the others are a tenth and a hundredth")
	flags.StringVar(&p.svg, "svg", "", "write a chart to this `file`")
	flags.StringVar(&p.profile, "cpuprofile", "", "write a CPU profile to this `file`, tagged by store, workload, link and contender")
	if err := flags.Parse(args); err != nil {
		return p, err
	}
	switch {
	case flags.NArg() > 0:
		return p, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case min(p.rounds, p.longRounds, *waiters, p.shrink) < 1 || p.length <= 0 || *scale < 100:
		return p, errors.New("-rounds, -long-rounds, -waiters, -shrink and -length must be positive, and -scale at least 100")
	}
	var errs [5]error
	if *sceneNames != "" {
		p.scenes, errs[4] = choose("fleet", *sceneNames, scenes)
	}
	p.stores, errs[0] = choose("store", *storeNames, stores)
	p.workloads, errs[1] = choose("workload", *workloadNames, workloads(*waiters, *scale))
	p.links, errs[2] = choose("link", *linkNames, links)
	p.contenders, errs[3] = chooseNames("contender", *contenderNames, allContenders())
	p.progress = os.Stderr
	return p, errors.Join(errs[:]...)
}

func namesOf[T fmt.Stringer](all []T) (names []string) {
	for _, item := range all {
		if !slices.Contains(names, item.String()) {
			names = append(names, item.String())
		}
	}
	return names
}

func allContenders() []string {
	var all []contender
	for _, s := range stores {
		all = append(all, s.contenders()...)
	}
	return namesOf(all)
}

func chooseNames(what, typed string, known []string) (names []string, err error) {
	for name := range strings.SplitSeq(typed, ",") {
		name = strings.TrimSpace(name)
		i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, name) })
		switch {
		case i >= 0:
			names = append(names, known[i])
		case strings.EqualFold(name, "all"):
			names = append(names, known...)
		default:
			return nil, fmt.Errorf("unknown %s %q; use all, %s", what, name, strings.Join(known, ", "))
		}
	}
	return names, nil
}

func choose[T fmt.Stringer](what, typed string, all []T) ([]T, error) {
	names, err := chooseNames(what, typed, namesOf(all))
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !slices.Contains(names, item.String()) }), err
}

// execute reports what it measured, even if it then fails.
func (p plan) execute(ctx context.Context, out io.Writer) (err error) {
	if p.profile != "" {
		file, err := os.Create(p.profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	if p.scenes != nil {
		for _, s := range p.stores {
			err = errors.Join(err, p.playScenes(ctx, s, out))
		}
		return err
	}
	var races []race
	for _, s := range p.stores {
		measured, storeErr := p.measure(ctx, s)
		races, err = append(races, measured...), errors.Join(err, storeErr)
		if ctx.Err() != nil {
			break
		}
	}
	if len(races) == 0 && err == nil {
		return errors.New("none of these contenders runs these workloads on these stores and links")
	}
	_, printErr := io.WriteString(out, p.markdown(races))
	if p.svg != "" {
		err = errors.Join(err, os.WriteFile(p.svg, []byte(chart(races)), 0o644))
	}
	return errors.Join(err, printErr)
}
