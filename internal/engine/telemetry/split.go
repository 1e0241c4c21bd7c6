package telemetry

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
)

// A hold's span is split at the first sweep that finds it longHold old.
const (
	longHold   = 2 * time.Second
	sweepEvery = time.Second
)

// A splitSpan is the recorded span of a hold. A span is exported only when it ends,
// so a killed holder's work would have no parent. Once the hold is long, its span
// therefore ends under another name, and a child that covers the whole hold takes over.
// New spans keep the first as their parent, and all else goes to the current one.
type splitSpan struct {
	trace.Span // the first
	tracer     trace.Tracer
	opts       []trace.SpanStartOption
	since      time.Time

	mu        sync.Mutex
	current   trace.Span
	splitting bool
	end       func(trace.Span) // set once the hold has ended
}

func (s *splitSpan) now() trace.Span {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

func (s *splitSpan) IsRecording() bool                           { return s.now().IsRecording() }
func (s *splitSpan) AddEvent(n string, o ...trace.EventOption)   { s.now().AddEvent(n, o...) }
func (s *splitSpan) AddLink(l trace.Link)                        { s.now().AddLink(l) }
func (s *splitSpan) RecordError(e error, o ...trace.EventOption) { s.now().RecordError(e, o...) }
func (s *splitSpan) SetStatus(c codes.Code, text string)         { s.now().SetStatus(c, text) }
func (s *splitSpan) SetName(name string)                         { s.now().SetName(name) }
func (s *splitSpan) SetAttributes(kv ...attribute.KeyValue)      { s.now().SetAttributes(kv...) }
func (s *splitSpan) End(o ...trace.SpanEndOption)                { s.now().End(o...) }

// split is called once at most. A hold that ends meanwhile leaves its span for it to end.
func (s *splitSpan) split() {
	s.mu.Lock()
	live := s.end == nil
	s.splitting = live
	s.mu.Unlock()
	if !live {
		return
	}
	parent := trace.ContextWithSpan(context.Background(), s.Span)
	_, whole := s.tracer.Start(parent, spanHold, append(slices.Clip(s.opts), trace.WithTimestamp(s.since))...)
	s.mu.Lock()
	end := s.end
	s.current, s.splitting = whole, false
	s.mu.Unlock()

	s.Span.SetName(spanHoldStart)
	s.Span.End()
	if end != nil {
		end(whole)
	}
}

// finish has end called with the span that covers the whole hold.
func (s *splitSpan) finish(end func(trace.Span)) {
	s.mu.Lock()
	current, splitting := s.current, s.splitting
	s.end = end
	s.mu.Unlock()
	if !splitting {
		end(current)
	}
}

// A splitter splits the spans of a client's long holds. They share one timer,
// which runs only while some span is whole.
type splitter struct {
	mu     sync.Mutex
	whole  map[*splitSpan]struct{}
	timer  *time.Timer // nil unless a sweep is to come
	closed bool
	sweeps sync.WaitGroup // those to come, too
}

func (sp *splitter) add(s *splitSpan) *splitSpan {
	sp.mu.Lock()
	defer sp.mu.Unlock()
	if sp.whole == nil {
		sp.whole = map[*splitSpan]struct{}{}
	}
	sp.whole[s] = struct{}{}
	sp.arm()
	return s
}

func (sp *splitter) remove(s *splitSpan) {
	sp.mu.Lock()
	defer sp.mu.Unlock()
	delete(sp.whole, s)
}

// arm needs the mutex.
func (sp *splitter) arm() {
	if sp.timer == nil && !sp.closed && len(sp.whole) > 0 {
		sp.sweeps.Add(1)
		sp.timer = time.AfterFunc(sweepEvery, sp.sweep)
	}
}

func (sp *splitter) sweep() {
	defer sp.sweeps.Done()
	var long []*splitSpan
	sp.mu.Lock()
	for s := range sp.whole {
		if time.Since(s.since) >= longHold {
			long = append(long, s)
			delete(sp.whole, s)
		}
	}
	sp.timer = nil
	sp.arm()
	sp.mu.Unlock()
	for _, s := range long {
		s.split()
	}
}

func (sp *splitter) close() {
	sp.mu.Lock()
	if sp.closed = true; sp.timer != nil && sp.timer.Stop() {
		sp.sweeps.Done()
	}
	sp.mu.Unlock()
	sp.sweeps.Wait()
}
