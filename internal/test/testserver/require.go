package testserver

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// A MissingError says that a program is not installed.
type MissingError struct {
	What string // "ZooKeeper"
	How  string // "apt-get install zookeeper"
}

func (e *MissingError) Error() string {
	return fmt.Sprintf("%s is not installed; get it with `make setup` or `%s`", e.What, e.How)
}

// FindProgram returns the path of a program that is on PATH or in a folder
// matching one of the glob patterns, or a [MissingError] that advises how.
func FindProgram(name, how string, dirPatterns ...string) (string, error) {
	candidates := []string{name}
	for _, pattern := range dirPatterns {
		matches, _ := filepath.Glob(filepath.Join(pattern, name))
		candidates = append(candidates, matches...)
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", &MissingError{What: name, How: how}
}

// FromConda returns the path of a program that `make test-all` installs from conda-forge
// into a folder of [CacheDir], or a [MissingError]. PATH may have another release, and is ignored.
func FromConda(folder, name string) (string, error) {
	for _, cache := range []string{"/var/cache/interlock", CacheDir()} { // the first has those that root runs as nobody
		if path, err := exec.LookPath(filepath.Join(cache, folder, "bin", name)); err == nil {
			return path, nil
		}
	}
	return "", &MissingError{What: "conda-forge's " + name, How: "INTERLOCK_TEST_ALL=1 make setup"}
}

// CurrentSQL reports whether the SQL servers are conda-forge's PostgreSQL and MySQL,
// in place of the system's PostgreSQL and MariaDB.
func CurrentSQL() bool { return os.Getenv("INTERLOCK_TEST_CURRENT_SQL") != "" }

// CacheDir returns the folder where `make setup` keeps programs.
func CacheDir() string {
	cache := os.Getenv("XDG_CACHE_HOME")
	if cache == "" {
		home, _ := os.UserHomeDir()
		cache = filepath.Join(home, ".cache")
	}
	return filepath.Join(cache, "interlock")
}

// Check ends the test if err is not nil. A [MissingError] only skips it, unless
// CI or INTERLOCK_REQUIRE_SERVERS is set.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if err == nil {
		return
	}
	missing, ok := errors.AsType[*MissingError](err)
	if !ok || os.Getenv("CI") != "" || os.Getenv("INTERLOCK_REQUIRE_SERVERS") != "" {
		tb.Fatal(err)
	}
	if _, isTest := tb.(*testing.T); isTest {
		announce(missing)
	}
	tb.Skip(missing)
}

var announced sync.Map

// announce tells the user of a skip, once. `go test ./...` hides all output of
// a package that passes, so the terminal is the only way to reach them.
func announce(missing *MissingError) {
	if _, told := announced.LoadOrStore(missing.What, true); told {
		return
	}
	out := os.Stderr
	if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		defer terminal.Close()
		out = terminal
	}
	_, _ = fmt.Fprintln(out, "skipping tests:", missing)
}

// A Launcher starts a cluster. A launcher package's Config is one.
type Launcher interface {
	Start() (*Cluster, error)
}

// Slow skips the test under -short.
func Slow(tb testing.TB) {
	tb.Helper()
	if testing.Short() {
		tb.Skip("too slow for -short")
	}
}

// All reports whether this is a run of make test-all.
func All() bool { return os.Getenv("INTERLOCK_TEST_ALL") != "" }

// Extended skips the test outside make test-all. It is for old servers, long matrices and heavy loads.
func Extended(tb testing.TB) {
	tb.Helper()
	if Slow(tb); !All() {
		tb.Skip("only in make test-all")
	}
}

// Require starts a cluster that lasts as long as the test, which is [Slow]. See [Check].
func Require(tb testing.TB, l Launcher) *Cluster {
	tb.Helper()
	Slow(tb)
	return RequireEvenIfShort(tb, l)
}

// RequireEvenIfShort is [Require] for the few tests that -short keeps.
func RequireEvenIfShort(tb testing.TB, l Launcher) *Cluster {
	tb.Helper()
	c, err := l.Start()
	Check(tb, err)
	tb.Cleanup(c.Close)
	return c
}

// Shared is a cluster that a package's tests share. It starts when first
// needed, and TestMain closes it.
type Shared struct {
	Launcher Launcher
	// EvenIfShort keeps the tests that use it from being [Slow].
	EvenIfShort bool

	once    sync.Once
	cluster *Cluster
	err     error
}

// Get returns the cluster. See [Check].
func (s *Shared) Get(tb testing.TB) *Cluster {
	tb.Helper()
	if !s.EvenIfShort {
		Slow(tb)
	}
	s.once.Do(func() { s.cluster, s.err = s.Launcher.Start() })
	Check(tb, s.err)
	return s.cluster
}

// Close stops the cluster if it was started.
func (s *Shared) Close() {
	if s.cluster != nil {
		s.cluster.Close()
	}
}
