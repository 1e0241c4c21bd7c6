package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	waitMark, holdMark, killMark = '.', '#', 'X'
	width                        = 68
)

// timeline draws a line of spans for each seller.
func timeline(spans []event) string {
	if len(spans) == 0 {
		return "  none were recorded\n"
	}
	start := slices.MinFunc(spans, func(a, b event) int { return a.Start.Compare(b.Start) }).Start
	total := slices.MaxFunc(spans, func(a, b event) int { return a.End.Compare(b.End) }).End.Sub(start)
	column := func(t time.Time) int { return int(t.Sub(start) * (width - 1) / total) }

	var text strings.Builder
	for _, name := range sellers {
		line := slices.Repeat([]rune{' '}, width)
		for _, span := range spans {
			if span.Seller != name {
				continue
			}
			mark := waitMark
			if span.Kind == holdSpan {
				mark = holdMark
			}
			for i := column(span.Start); i < column(span.End); i++ {
				line[i] = mark
			}
			if name == victim && span.Kind == holdSpan {
				line[column(span.End)] = killMark
			}
		}
		fmt.Fprintf(&text, "  %s  %s\n", name, strings.TrimRight(string(line), " "))
	}
	fmt.Fprintf(&text, "  %*s  0 s%*.1f s\n", len(victim), "", width-5, total.Seconds())
	return text.String()
}
