package coord

import (
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/interlock/interlock/internal/engine"
)

// An Option configures a [Client]. [Open] refuses a bad one with [ErrInvalid].
type Option = engine.Option

// WithSessionTTL sets how long the store keeps the entries of a client that has
// gone silent, from 100 ms to 24 h. The default is 15 s. A store may grant
// another figure, and that one counts. With 5 s or more, an outage shorter than
// a third of it costs no hold.
func WithSessionTTL(ttl time.Duration) Option {
	return engine.NewOption(func(c *engine.Config) { c.TTL = ttl })
}

// WithIdentity sets the name, of at most 256 bytes, by which others see this
// client in errors, traces and [Client.Inspect]. The default is host:pid.
func WithIdentity(identity string) Option {
	return engine.NewOption(func(c *engine.Config) { c.Identity = identity })
}

// WithLogger reports changes of the session to logger. The default is silence.
func WithLogger(logger *slog.Logger) Option {
	return engine.NewOption(func(c *engine.Config) { c.Logger = logger })
}

// WithBackoff sets the pause before a failed request is repeated, which doubles
// from base to max, with jitter. The default is 20 ms to 1 s. Pauses end early
// when the store is back, and never delay a renewal.
func WithBackoff(base, max time.Duration) Option { //nolint:predeclared // the plainest name
	return engine.NewOption(func(c *engine.Config) { c.BackoffBase, c.BackoffMax = base, max })
}

// WithTracerProvider sends spans to p instead of the global provider.
func WithTracerProvider(p trace.TracerProvider) Option {
	return engine.NewOption(func(c *engine.Config) { c.TracerProvider = p })
}

// WithMeterProvider sends metrics to p instead of the global provider.
func WithMeterProvider(p metric.MeterProvider) Option {
	return engine.NewOption(func(c *engine.Config) { c.MeterProvider = p })
}

// WithNamesInMetrics adds the attribute interlock.name to metrics. Every name
// then makes series of its own, so use it only with a small, fixed set of names.
func WithNamesInMetrics() Option {
	return engine.NewOption(func(c *engine.Config) { c.NamesInMetrics = true })
}

// WithoutDeadlockDetection stops this client from looking for deadlocks and from
// telling others what its waiters hold. Cycles through it then wait for their contexts.
func WithoutDeadlockDetection() Option {
	return engine.NewOption(func(c *engine.Config) { c.IgnoreDeadlocks = true })
}
