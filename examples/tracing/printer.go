package main

import (
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"
)

// A printer collects spans, to print them trace by trace.
type printer struct{ tracetest.InMemoryExporter }

func (p *printer) print() {
	spans := p.GetSpans()
	slices.SortFunc(spans, func(a, b tracetest.SpanStub) int { return a.StartTime.Compare(b.StartTime) })
	for _, root := range spans {
		if root.Parent.IsValid() {
			continue
		}
		service, _ := root.Resource.Set().Value(serviceName)
		fmt.Printf("%s: %s, trace %s\n", service.AsString(), root.Name, root.SpanContext.TraceID())
		for _, span := range spans {
			if span.Parent.Equal(root.SpanContext) {
				printSpan(span)
			}
		}
	}
}

func printSpan(span tracetest.SpanStub) {
	fmt.Printf("  %-17s %6v", span.Name, span.EndTime.Sub(span.StartTime).Round(time.Millisecond))
	for _, a := range span.Attributes {
		switch a.Key {
		case "interlock.name", "interlock.token", "interlock.holder":
			fmt.Printf("  %s=%v", a.Key, a.Value.AsInterface())
		}
	}
	fmt.Println()
	for _, link := range span.Links {
		if blocker := link.SpanContext.TraceID(); blocker != span.SpanContext.TraceID() {
			fmt.Println("    blocked by trace", blocker)
		}
	}
}
