package telemetry

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/interlock/interlock/internal/engine/entry"
)

// A Probe reports the waits and holds of one name.
type Probe struct {
	t *Telemetry
	*family
	name  string
	start []trace.SpanStartOption
}

// Global reports to the global providers, for what has no client.
var Global = sync.OnceValue(func() *Telemetry { return New(Config{}, "", slog.New(slog.DiscardHandler)) })

// Probe returns the probe of a name in a recipe.
func (t *Telemetry) Probe(recipe entry.Recipe, name string) *Probe {
	attributes := trace.WithAttributes(keyName.String(name), keyRecipe.String(recipe.Package()), t.store)
	return &Probe{t, t.family(recipe, name), name, []trace.SpanStartOption{attributes}}
}

// A Span is one wait.
type Span struct {
	probe     *Probe // nil if it is not reported
	ctx       context.Context
	span      trace.Span
	since     time.Time
	serial    uint64 // among the ongoing waits
	reentered bool
}

// Start begins a wait, as a child of ctx.
func (p *Probe) Start(ctx context.Context) *Span {
	if p == nil { // of a recipe's zero value, whose call is about to be refused
		return Unreported(ctx)
	}
	w := &Span{probe: p, since: time.Now()}
	w.ctx, w.span = p.t.tracer.Start(ctx, spanAcquire, p.start...)
	w.serial = p.t.waits.add(p.family, w.since)
	return w
}

// Unreported returns a wait that is part of the one in ctx.
func Unreported(ctx context.Context) *Span {
	return &Span{ctx: ctx, span: trace.SpanFromContext(ctx)}
}

// Context is the context given to Start, with the wait as its span.
func (w *Span) Context() context.Context { return w.ctx }

// End finishes the wait with the call's result.
func (w *Span) End(err error) {
	p, o := w.probe, outcomeAcquired
	if p == nil {
		return
	}
	if err != nil {
		o = outcomeOf(err)
	} else if w.reentered {
		o = outcomeReentered
	}
	endSpan(w.span, o, err)
	result := p.series(o)
	p.t.waits.remove(w.serial)
	p.t.outcomes.Add(w.ctx, 1, result.add...)
	p.t.waitTime.Record(w.ctx, time.Since(w.since).Seconds(), result.record...)
}

func endSpan(span trace.Span, o outcome, err error) {
	if span.IsRecording() {
		span.SetAttributes(o.attributes()...)
		if o.failed() {
			span.SetStatus(codes.Error, err.Error())
		}
	}
	span.End()
}

// Blocked records that the store has been read, and that the call has to wait.
func (w *Span) Blocked() { w.span.AddEvent(eventBlocked) }

// Requeued records that the caller lost its place.
func (w *Span) Requeued(reason error) {
	w.span.AddEvent(eventRequeued, trace.WithAttributes(keyReason.String(reason.Error())))
}

// Reconnected records that the store is back.
func (w *Span) Reconnected() { w.span.AddEvent(eventReconnected) }

// Reentered makes a success count as a re-entry.
func (w *Span) Reentered() { w.reentered = true }

// Recording reports whether BlockedAt and Link are worth a read.
func (w *Span) Recording() bool { return w.span.IsRecording() }

// BlockedAt is Blocked, with the number of entries ahead.
func (w *Span) BlockedAt(position int) {
	w.Blocked()
	w.span.SetAttributes(keyPosition.Int(position))
}

// Link ties the wait to the owner of an entry ahead.
func (w *Span) Link(owner entry.Meta, holds bool) {
	holder := keyHolder.String(owner.Identity)
	if holds {
		w.span.SetAttributes(holder)
	}
	if sc := spanContext(owner.Trace); sc.IsValid() {
		w.span.AddLink(trace.Link{SpanContext: sc, Attributes: []attribute.KeyValue{holder}})
	}
}

const traceparentKey = "traceparent"

// Traceparent returns the wait in W3C's form, or "".
func (w *Span) Traceparent() string {
	if !w.span.SpanContext().IsValid() {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpan(context.Background(), w.span), carrier)
	return carrier[traceparentKey]
}

func spanContext(traceparent string) trace.SpanContext {
	carrier := propagation.MapCarrier{traceparentKey: traceparent}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

// TraceID returns the trace of a traceparent in hex, or "".
func TraceID(traceparent string) string {
	if sc := spanContext(traceparent); sc.IsValid() {
		return sc.TraceID().String()
	}
	return ""
}
