package redis_test

import (
	"testing"
	"time"

	"github.com/interlock/interlock/internal/test/conformance"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/internal/test/testserver/redisserver"
)

func TestRedis8(t *testing.T) { conforms(t, redisserver.Redis8) }
func TestValkey(t *testing.T) { conforms(t, redisserver.Valkey) }

func TestRedis8AsShipped(t *testing.T) { conformsAsShipped(t, redisserver.Redis8) }
func TestValkeyAsShipped(t *testing.T) { conformsAsShipped(t, redisserver.Valkey) }

func conforms(t *testing.T, build redisserver.Build) {
	testserver.Extended(t)
	conformance.Run(t, conformance.Store{Launcher: redisserver.Config{Build: build}, TTL: 3 * time.Second, Slack: 200 * time.Millisecond, Crowds: true})
}

func conformsAsShipped(t *testing.T, build redisserver.Build) {
	testserver.Extended(t)
	conformance.RunCore(t, conformance.Store{Launcher: redisserver.Config{Build: build, Stock: true}, Slack: 200 * time.Millisecond})
}
