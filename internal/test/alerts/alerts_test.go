// Package alerts_test runs clients on fake time, scrapes the real Prometheus exporter once
// a minute, and has promtool evaluate the shipped rules on those samples.
package alerts_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/coord/memory"
	"github.com/interlock/interlock/internal/test/expect"
	"github.com/interlock/interlock/internal/test/faketime"
	"github.com/interlock/interlock/internal/test/testserver"
	"github.com/interlock/interlock/leader"
	"github.com/interlock/interlock/shard"
)

func TestAStuckHold(t *testing.T) {
	play(t, func(s *service) {
		_, err := leader.New[string](s.client, "election").Campaign(s.Context(), "self")
		expect.OK(s.T, err)
		h := expect.Lock(s.T, s.client, "lock")
		s.after(14)
		s.after(2, "InterlockHoldStuck")
		expect.OK(s.T, h.Release())
		s.after(1)
	})
}

func TestTheFirstLossAndLaterOnes(t *testing.T) {
	play(t, func(s *service) {
		s.after(2)
		for range 2 {
			expect.Lock(s.T, s.client, "lock")
			memory.Expire(s.client)
			s.after(1, "InterlockHoldsLost")
			s.after(12)
		}
	})
}

func TestASessionThatIsDown(t *testing.T) {
	play(t, func(s *service) {
		s.open() // a second client, which stays connected
		heal := memory.Cut(s.client)
		s.after(1)
		s.after(3, "InterlockSessionDown")
		heal()
		s.after(1)
	})
}

func TestAShardWhoseWorkKeepsFailing(t *testing.T) {
	play(t, func(s *service) {
		var failing atomic.Bool
		failing.Store(true)
		var member sync.WaitGroup
		s.Cleanup(member.Wait)
		member.Go(func() {
			_ = shard.New(s.client, "orders", 4).Run(s.Context(), func(ctx context.Context, n int) error {
				if n > 0 || !failing.Load() {
					<-ctx.Done()
				}
				return errors.New("the work has stopped")
			})
		})
		s.after(4)
		s.after(3, "InterlockShardsUnowned")
		failing.Store(false)
		s.after(16) // and the long holds of the others are not stuck
	})
}

// These are the parts of promtool's test file, which may be JSON.
type (
	suite struct {
		RuleFiles []string   `json:"rule_files"`
		Tests     []scenario `json:"tests"`
	}
	scenario struct {
		Interval string   `json:"interval"`
		Input    []series `json:"input_series"`
		Queries  []query  `json:"promql_expr_test"`
	}
	series struct {
		Series string `json:"series"`
		Values string `json:"values"`
	}
	query struct {
		Expr    string   `json:"expr"`
		Time    string   `json:"eval_time"`
		Samples []sample `json:"exp_samples"`
	}
	sample struct {
		Labels string  `json:"labels"`
		Value  float64 `json:"value"`
	}
)

// A service is a process that Prometheus scrapes.
type service struct {
	*testing.T
	store   *memory.Store
	meters  *sdkmetric.MeterProvider
	client  *coord.Client
	metrics http.Handler
	scrapes []map[string]string // values by series
	queries []query
}

func (s *service) open() *coord.Client {
	c, err := s.store.Open(s.Context(), coord.WithMeterProvider(s.meters))
	expect.OK(s.T, err)
	s.Cleanup(func() { _ = c.Close() })
	return c
}

// after lets minutes pass, and then expects just these alerts to be firing.
func (s *service) after(minutes int, firing ...string) {
	for range minutes {
		time.Sleep(time.Minute)
		s.scrape()
	}
	q := query{Expr: `count by (alertname) (ALERTS{alertstate="firing"})`, Time: fmt.Sprint(len(s.scrapes)-1, "m")}
	for _, alert := range firing {
		q.Samples = append(q.Samples, sample{fmt.Sprintf("{alertname=%q}", alert), 1})
	}
	s.queries = append(s.queries, q)
}

func (s *service) scrape() {
	page := httptest.NewRecorder()
	s.metrics.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	expect.Equal(s.T, page.Body.String(), page.Code, http.StatusOK)
	values := map[string]string{}
	for line := range strings.Lines(page.Body.String()) {
		if end := strings.LastIndexByte(line, ' '); strings.HasPrefix(line, "interlock_") {
			values[line[:end]] = strings.TrimSpace(line[end:])
		}
	}
	s.scrapes = append(s.scrapes, values)
}

// input has the scrapes as Prometheus stores them: a series that vanishes is marked as stale.
func (s *service) input() (all []series) {
	seen := map[string]bool{}
	for first, scrape := range s.scrapes {
		for name := range scrape {
			if seen[name] {
				continue
			}
			seen[name] = true
			values := strings.Repeat("_ ", first)
			for _, later := range s.scrapes[first:] {
				values += cmp.Or(later[name], "stale") + " "
			}
			all = append(all, series{name, strings.TrimSpace(values)})
		}
	}
	return all
}

func play(t *testing.T, script func(*service)) {
	promtool, err := testserver.FindProgram("promtool", "apt-get install prometheus")
	testserver.Check(t, err)
	var played scenario
	faketime.Test(t, func(t *testing.T) {
		registry := prometheus.NewRegistry()
		reader, err := exporter.New(exporter.WithRegisterer(registry))
		expect.OK(t, err)
		s := &service{
			T: t, store: memory.NewStore(), meters: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)),
			metrics: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		}
		s.client = s.open()
		script(s)
		played = scenario{"1m", s.input(), s.queries}
	})

	rules, err := filepath.Abs("../../../docs/alerts.yml")
	expect.OK(t, err)
	_, err = os.Stat(rules) // so that go test does not cache a result past a change of the rules
	expect.OK(t, err)
	encoded, err := json.Marshal(suite{[]string{rules}, []scenario{played}})
	expect.OK(t, err)
	file := filepath.Join(t.TempDir(), "test.json")
	expect.OK(t, os.WriteFile(file, encoded, 0o600))
	if out, err := exec.Command(promtool, "test", "rules", file).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
