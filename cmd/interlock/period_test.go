//go:build unix

package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/testserver/redisserver"
)

// yearly is a period that does not end during a test.
func yearly() string {
	length := longestPeriod
	if time.Duration(time.Now().UnixNano())%length > length-time.Hour {
		length -= 24 * time.Hour
	}
	return fmt.Sprint("--once-per ", length, " ")
}

func TestOncePerRunsOnceWhileOthersWait(t *testing.T) {
	onBoth(t, func(w world) {
		period := yearly()
		first := w.script(period+"-w 1", "echo token=$INTERLOCK_TOKEN; cat; exit 3")
		token := first.pid("token")
		waiter := w.script(period, "echo ran")
		equal(w.T, w.awaitEntries(w.client(), "lock", 2)[0].Token, int64(token))
		equal(w.T, w.script(period+"-n", "echo ran").exits(0), "")
		w.script(period+"-n -E 9", "echo ran").refuses(9, "locked by")
		w.script(period+"-w 1.5", "echo ran").refuses(exitBusy, `"/lock": timed out`) // by now the first's -w has run out too
		w.script("-n", "echo ran").refuses(exitUsage, "--once-per")

		expect.OK(w.T, first.stdin.Close())
		first.exits(3)
		for _, p := range []*process{waiter, w.script(period, "echo ran"), w.script(period+"-n -E 9", "echo ran")} {
			equal(w.T, p.exits(0)+p.stderr.String(), "")
		}
		w.start("ls", "--stored").await(`\n/lock +cron `)
	})
}

func TestOncePerRunsAgainUnlessTheJobFinished(t *testing.T) {
	w, period := onEtcd(t), yearly()
	c, running := w.client(), w.holder(period+"--ttl 5").in()
	for _, stop := range []func(*process){
		func(p *process) { p.signal(syscall.SIGKILL) },
		func(p *process) { p.signal(syscall.SIGTERM); p.exits(128 + int(syscall.SIGTERM)) },
		func(p *process) { w.start("break", "lock").exits(0); p.fails(exitLost, "lost the lock") },
	} {
		next := w.holder(period)
		w.awaitEntries(c, "lock", 2)
		stop(running)
		running = next.in()
	}
	waiter := w.holder(period)
	w.awaitEntries(c, "lock", 2)
	waiter.signal(syscall.SIGTERM)
	equal(t, waiter.exits(128+int(syscall.SIGTERM)), "")
	running.finish()
	equal(t, w.script(period, "echo ran").exits(0), "")
}

func TestOncePerRunsAgainInALaterPeriod(t *testing.T) {
	w, runs := onEtcd(t), 0
	expect.Until(t, "the job has run twice", func() bool {
		runs += strings.Count(w.script("--once-per 1", "echo ran").exits(0), "ran")
		return runs == 2
	})
}

func TestOncePerTakesThePeriodThatItIsIn(t *testing.T) {
	hour := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	for _, into := range []time.Duration{0, 31 * time.Minute, time.Hour - 1} {
		equal(t, newPeriod(nil, "job", time.Hour, hour.Add(into)).slot.UTC(), hour)
	}
}

func TestOncePerRefusesAStoreThatMayForget(t *testing.T) {
	w := onOwn(t, redisserver.Config{Settings: []string{"appendonly no"}})
	w.script(yearly(), "echo ran").refuses(exitUnsafe, "appendonly")
}
