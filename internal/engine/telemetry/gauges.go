package telemetry

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
)

// gauges are the instruments that are read from a client's state when metrics are
// collected. So they are right even if the global provider is set late.
type gauges struct {
	provider                   metric.MeterProvider // nil for the global one
	waiters, holders, sessions metric.Int64ObservableUpDownCounter
	waitAge, holdAge           metric.Float64ObservableGauge
	registration               metric.Registration
}

// observed has each *Telemetry that is not closed as a key. A provider adds up its clients'
// counts, but keeps only the last age that it is told, so each must tell the highest of all.
var observed sync.Map

func (t *Telemetry) startGauges(provider metric.MeterProvider) {
	m, seconds, about := t.meter, metric.WithUnit("s"), metric.WithDescription
	t.gauges = gauges{
		provider: provider,
		waiters:  handled(m.Int64ObservableUpDownCounter("interlock.waiters", metric.WithUnit("{call}"), about("Calls that are waiting."))),
		holders:  handled(m.Int64ObservableUpDownCounter("interlock.holders", metric.WithUnit("{hold}"), about("Live holds."))),
		sessions: handled(m.Int64ObservableUpDownCounter("interlock.sessions", metric.WithUnit("{session}"), about("Clients, by the state of their session."))),
		waitAge:  handled(m.Float64ObservableGauge("interlock.wait.age", seconds, about("Age of the oldest call that is waiting."))),
		holdAge:  handled(m.Float64ObservableGauge("interlock.hold.age", seconds, about("Age of the oldest live hold."))),
	}
	observed.Store(t, nil)
	g := &t.gauges
	g.registration = handled(m.RegisterCallback(t.observe, g.waiters, g.holders, g.sessions, g.waitAge, g.holdAge))
}

func (t *Telemetry) stopGauges() {
	unregister(t.gauges.registration)
	observed.Delete(t)
}

func (t *Telemetry) observe(_ context.Context, o metric.Observer) error {
	g := &t.gauges
	t.observeOngoing(o, func(t *Telemetry) *ongoing { return &t.waits }, g.waiters, g.waitAge)
	t.observeOngoing(o, func(t *Telemetry) *ongoing { return &t.holds }, g.holders, g.holdAge)
	if t.store.Value.AsString() == "" { // the telemetry of no client
		return nil
	}
	now := t.session.state()
	for _, state := range []SessionState{Connected, Suspended, Over} {
		var n int64
		if state == now {
			n = 1
		}
		o.ObserveInt64(g.sessions, n, metric.WithAttributes(t.store, keyState.String(stateNames[state])))
	}
	return nil
}

func (t *Telemetry) observeOngoing(o metric.Observer, of func(*Telemetry) *ongoing, count metric.Int64Observable, age metric.Float64Observable) {
	own, others := census{}, census{}
	for _, f := range t.families.Range { // a recipe in use has its series while idle too
		own[f.(*family).key] = tally{family: f.(*family)}
	}
	of(t).addTo(own)
	for other := range observed.Range {
		if other := other.(*Telemetry); other != t && t.gauges.shareProvider(&other.gauges) {
			of(other).addTo(others)
		}
	}
	for key, sum := range own {
		attributes := metric.WithAttributes(sum.common...)
		o.ObserveInt64(count, sum.count, attributes)
		o.ObserveFloat64(age, max(sum.oldest, others[key].oldest).Seconds(), attributes)
	}
}

func (g *gauges) shareProvider(other *gauges) bool {
	a, b := g.reportsTo(), other.reportsTo()
	return reflect.ValueOf(a).Comparable() && a == b
}

func (g *gauges) reportsTo() metric.MeterProvider {
	if g.provider == nil {
		return otel.GetMeterProvider()
	}
	return g.provider
}

// A SessionState is a value of the attribute interlock.session.state.
type SessionState int32

// The states. A client is in the first until it has a session, and between sessions.
const (
	Over SessionState = iota
	Connected
	Suspended
)

var stateNames = [...]string{Over: "disconnected", Connected: "connected", Suspended: "suspended"}

// A SessionGauge has the state of a client's session.
type SessionGauge struct{ now atomic.Int32 }

// Session returns the gauge that the client's sessions set, one after another.
func (t *Telemetry) Session() *SessionGauge { return &t.session }

// Set moves the session to state, and reports whether that is a change.
func (g *SessionGauge) Set(state SessionState) bool { return g.now.Swap(int32(state)) != int32(state) }

func (g *SessionGauge) state() SessionState { return SessionState(g.now.Load()) }
