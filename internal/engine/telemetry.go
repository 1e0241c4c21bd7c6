package engine

import (
	"context"
	"errors"
	"runtime/debug"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
)

// A Recipe is the value of the attribute interlock.recipe.
type Recipe string

// The recipes.
const (
	RecipeMutex     Recipe = "mutex"
	RecipeRWMutex   Recipe = "rwmutex"
	RecipeSemaphore Recipe = "semaphore"
	RecipeMultiLock Recipe = "multilock"
	RecipeLeader    Recipe = "leader"
	RecipeBarrier   Recipe = "barrier"
	RecipeDouble    Recipe = "double barrier"
	RecipeCountdown Recipe = "countdown"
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

	eventBlocked     = "interlock.blocked"
	eventLost        = "interlock.lost"
	eventRequeued    = "interlock.requeued"
	eventReconnected = "interlock.reconnected"

	stateConnected = "connected"
	stateSuspended = "suspended"
)

// Version is this module's version in the running program, or "(devel)".
var Version = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == modulePath && m.Version != "" {
				return m.Version
			}
		}
	}
	return "(devel)"
})

// telemetry is a client's tracer and instruments.
type telemetry struct {
	store      attribute.KeyValue
	namesToo   bool
	tracer     trace.Tracer
	waitTime   metric.Float64Histogram
	holdTime   metric.Float64Histogram
	waiters    metric.Int64UpDownCounter
	holders    metric.Int64UpDownCounter
	sessions   metric.Int64UpDownCounter
	outcomes   metric.Int64Counter
	losses     metric.Int64Counter
	attributes sync.Map // of *series, by seriesKey; never by name, as that has no bound
}

func newTelemetry(cfg Config, store string) *telemetry {
	if cfg.TracerProvider == nil {
		cfg.TracerProvider = otel.GetTracerProvider()
	}
	if cfg.MeterProvider == nil {
		cfg.MeterProvider = otel.GetMeterProvider()
	}
	m := cfg.MeterProvider.Meter(scopeName, metric.WithInstrumentationVersion(Version()))
	seconds, about := metric.WithUnit("s"), metric.WithDescription
	buckets := metric.WithExplicitBucketBoundaries(.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 3600)
	return &telemetry{
		store: keyStore.String(store), namesToo: cfg.NamesInMetrics,
		tracer:   cfg.TracerProvider.Tracer(scopeName, trace.WithInstrumentationVersion(Version())),
		waitTime: handled(m.Float64Histogram("interlock.wait.duration", seconds, buckets, about("Time from the call to the grant or failure."))),
		holdTime: handled(m.Float64Histogram("interlock.hold.duration", seconds, buckets, about("Time from the grant to the release or loss."))),
		waiters:  handled(m.Int64UpDownCounter("interlock.waiters", metric.WithUnit("{call}"), about("Calls that are waiting."))),
		holders:  handled(m.Int64UpDownCounter("interlock.holders", metric.WithUnit("{hold}"), about("Live holds."))),
		sessions: handled(m.Int64UpDownCounter("interlock.sessions", metric.WithUnit("{session}"), about("Live sessions, by state."))),
		outcomes: handled(m.Int64Counter("interlock.acquires", metric.WithUnit("{call}"), about("Finished waits, by outcome."))),
		losses:   handled(m.Int64Counter("interlock.losses", metric.WithUnit("{hold}"), about("Holds that were lost."))),
	}
}

// handled passes on an instrument, which works even if making it gave an error.
func handled[T any](instrument T, err error) T {
	if err != nil {
		otel.Handle(err)
	}
	return instrument
}

// An outcome is the value of the attribute interlock.outcome.
type outcome struct {
	name   string
	failed bool // it is also the error.type
}

var (
	outcomeAcquired  = outcome{name: "acquired"}
	outcomeReentered = outcome{name: "reentered"}
	outcomeReleased  = outcome{name: "released"}
	outcomeLost      = outcome{"lost", true}
)

func outcomeOf(err error) outcome {
	for _, known := range []struct {
		err error
		outcome
	}{
		{ErrClosed, outcome{"closed", true}},
		{ErrLost, outcomeLost},
		{context.DeadlineExceeded, outcome{"timeout", true}},
		{context.Canceled, outcome{"canceled", true}},
		{ErrDeadlock, outcome{"deadlock", true}},
		{ErrUnavailable, outcome{"unavailable", true}},
		{ErrLocked, outcome{name: "busy"}},
	} {
		if errors.Is(err, known.err) {
			return known.outcome
		}
	}
	return outcome{"error", true}
}

func (o outcome) attributes() []attribute.KeyValue {
	switch {
	case o.failed:
		return []attribute.KeyValue{keyOutcome.String(o.name), keyError.String(o.name)}
	case o.name != "":
		return []attribute.KeyValue{keyOutcome.String(o.name)}
	}
	return nil
}

type seriesKey struct {
	recipe  Recipe
	outcome outcome
}

// A series is one set of attributes, in the forms that instruments take.
type series struct {
	add    []metric.AddOption
	record []metric.RecordOption
}

func (t *telemetry) series(key seriesKey, name string) *series {
	if s, ok := t.attributes.Load(key); ok {
		return s.(*series)
	}
	attrs := append(key.outcome.attributes(), t.store, key.recipe.attribute())
	if t.namesToo {
		attrs = append(attrs, keyName.String(name))
	}
	set := metric.WithAttributes(attrs...)
	s := &series{[]metric.AddOption{set}, []metric.RecordOption{set}}
	if !t.namesToo {
		t.attributes.Store(key, s)
	}
	return s
}

// attribute names the recipe's package.
func (r Recipe) attribute() attribute.KeyValue {
	if r == RecipeDouble {
		r = RecipeBarrier
	}
	return keyRecipe.String(string(r))
}

// A sessionState counts one session under its current state.
type sessionState struct {
	t     *telemetry
	state string
}

func (t *telemetry) sessionState() *sessionState { return &sessionState{t: t} }

// set moves the session to state, or to none for "", and reports whether that is a change.
func (s *sessionState) set(state string) bool {
	if state == s.state {
		return false
	}
	s.add(-1)
	s.state = state
	s.add(+1)
	return true
}

func (s *sessionState) add(n int64) {
	if s.state != "" {
		s.t.sessions.Add(context.Background(), n, metric.WithAttributes(s.t.store, keyState.String(s.state)))
	}
}
