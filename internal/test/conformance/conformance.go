// Package conformance checks the guarantees of every recipe, as their callers
// see them. It runs unchanged on every store:
//
//	func TestMain(m *testing.M) { conformance.Main(m) }
//
//	func TestConformance(t *testing.T) {
//		conformance.Run(t, conformance.Store{Launcher: etcdserver.Config{}, TTL: 2 * time.Second})
//	}
//
// A check's name starts with the guarantee or recipe that it proves, so
// -run 'TestConformance/G03' or -run 'TestConformance/.*/permits' picks some.
// With -short only the quickest run on servers. With INTERLOCK_SOAK=1 the checks of leaks,
// restarts and idle waiters run at full size, which takes many minutes. On a
// machine so busy that sessions starve, INTERLOCK_TEST_TTL=6s raises the shortest TTL.
package conformance

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/test/faketime"
	"github.com/interlock/interlock/internal/test/testserver"
)

// A Store says how to start a store and what to expect of it. The test binary
// must import its driver.
type Store struct {
	// Launcher starts the servers. If it is nil the suite runs on mem:// and fake time,
	// without the checks that need servers, proxies or processes.
	Launcher testserver.Launcher
	// TTL is the shortest session TTL worth testing. The store grants it as asked.
	TTL time.Duration
	// Slack is how long after its TTL the store may take to expire a session.
	Slack time.Duration
	// Poll is how often a client asks for changes, if the store cannot notify.
	Poll time.Duration
	// LongPolls is set if a client with few watches is notified, and needs no Poll.
	LongPolls bool
	// WritesPerLock is how far an uncontended lock and release moves
	// [testserver.Footprint.Writes], if that counts finer than requests. Zero means 2.
	WritesPerLock int
	// RestartLapses is set if a restart of the server starts a grace period.
	RestartLapses bool
	// Crowds is set if the server takes 200 clients at once.
	Crowds bool
	// HearsWholeRoot is set if each client is sent every change under its root. Each check then
	// has a root of its own, as one process could not play the clients of all.
	HearsWholeRoot bool
	// These are set if the store's limits are lower than the engine's: the most bytes in a value,
	// the most places that one queue is sure to have, and the most parties in a round.
	MaxValue, MaxQueue, MaxParties int
	// Costly is set if a request takes several times the usual processor time. Fewer checks then start at once.
	Costly bool
	// Extended, if set, matches the checks that cost this store too much for any run but [testserver.All].
	Extended *regexp.Regexp

	awaitsGrace bool
}

func (s Store) maxValue() int { return cmp.Or(s.MaxValue, driver.MaxValue) }

// places returns n, or as many places as one queue has if that is fewer.
func (s Store) places(n int) int { return min(n, cmp.Or(s.MaxQueue, n)) }

// Main runs the tests, or the job of a child process that the suite started.
// Call it from TestMain. It returns after the tests, so deferred calls run.
func Main(m *testing.M) {
	if encoded := os.Getenv(jobVariable); encoded != "" {
		os.Exit(runChild(encoded))
	}
	m.Run()
}

// Run starts the store and runs every check that one server allows. Some count
// the goroutines of the process, so no other test may run in parallel.
func Run(t *testing.T, s Store) { s.run(t, singleServerChecks()) }

func singleServerChecks() []check {
	return slices.Concat(
		exclusionChecks(), lossChecks(), waitChecks(), cleanupChecks(), reentryChecks(), holdChecks(),
		syncChecks(), nameChecks(), traceChecks(), deadlockChecks(), adminChecks(), costChecks(),
		rwmutexChecks(), semaphoreChecks(), multilockChecks(), valueChecks(), leaderChecks(),
		barrierChecks(), countdownChecks(), raceChecks(), crashChecks(), leakChecks(),
		breakChecks(), handoverChecks(), mistakeChecks(), serviceChecks(), graceChecks(), driverChecks(),
		growthChecks(), groupChecks(), shardChecks(), onceChecks(), cronChecks(),
	)
}

