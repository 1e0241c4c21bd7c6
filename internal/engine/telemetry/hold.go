package telemetry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/trace"
)

// A HoldSpan is one hold. The zero HoldSpan reports nothing.
type HoldSpan struct {
	probe  *Probe
	span   trace.Span // nil without an SDK, and a *splitSpan if it records
	since  time.Time
	token  int64
	serial uint64 // among the ongoing holds
}

// StartHold begins the span of the hold that the wait led to, as its sibling.
func (w *Span) StartHold(ctx context.Context, token int64) HoldSpan {
	p := w.probe
	if p == nil {
		return HoldSpan{}
	}
	h := HoldSpan{probe: p, since: time.Now(), token: token}
	h.serial = p.t.holds.add(p.family, h.since)
	if !w.span.SpanContext().IsValid() {
		return h
	}
	opts := p.start
	if w.span.IsRecording() {
		w.span.SetAttributes(keyToken.Int64(token))
		opts = append(opts[:1:1], trace.WithAttributes(keyToken.Int64(token)), trace.WithLinks(trace.Link{SpanContext: w.span.SpanContext()}))
	}
	if _, h.span = p.t.tracer.Start(ctx, spanHold, opts...); h.span.IsRecording() {
		h.span = p.t.splitter.add(&splitSpan{Span: h.span, current: h.span, tracer: p.t.tracer, opts: opts, since: h.since})
	}
	return h
}

// Parent returns ctx with h as the parent of new spans.
func (h HoldSpan) Parent(ctx context.Context) context.Context {
	if h.span == nil || !h.span.SpanContext().IsValid() {
		return ctx
	}
	return trace.ContextWithSpan(ctx, h.span)
}

// Reconnected records that the store is back.
func (h HoldSpan) Reconnected() {
	if h.span != nil {
		h.span.AddEvent(eventReconnected)
	}
}

// End reports the end of the hold, which was lost unless err is nil.
func (h HoldSpan) End(err error) {
	p := h.probe
	if p == nil {
		return
	}
	p.t.holds.remove(h.serial)
	ctx, o, held := context.Background(), outcomeReleased, time.Since(h.since)
	if err != nil {
		o = outcomeLost
		p.t.losses.Add(ctx, 1, p.series(noOutcome).add...)
		p.t.log.WarnContext(h.Parent(ctx), "interlock: hold lost", "name", p.name, "recipe", p.key.recipe, "token", h.token, "held", held, "reason", err)
	}
	if s, recorded := h.span.(*splitSpan); recorded {
		p.t.splitter.remove(s)
		s.finish(func(span trace.Span) { endHold(span, o, err) })
	} else if h.span != nil {
		h.span.End()
	}
	p.t.holdTime.Record(ctx, held.Seconds(), p.series(o).record...)
}

func endHold(span trace.Span, o outcome, err error) {
	if err != nil {
		span.AddEvent(eventLost, trace.WithAttributes(keyReason.String(err.Error())))
	}
	endSpan(span, o, err)
}
