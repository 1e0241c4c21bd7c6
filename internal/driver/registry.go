package driver

import (
	"maps"
	"slices"
	"strings"
)

// A Scheme describes the URLs that one driver accepts.
type Scheme struct {
	Name string
	// DefaultPort completes hosts that have none. If it is 0, the authority is
	// not a list of hosts and is passed on as the only one.
	DefaultPort int
	// DefaultHost, if set, stands in for a host that is left out.
	DefaultHost string
	// Params lists the known parameters, in lower case. Others are refused.
	Params []string
	// ClientTakes, if set, reports whether the store's usual Go client knows a
	// parameter, given as typed in "key=value". Such a one goes to [Location.ClientParams].
	ClientTakes func(pair string) bool
	// Open makes a store without reaching it.
	Open func(Location) (Store, error)
	// IsDSN, if set, reports whether text is a connect string in the notation of this
	// store's client, which is no URL. OpenDSN is then called with it, unchecked: see [CheckRoot].
	IsDSN   func(text string) bool
	OpenDSN func(text string) (Store, error)
}

// schemes is written only while packages initialize.
var schemes = map[string]Scheme{}

// packages names the driver package of each scheme that this module ships.
var packages = map[string]string{
	"zk": "zookeeper", "zookeeper": "zookeeper", "etcd": "etcd", "consul": "consul", "k8s": "kubernetes", "mem": "memory",
	"redis": "redis", "rediss": "redis", "valkey": "redis", "valkeys": "redis", "unix": "redis",
	"postgres": "postgres", "postgresql": "postgres", "mysql": "mysql", "mariadb": "mysql",
}

// Register adds a scheme. A driver package calls it from init.
func Register(s Scheme) { schemes[s.Name] = s }

// Parse takes apart the URL of a registered scheme.
func Parse(rawURL string) (Location, error) {
	name, rest, err := splitScheme(rawURL)
	if err != nil {
		return Location{}, err
	}
	if s, ok := schemes[name]; ok {
		if name != "mem" { // a memory store's name may be any test's
			if err := CheckURL(rawURL); err != nil {
				return Location{}, err
			}
		}
		return s.parse(rest)
	}
	const importHint = `import _ "github.com/interlock/interlock/coord/`
	if pkg, ok := packages[name]; ok {
		return Location{}, badURL(`no driver for %s://; add %s%s"`, name, importHint, pkg)
	}
	known := strings.Join(slices.Sorted(maps.Keys(packages)), ", ")
	return Location{}, badURL(`unknown scheme %q; use one of %s, and %s<store>"`, name, known, importHint)
}

// Open returns the store that a URL names.
func Open(rawURL string) (Store, error) {
	if text := strings.TrimSpace(rawURL); misspelled(text) == nil {
		for _, name := range slices.Sorted(maps.Keys(schemes)) {
			if s := schemes[name]; s.IsDSN != nil && s.IsDSN(text) {
				return s.OpenDSN(text)
			}
		}
	}
	loc, err := Parse(rawURL)
	if err != nil {
		return nil, err
	}
	return schemes[loc.Scheme].Open(loc)
}
