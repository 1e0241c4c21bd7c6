package main

import (
	"context"
	"encoding/json"
	"os"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// An event is a line of JSON from a seller to its parent.
type event struct {
	Seller     string `json:"-"`
	Kind       string
	Start, End time.Time // of a span; End is zero while it is open
	Token      int64
	Err        error `json:"-"` // of an exit
}

// The kinds of event. The last two are the names of interlock's spans.
const (
	ready    = "ready"
	sale     = "sale"
	hanging  = "hanging"
	exit     = "exit"
	waitSpan = "interlock.acquire"
	holdSpan = "interlock.hold"
)

func tell(e event) { _ = json.NewEncoder(os.Stdout).Encode(e) }

// A spanTeller sends spans to the parent as they start and end, so that it has
// those of a seller that is killed.
type spanTeller struct{}

func (t spanTeller) OnStart(_ context.Context, span sdktrace.ReadWriteSpan) { t.OnEnd(span) }

func (spanTeller) OnEnd(span sdktrace.ReadOnlySpan) {
	e := event{Kind: span.Name(), Start: span.StartTime(), End: span.EndTime()}
	for _, a := range span.Attributes() {
		if a.Key == "interlock.token" {
			e.Token = a.Value.AsInt64()
		}
	}
	tell(e)
}

func (spanTeller) ForceFlush(context.Context) error { return nil }
func (spanTeller) Shutdown(context.Context) error   { return nil }
