package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/jonboulle/clockwork"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/cron"
	"github.com/interlock/interlock/mutex"
)

// jobTime is long enough for some kills to come during a run.
const jobTime = 100 * time.Millisecond

func runJob(p part, slot time.Time) {
	time.Sleep(jobTime)
	say(p.Role, slot.Unix())
}

func runCron(ctx context.Context, c *coord.Client, p part) error {
	var opts []cron.Option
	if p.Role != "cron" {
		opts = append(opts, cron.CatchUp(10*time.Second))
	}
	return cron.New(c, p.Name, "@every 1s", opts...).Run(ctx, func(_ context.Context, slot time.Time) error {
		runJob(p, slot)
		return nil
	})
}

func runGocron(ctx context.Context, c *coord.Client, p part) error {
	clock := wrongClock{clockwork.NewRealClock(), p.ClockError}
	s, err := gocron.NewScheduler(gocron.WithClock(clock), gocron.WithDistributedLocker(gocronLocker{mutex.New(c, p.Name)}))
	if err != nil {
		return err
	}
	if _, err := s.NewJob(gocron.CronJob("* * * * * *", true), gocron.NewTask(func() { runJob(p, clock.Now().Round(time.Second)) })); err != nil {
		return err
	}
	s.Start()
	<-ctx.Done()
	return s.Shutdown()
}

type wrongClock struct {
	clockwork.Clock
	ahead time.Duration
}

func (c wrongClock) Now() time.Time { return c.Clock.Now().Add(c.ahead) }

type gocronLocker struct{ mutex *mutex.Mutex }

func (l gocronLocker) Lock(ctx context.Context, _ string) (gocron.Lock, error) {
	h, err := l.mutex.TryLock(ctx)
	return gocronLock{h}, err
}

type gocronLock struct{ hold *coord.Hold }

func (l gocronLock) Unlock(context.Context) error { return l.hold.Release() }

// skewedCron has five replicas of each scheduler. Every two seconds, on average, it kills and restarts one of each.
func skewedCron(st *stage) (rows [][]string) {
	schedulers := []string{"cron", "cron with CatchUp", "gocron with a mutex"}
	clocks := []time.Duration{-3 * time.Second, -300 * time.Millisecond, 0, 20 * time.Millisecond, time.Hour}
	replicas := map[part]*process{}
	restart := func(scheduler string, clock time.Duration) {
		p := part{Role: scheduler, Name: "/" + scheduler, TTL: 2 * time.Second, ClockError: clock}
		if old := replicas[p]; old != nil {
			old.Kill()
		}
		replicas[p] = st.spawn(p).begin()
	}
	for _, scheduler := range schedulers {
		for _, clock := range clocks {
			restart(scheduler, clock)
		}
	}

	first, slots, kills := time.Now().Unix()+2, st.size(200), 0
	random := rand.New(rand.NewPCG(1, 1))
	for end := time.Unix(first+int64(slots), 0); time.Now().Before(end) && st.ctx.Err() == nil; kills++ {
		time.Sleep(time.Duration(random.Int64N(int64(4 * time.Second))))
		clock := clocks[random.IntN(len(clocks))]
		for _, scheduler := range schedulers {
			restart(scheduler, clock)
		}
	}
	time.Sleep(6 * time.Second) // for the slowest clock, and the last session to expire
	runs := map[event]int{}
	for len(st.events) > 0 {
		e := <-st.events
		runs[event{Word: e.Word, Number: e.Number}]++
	}
	for _, scheduler := range schedulers {
		var times [3]int
		for slot := range int64(slots) {
			times[min(runs[event{Word: scheduler, Number: first + slot}], 2)]++
		}
		rows = append(rows, row(fmt.Sprintf("%s: %d slots, five wrong clocks, %d kills", scheduler, slots, kills),
			"%d ran once, %d more often, %d never", times[1], times[2], times[0]))
	}
	return rows
}
