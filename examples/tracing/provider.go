package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const serviceName = attribute.Key("service.name")

// newProvider returns a service's provider. Its spans go to local, and over OTLP
// if an endpoint is set.
func newProvider(ctx context.Context, service string, local sdktrace.SpanExporter) (*sdktrace.TracerProvider, error) {
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithResource(resource.NewSchemaless(serviceName.String(service))),
		sdktrace.WithSyncer(local),
	)
	if otlpSetting("ENDPOINT") == "" {
		return provider, nil
	}
	exporter, err := newExporter(ctx)
	if err != nil {
		return nil, err
	}
	provider.RegisterSpanProcessor(sdktrace.NewBatchSpanProcessor(exporter))
	return provider, nil
}

// newExporter picks the protocol. The exporters read the other variables themselves.
func newExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	switch protocol := otlpSetting("PROTOCOL"); protocol {
	case "", "http/protobuf":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, fmt.Errorf("the OTLP protocol is %q; it must be http/protobuf or grpc", protocol)
	}
}

func otlpSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

func flush(ctx context.Context, providers ...*sdktrace.TracerProvider) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for _, provider := range providers {
		if err := provider.ForceFlush(ctx); err != nil {
			return fmt.Errorf("exporting the traces: %w", err)
		}
	}
	return nil
}
