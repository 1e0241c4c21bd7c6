package main

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

// median returns the median of value over the timed rounds.
func (e *entrant) median(value func(sample) float64) float64 {
	var values []float64
	for _, s := range e.rounds {
		values = append(values, value(s))
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (s sample) rate() float64 { return float64(s.counted) / s.elapsed.Seconds() }

// ratio returns e's throughput over that of the fastest peer, or 0 if there is none.
func (r race) ratio(e *entrant) float64 {
	var best float64
	for _, other := range r.entrants {
		if other.role == peer {
			best = max(best, other.median(sample.rate))
		}
	}
	if best == 0 {
		return 0
	}
	return e.median(sample.rate) / best
}

func (p plan) markdown(races []race) string {
	var out strings.Builder
	fmt.Fprintf(&out, "Medians of %d interleaved rounds of %v, or of %d where a workload runs to its end. %s, %s/%s, %d CPUs.\n"+
		"The delayed link adds 1 ms each way. Ratios are over the fastest peer; waits are in ms, over all rounds.\n"+
		"Requests and bytes are per acquisition, counted on the wire in a round of their own.\n",
		p.rounds, p.length, p.longRounds, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	for _, l := range p.links {
		p.ratioTable(&out, races, l)
	}
	for _, s := range p.stores {
		var peerRows, scalingRows [][]string
		for _, r := range races {
			for _, e := range r.entrants {
				switch {
				case r.store.name != s.name:
				case r.workload.scaling:
					scalingRows = append(scalingRows, r.scalingRow(e))
				default:
					peerRows = append(peerRows, r.peerRow(e))
				}
			}
		}
		table(&out, s.name, peerRows, "Workload", "Link", "Contender", "Per second", "Range", "Ratio", "p50", "p99", "Longest", "Requests", "Bytes")
		table(&out, s.name+": interlock at scale", scalingRows, "Workload", "Size", "µs each", "KiB each", "Requests")
	}
	return out.String()
}

// ratioTable gives interlock's ratios on one link, with a row for each workload and a column for each store.
func (p plan) ratioTable(out *strings.Builder, races []race, l link) {
	heads := append([]string{"Workload"}, namesOf(p.stores)...)
	var rows [][]string
	for _, r := range races {
		for _, e := range r.entrants {
			if r.link != l || e.role != ours || r.ratio(e) == 0 {
				continue
			}
			i := slices.IndexFunc(rows, func(row []string) bool { return row[0] == r.title(e) })
			if i < 0 {
				i, rows = len(rows), append(rows, make([]string, len(heads)))
			}
			rows[i][0], rows[i][slices.Index(heads, r.store.name)] = r.title(e), figure(r.ratio(e))
		}
	}
	table(out, "Ratios, "+l.name, rows, heads...)
}

// title names the workload, and the options with which e, an interlock, ran it.
func (r race) title(e *entrant) string {
	return r.workload.title() + strings.TrimPrefix(e.label(), interlock.name)
}

func (r race) peerRow(e *entrant) []string {
	var waits []time.Duration
	slowest, fastest := math.Inf(1), 0.0
	for _, s := range e.rounds {
		waits = append(waits, s.waits...)
		slowest, fastest = min(slowest, s.rate()), max(fastest, s.rate())
	}
	slices.Sort(waits)
	wait := func(quantile float64) string {
		if len(waits) == 0 {
			return ""
		}
		return figure(waits[int(math.Ceil(quantile*float64(len(waits))))-1].Seconds() * 1000)
	}
	var spread, ratio string
	if len(e.rounds) > 1 {
		spread = figure(slowest) + "–" + figure(fastest)
	}
	if got := r.ratio(e); got > 0 {
		ratio = figure(got)
	}
	requests, bytes := e.traffic()
	return []string{
		r.workload.title(), r.link.name, e.label(), figure(e.median(sample.rate)), spread, ratio,
		wait(0.5), wait(0.99), wait(1), requests, bytes,
	}
}

func (r race) scalingRow(e *entrant) []string {
	var memory string
	if r.workload.shape != reentering {
		memory = figure(e.median(func(s sample) float64 { return float64(s.memory) / 1024 / float64(s.total) }))
	}
	requests, _ := e.traffic()
	return []string{r.workload.name, strconv.Itoa(r.workload.size), figure(1e6 / e.median(sample.rate)), memory, requests}
}

func (e *entrant) traffic() (requests, bytes string) {
	if e.tapped == nil || e.tapped.total == 0 {
		return "", ""
	}
	total := float64(e.tapped.total)
	return figure(float64(e.tapped.traffic.requests) / total), figure(float64(e.tapped.traffic.bytes) / total)
}

func (c contender) label() string {
	if c.name == cohort.name {
		return fmt.Sprintf("interlock, Cohort(%d)", cohortSize)
	}
	return c.name
}

// figure prints about three significant digits.
func figure(x float64) string {
	switch {
	case x >= 100:
		return fmt.Sprintf("%.0f", x)
	case x >= 10:
		return fmt.Sprintf("%.1f", x)
	}
	return fmt.Sprintf("%.2f", x)
}

func table(out *strings.Builder, title string, rows [][]string, heads ...string) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(out, "\n### %s\n\n| %s |\n|%s\n", title, strings.Join(heads, " | "), strings.Repeat("---|", len(heads)))
	for _, row := range rows {
		fmt.Fprintf(out, "| %s |\n", strings.Join(row, " | "))
	}
}
