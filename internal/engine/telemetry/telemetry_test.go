package telemetry_test

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"math"
	"os"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/faketime"
)

func open(t *testing.T, store *memory.Store, opts ...coord.Option) *coord.Client {
	c, err := store.Open(t.Context(), opts...)
	expect.OK(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// readings are the counts and ages, by the metric's name and any lock's name or session's state.
type readings map[string]float64

func newMeters() (_ *sdkmetric.MeterProvider, shows func(*testing.T, readings)) {
	reader := sdkmetric.NewManualReader()
	return sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), func(t *testing.T, want readings) {
		t.Helper()
		synctest.Wait()
		var collected metricdata.ResourceMetrics
		expect.OK(t, reader.Collect(t.Context(), &collected))
		got := readings{}
		for _, scope := range collected.ScopeMetrics {
			for _, m := range scope.Metrics {
				got.add(m)
			}
		}
		expect.Equal(t, "the readings that are not zero", got, want)
	}
}

func (r readings) add(m metricdata.Metrics) {
	note := func(set attribute.Set, value float64) {
		name, _ := set.Value("interlock.name")
		state, _ := set.Value("interlock.session.state")
		if value != 0 {
			r[strings.TrimSpace(strings.TrimPrefix(m.Name, "interlock.")+" "+name.AsString()+state.AsString())] = value
		}
	}
	if sum, ok := m.Data.(metricdata.Sum[int64]); ok && !sum.IsMonotonic {
		for _, p := range sum.DataPoints {
			note(p.Attributes, float64(p.Value))
		}
	}
	if gauge, ok := m.Data.(metricdata.Gauge[float64]); ok {
		for _, p := range gauge.DataPoints {
			note(p.Attributes, math.Floor(p.Value))
		}
	}
}

func TestAgesAreTheOldestAmongAProvidersClients(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		store := memory.NewStore()
		meters, shows := newMeters()
		elsewhere, _ := newMeters()
		expect.Lock(t, open(t, store, coord.WithMeterProvider(elsewhere)), "older")
		time.Sleep(time.Minute)
		a, b := open(t, store, coord.WithMeterProvider(meters)), open(t, store, coord.WithMeterProvider(meters))
		first := expect.Lock(t, a, "x")
		time.Sleep(10 * time.Second)
		second, granted := expect.Lock(t, b, "y"), expect.Queue(t, b, "x")
		time.Sleep(5 * time.Second)
		shows(t, readings{"holders": 2, "hold.age": 15, "waiters": 1, "wait.age": 5, "sessions connected": 2})

		expect.OK(t, first.Release())
		third := granted()
		shows(t, readings{"holders": 2, "hold.age": 5, "sessions connected": 2})
		expect.OK(t, second.Release())
		expect.OK(t, third.Release())
		expect.OK(t, a.Close())
		shows(t, readings{"sessions connected": 1})
	})
}

func TestAgesCarryNamesIfAsked(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		meters, shows := newMeters()
		c := open(t, memory.NewStore(), coord.WithMeterProvider(meters), coord.WithNamesInMetrics())
		expect.Lock(t, c, "x")
		time.Sleep(time.Second)
		expect.Lock(t, c, "y")
		time.Sleep(time.Second)
		shows(t, readings{"holders /x": 1, "hold.age /x": 2, "holders /y": 1, "hold.age /y": 1, "sessions connected": 1})
	})
}

func TestAClientIsCountedThroughAnOutage(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		meters, shows := newMeters()
		heal := memory.Cut(open(t, memory.NewStore(), coord.WithMeterProvider(meters)))
		time.Sleep(5 * time.Second)
		shows(t, readings{"sessions suspended": 1})
		time.Sleep(time.Minute)
		shows(t, readings{"sessions disconnected": 1})
		heal()
		time.Sleep(time.Second)
		shows(t, readings{"sessions connected": 1})
	})
}