// RunCore runs the checks of exclusion, order, loss, tokens and hand-over at the
// default TTL, for a server that is configured as it ships. They store no values,
// and wait out the grace period of a server that has only just started. s.TTL is ignored.
func RunCore(t *testing.T, s Store) {
	testserver.Slow(t)
	t.Parallel()
	core := []string{
		"G01_ExcludesOtherClients", "G01_ExcludesGoroutines", "G02_ServesInOrder", "G02_KilledHoldersLockPassesOn",
		"G03_ToldFirstWhenBlackholed", "G03_ToldWhenEntryIsDeleted", "G03_BreakTellsFirst", "G04_OutageCostsNothing",
		"G05_TokensRiseAfterIdle", "G05_PausedHolderIsFenced", "G07_OfflineReleaseCompletes", "G10_CloseWaitsForTheHolder",
	}
	s.TTL, s.awaitsGrace = calmTTL, true
	s.run(t, slices.DeleteFunc(singleServerChecks(), func(c check) bool {
		name, recipe, _ := strings.Cut(c.name, "/")
		return !slices.Contains(core, name) || !slices.Contains([]string{"", "mutex", "permits", "campaign"}, recipe)
	}))
}

// RunCluster runs the checks that break one server of three, which s.Launcher
// must start. Partitions are left out unless the links between them are proxied.
func RunCluster(t *testing.T, s Store) {
	testserver.Slow(t)
	t.Parallel()
	s.run(t, clusterChecks())
}

// A check is one subtest.
type check struct {
	name  string
	needs needs
	run   func(*env)
}

// needs says when and where a check can run.
type needs uint8

const (
	quick  needs = 0
	long   needs = 1 << iota // too slow for -short
	expiry                   // mostly waits, and its clients have the store's shortest TTL
	alone                    // loads, measures or breaks the whole server or process
	server                   // needs proxies, processes or a real server
	calm                     // needs a server that is not busy with other kinds of checks
	spins                    // loops without waiting until a time has passed, which fake time never would
	matrix                   // repeats a check for a further recipe: on fake time, and on servers with [testserver.All]
)

func (s Store) run(t *testing.T, checks []check) {
	var cluster *testserver.Cluster
	if s.Launcher != nil {
		cluster = testserver.RequireEvenIfShort(t, s.Launcher)
	}
	if s.awaitsGrace {
		t.Run("Ready", func(t *testing.T) { newEnv(t, s, cluster, quick).awaitReady() })
	}
	var busy, waiting, quiet, apart []check
	for _, c := range checks {
		switch {
		case c.needs&server != 0 && cluster == nil:
		case c.needs&matrix != 0 && cluster != nil && !testserver.All():
		case s.Extended != nil && s.Extended.MatchString(c.name) && !testserver.All():
		case c.needs&^(server|spins) != quick && testing.Short() && (cluster != nil || c.needs&alone != 0):
		case c.needs&alone != 0:
			apart = append(apart, c)
		case c.needs&calm != 0:
			quiet = append(quiet, c)
		case c.needs&expiry != 0:
			waiting = append(waiting, c)
		default:
			busy = append(busy, c)
		}
	}
	if text := os.Getenv("INTERLOCK_TEST_TTL"); text != "" {
		ttl, err := time.ParseDuration(text)
		if err != nil {
			t.Fatalf("INTERLOCK_TEST_TTL: %v", err)
		}
		s.TTL = max(s.TTL, ttl)
	}
	width := 16
	if s.Costly {
		width = 6
	}
	s.sideBySide(t, cluster, busy, width)
	s.sideBySide(t, cluster, waiting, 24)
	s.sideBySide(t, cluster, quiet, 4)
	s.sideBySide(t, cluster, apart, 1)
}

// sideBySide runs up to width checks at once, whatever -parallel says.
func (s Store) sideBySide(t *testing.T, cluster *testserver.Cluster, checks []check, width int) {
	var running sync.WaitGroup
	slots := make(chan struct{}, width)
	starting := make(chan struct{}, 1)
	for _, c := range checks {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(c.name, func(t *testing.T) {
				if c.needs&expiry != 0 && cluster != nil {
					// A burst of start-ups would starve sessions with so short a TTL.
					starting <- struct{}{}
					if time.Sleep(50 * time.Millisecond); s.Costly {
						time.Sleep(200 * time.Millisecond)
					}
					<-starting
				}
				run := func(t *testing.T) { c.run(newEnv(t, s, cluster, c.needs)) }
				if cluster == nil && c.needs&(alone|spins) == 0 {
					faketime.Test(t, run)
				} else {
					run(t)
				}
			})
		})
	}
	running.Wait()
}

// soaking reports whether checks run at full size.
func soaking() bool { return os.Getenv("INTERLOCK_SOAK") != "" }

// sized returns the usual size of a check, or its full one.
func sized[T any](usual, full T) T {
	if soaking() {
		return full
	}
	return usual
}

// volume returns how often a check repeats its work: n times with [testserver.All], and else a fifth of that.
func volume(n int) int {
	if testserver.All() {
		return n
	}
	return n / 5
}
