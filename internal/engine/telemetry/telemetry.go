// Package telemetry reports waits, holds and sessions to OpenTelemetry.
package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/interlock/interlock/internal/engine/entry"
	"github.com/interlock/interlock/internal/engine/errs"
)

const (
	modulePath = "github.com/interlock/interlock"
	scopeName  = modulePath + "/coord"

	keyName     = attribute.Key("interlock.name")
	keyRecipe   = attribute.Key("interlock.recipe")
	keyStore    = attribute.Key("interlock.store")
	keyOutcome  = attribute.Key("interlock.outcome")
	keyToken    = attribute.Key("interlock.token")
	keyHolder   = attribute.Key("interlock.holder")
	keyPosition = attribute.Key("interlock.position")
	keyReason   = attribute.Key("interlock.reason")
	keyState    = attribute.Key("interlock.session.state")
	keyError    = attribute.Key("error.type")

	spanAcquire   = "interlock.acquire"
	spanHold      = "interlock.hold"
	spanHoldStart = "interlock.hold.start"

	eventBlocked     = "interlock.blocked"
	eventLost        = "interlock.lost"
	eventRequeued    = "interlock.requeued"
	eventReconnected = "interlock.reconnected"
)

// version is this module's version in the running program, or "(devel)".
var version = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == modulePath && m.Version != "" {
				return m.Version
			}
		}
	}
	return "(devel)"
})

// Config says where to report. Nil providers mean the global ones.
type Config struct {
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	NamesInMetrics bool
}

// Telemetry is a client's tracer and instruments.
type Telemetry struct {
	store    attribute.KeyValue
	namesToo bool
	log      *slog.Logger
	tracer   trace.Tracer
	meter    metric.Meter
	waitTime metric.Float64Histogram
	holdTime metric.Float64Histogram
	outcomes metric.Int64Counter
	losses   metric.Int64Counter
	families sync.Map // of *family, by Recipe; never by name, as that has no bound

	waits, holds ongoing
	session      SessionGauge
	gauges       gauges
	splitter     splitter
}

// New returns the telemetry of a client on the given kind of store, which must be closed.
func New(cfg Config, store string, log *slog.Logger) *Telemetry {
	chosen := cfg.MeterProvider
	if cfg.TracerProvider == nil {
		cfg.TracerProvider = otel.GetTracerProvider()
	}
	if cfg.MeterProvider == nil {
		cfg.MeterProvider = otel.GetMeterProvider()
	}
	m := cfg.MeterProvider.Meter(scopeName, metric.WithInstrumentationVersion(version()))
	seconds, about := metric.WithUnit("s"), metric.WithDescription
	buckets := metric.WithExplicitBucketBoundaries(.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 3600)
	t := &Telemetry{
		store: keyStore.String(store), namesToo: cfg.NamesInMetrics, log: log, meter: m,
		tracer:   cfg.TracerProvider.Tracer(scopeName, trace.WithInstrumentationVersion(version())),
		waitTime: handled(m.Float64Histogram("interlock.wait.duration", seconds, buckets, about("Time from the call to the grant or failure."))),
		holdTime: handled(m.Float64Histogram("interlock.hold.duration", seconds, buckets, about("Time from the grant to the release or loss."))),
		outcomes: handled(m.Int64Counter("interlock.acquires", metric.WithUnit("{call}"), about("Finished waits, by outcome."))),
		losses:   handled(m.Int64Counter("interlock.losses", metric.WithUnit("{hold}"), about("Holds that were lost."))),
	}
	t.startGauges(chosen)
	return t
}

// Close ends the gauges, and waits for any span that is being split.
func (t *Telemetry) Close() {
	t.stopGauges()
	t.splitter.close()
}

// handled passes on an instrument, which works even if making it gave an error.
func handled[T any](instrument T, err error) T {
	if err != nil {
		otel.Handle(err)
	}
	return instrument
}

// An outcome is the value of the attribute interlock.outcome.
type outcome int

const (
	noOutcome outcome = iota
	outcomeAcquired
	outcomeReentered
	outcomeReleased
	outcomeBusy
	outcomeLost // this and all below are failures, and also the error.type
	outcomeClosed
	outcomeTimeout
	outcomeCanceled
	outcomeDeadlock
	outcomeUnavailable
	outcomeError
	outcomes
)

var outcomeNames = [outcomes]string{
	"", "acquired", "reentered", "released", "busy", "lost", "closed", "timeout", "canceled", "deadlock", "unavailable", "error",
}

func (o outcome) failed() bool { return o >= outcomeLost }

func outcomeOf(err error) outcome {
	for _, known := range []struct {
		err error
		outcome
	}{
		{errs.ErrClosed, outcomeClosed},
		{errs.ErrLost, outcomeLost},
		{context.DeadlineExceeded, outcomeTimeout},
		{context.Canceled, outcomeCanceled},
		{errs.ErrDeadlock, outcomeDeadlock},
		{errs.ErrUnavailable, outcomeUnavailable},
		{errs.ErrLocked, outcomeBusy},
	} {
		if errors.Is(err, known.err) {
			return known.outcome
		}
	}
	return outcomeError
}

func (o outcome) attributes() []attribute.KeyValue {
	switch name := outcomeNames[o]; {
	case o.failed():
		return []attribute.KeyValue{keyOutcome.String(name), keyError.String(name)}
	case o != noOutcome:
		return []attribute.KeyValue{keyOutcome.String(name)}
	}
	return nil
}

// A series is one set of attributes, in the forms that instruments take.
type series struct {
	add    []metric.AddOption
	record []metric.RecordOption
}

// A family is the series that differ only in outcome, each made when first used.
type family struct {
	key    familyKey
	common []attribute.KeyValue
	made   [outcomes]atomic.Pointer[series]
}

// A familyKey is the same for families with the same attributes.
type familyKey struct{ store, recipe, name string }

func (t *Telemetry) family(recipe entry.Recipe, name string) *family {
	if f, ok := t.families.Load(recipe); ok {
		return f.(*family)
	}
	f := &family{
		key:    familyKey{store: t.store.Value.AsString(), recipe: recipe.Package()},
		common: []attribute.KeyValue{t.store, keyRecipe.String(recipe.Package())},
	}
	if t.namesToo {
		f.key.name, f.common = name, append(f.common, keyName.String(name))
	} else {
		t.families.Store(recipe, f)
	}
	return f
}

func (f *family) series(o outcome) *series {
	s := f.made[o].Load()
	if s == nil {
		set := metric.WithAttributes(append(o.attributes(), f.common...)...)
		s = &series{[]metric.AddOption{set}, []metric.RecordOption{set}}
		f.made[o].Store(s)
	}
	return s
}