// The first global provider takes over earlier instruments, which happens once in a process.
func TestTheGlobalProviderMayBeSetDuringAHold(t *testing.T) {
	const child = "INTERLOCK_TEST_SETS_PROVIDER"
	if os.Getenv(child) == "" {
		t.Setenv(child, "1")
		if out, err := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$").CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	faketime.Test(t, func(t *testing.T) {
		store := memory.NewStore()
		early := open(t, store)
		h, granted := expect.Lock(t, early, "x"), expect.Queue(t, early, "x")
		time.Sleep(time.Second)
		meters, shows := newMeters()
		otel.SetMeterProvider(meters)
		late := expect.Lock(t, open(t, store), "y")
		shows(t, readings{"holders": 2, "hold.age": 1, "waiters": 1, "wait.age": 1, "sessions connected": 2})
		expect.OK(t, h.Release())
		expect.OK(t, granted().Release())
		expect.OK(t, late.Release())
		shows(t, readings{"sessions connected": 2})
	})
}

func TestALossIsLoggedWithItsNameAndReason(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		store := memory.NewStore()
		c := open(t, store, coord.WithLogger(slog.New(slog.NewJSONHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))))
		expect.OK(t, expect.Lock(t, c, "released").Release())
		h := expect.Lock(t, c, "broken")
		expect.OK(t, open(t, store).Break(t.Context(), "broken"))
		expect.OK(t, c.Close())
		var line struct {
			Msg, Name, Reason string
			Token             int64
		}
		expect.OK(t, json.Unmarshal(log.Bytes(), &line)) // fails on a second line
		expect.Equal(t, "the line", []any{line.Msg, line.Name, line.Token}, []any{"interlock: hold lost", "/broken", h.Token()})
		expect.Equal(t, line.Reason, strings.Contains(line.Reason, "someone broke the lock"), true)
	})
}

func names(spans []sdktrace.ReadOnlySpan) (names []string) {
	for _, s := range spans {
		names = append(names, s.Name())
	}
	return names
}

func TestTheWorkOfALongHoldHasAnExportedParent(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		spans := tracetest.NewSpanRecorder()
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
		c := open(t, memory.NewStore(), coord.WithTracerProvider(provider))
		short := expect.Lock(t, c, "short")
		time.Sleep(1900 * time.Millisecond)
		expect.OK(t, short.Release())
		time.Sleep(50 * time.Millisecond)
		expect.Equal(t, "a short hold's spans", names(spans.Ended()), []string{"interlock.acquire", "interlock.hold"})

		spans.Reset()
		h, granted := expect.Lock(t, c, "long"), time.Now()
		for range 2 {
			_, work := provider.Tracer("test").Start(h.Context(), "work")
			work.End()
			time.Sleep(3 * time.Second)
		}
		ended := spans.Ended()
		expect.Equal(t, "the spans during the hold", names(ended), []string{"interlock.acquire", "work", "interlock.hold.start", "work"})
		trace.SpanFromContext(h.Context()).AddEvent("late")
		expect.OK(t, h.Release())
		whole := spans.Ended()[len(ended)]
		for _, child := range []sdktrace.ReadOnlySpan{ended[1], ended[3], whole} {
			expect.Equal(t, "the parent of "+child.Name(), child.Parent().SpanID(), ended[2].SpanContext().SpanID())
		}
		attributes := attribute.NewSet(whole.Attributes()...)
		outcome, _ := attributes.Value("interlock.outcome")
		expect.Equal(t, "the last span",
			[]any{whole.Name(), whole.StartTime().Sub(granted), whole.EndTime().Sub(granted), outcome.AsString(), whole.Events()[0].Name},
			[]any{"interlock.hold", time.Duration(0), 6 * time.Second, "released", "late"})
	})
}

// onStart is a span processor.
type onStart struct {
	*tracetest.SpanRecorder
	call func()
}

func (o *onStart) OnStart(context.Context, sdktrace.ReadWriteSpan) { o.call() }

func TestAHoldMayEndWhileItsSpanIsSplit(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		holds := make(chan *coord.Hold, 1)
		spans := &onStart{tracetest.NewSpanRecorder(), func() {
			if len(holds) > 0 {
				_ = (<-holds).Release()
			}
		}}
		c := open(t, memory.NewStore(), coord.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))))
		h := expect.Lock(t, c, "x")
		holds <- h
		<-h.Context().Done()
		expect.OK(t, c.Close())
		expect.Equal(t, "the spans", names(spans.Ended()), []string{"interlock.acquire", "interlock.hold.start", "interlock.hold"})
	})
}
