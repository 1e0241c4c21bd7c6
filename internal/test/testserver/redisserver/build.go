package redisserver

import "github.com/interlock/interlock/internal/test/testserver"

// A Build is a server program.
type Build int

// The builds. Only make test-all installs the last two.
const (
	Installed Build = iota // the system's Redis
	Redis8
	Valkey
)

func (b Build) program() (string, error) {
	switch b {
	case Redis8:
		return testserver.FromConda("redis", "redis-server")
	case Valkey:
		return testserver.FromConda("valkey", "valkey-server")
	}
	return testserver.FindProgram("redis-server", "apt-get install redis-server")
}
