package telemetry

import (
	"context"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
)

const (
	spanRun = "interlock.run"
	keySlot = attribute.Key("interlock.slot")
)

// Run calls job in a span of its own, which shows its slot and its error.
func (p *Probe) Run(ctx context.Context, slot time.Time, job func(context.Context) error) error {
	ctx, span := p.t.tracer.Start(ctx, spanRun, p.start[0], trace.WithAttributes(keySlot.String(slot.UTC().Format(time.RFC3339Nano))))
	defer span.End()
	err := job(ctx)
	if err != nil {
		endSpan(span, outcomeError, err)
	}
	return err
}

// Shards reports one member's part of a shard set. It must be closed.
type Shards struct {
	// Owned counts the shards whose work is running here, and Unowned those that are this
	// member's to run and whose work is not.
	Owned, Unowned atomic.Int64

	attributes   metric.MeasurementOption
	moves        metric.Int64Counter
	registration metric.Registration
}

// Shards starts to report a member.
func (p *Probe) Shards() *Shards {
	m, unit, about := p.t.meter, metric.WithUnit("{shard}"), metric.WithDescription
	owned := handled(m.Int64ObservableUpDownCounter("interlock.shards.owned", unit, about("Shards whose work runs here.")))
	unowned := handled(m.Int64ObservableUpDownCounter("interlock.shards.unowned", unit, about("Shards that are to run here and do not.")))
	s := &Shards{
		attributes: metric.WithAttributes(p.common...),
		moves:      handled(m.Int64Counter("interlock.shard.moves", unit, about("Shards that came here."))),
	}
	s.registration = handled(m.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		o.ObserveInt64(owned, s.Owned.Load(), s.attributes)
		o.ObserveInt64(unowned, s.Unowned.Load(), s.attributes)
		return nil
	}, owned, unowned))
	return s
}

// Moved counts a shard that has come to this member.
func (s *Shards) Moved(ctx context.Context) { s.moves.Add(ctx, 1, s.attributes) }

// Close ends the gauges.
func (s *Shards) Close() { unregister(s.registration) }

func unregister(r metric.Registration) {
	if r == nil {
		return
	}
	if err := r.Unregister(); err != nil {
		otel.Handle(err)
	}
}
