package coord

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/interlock/interlock/internal/engine"
)

// An Option configures a [Client]. [Open] refuses a bad one with [ErrInvalid].
type Option opaqueOption

func option(apply func(*engine.Config)) Option { return Option(engine.NewOption(apply)) }

// WithSessionTTL sets how long the store keeps the entries of a client that has
// gone silent, from 100 ms to 24 h. The default is 15 s. A store may grant
// another figure, and that one counts. With 5 s or more, an outage shorter than
// a third of it costs no hold.
func WithSessionTTL(ttl time.Duration) Option {
	return option(func(c *engine.Config) { c.TTL = ttl })
}

// WithIdentity sets the name, of at most 256 bytes, by which others see this
// client in errors, traces and [Client.Inspect]. The default is host:pid.
func WithIdentity(identity string) Option {
	return option(func(c *engine.Config) { c.Identity = identity })
}

// WithLogger reports changes of the session, and lost holds, to logger. The default is silence.
func WithLogger(logger *slog.Logger) Option {
	return option(func(c *engine.Config) { c.Logger = logger })
}

// WithBackoff sets the pause before a failed request is repeated, which doubles
// from base to max, with jitter. The default is 20 ms to 1 s. Pauses end early
// when the store is back, and never delay a renewal.
func WithBackoff(base, max time.Duration) Option { //nolint:predeclared // the plainest name
	return option(func(c *engine.Config) { c.BackoffBase, c.BackoffMax = base, max })
}

// WithTracerProvider sends spans to p instead of the global provider.
func WithTracerProvider(p trace.TracerProvider) Option {
	return option(func(c *engine.Config) { c.TracerProvider = p })
}

// WithMeterProvider sends metrics to p instead of the global provider.
func WithMeterProvider(p metric.MeterProvider) Option {
	return option(func(c *engine.Config) { c.MeterProvider = p })
}

// WithNamesInMetrics adds the attribute interlock.name to metrics. Every name
// then makes series of its own, so use it only with a small, fixed set of names.
func WithNamesInMetrics() Option {
	return option(func(c *engine.Config) { c.NamesInMetrics = true })
}

// WithoutDeadlockDetection stops this client from looking for deadlocks and from
// telling others what its waiters hold. Cycles through it then wait for their contexts.
func WithoutDeadlockDetection() Option {
	return option(func(c *engine.Config) { c.IgnoreDeadlocks = true })
}

// WithCredentials has the client ask login for the user and password of each
// connection, in place of those in the URL, so that secrets can rotate under it.
// host is the server's "host:port". On Consul the password is the ACL token,
// and on Kubernetes the bearer token.
// login may be called from several goroutines, and must return when its context
// ends. Its errors count as an outage.
func WithCredentials(login func(ctx context.Context, host string) (user, password string, err error)) Option {
	return option(func(c *engine.Config) { c.Credentials = login })
}

// AcceptTwoHolders turns off the grace period that follows a store's restart or
// failover, and every [ErrUnsafe] that protects exclusion. A lock can then have two
// holders for up to a TTL. In a URL it is ?accept=two-holders.
func AcceptTwoHolders() Option {
	return option(func(c *engine.Config) { c.Accept.TwoHolders = true })
}

// AcceptDataLoss allows values, latches and barriers on a store that may forget
// them, such as Redis without its append-only file. In a URL it is ?accept=data-loss.
func AcceptDataLoss() Option {
	return option(func(c *engine.Config) { c.Accept.DataLoss = true })
}
