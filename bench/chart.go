package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

const (
	chartWidth, chartTop, plotLeft, plotRight = 760, 70, 260, 700
	barHeight, groupGap                       = 12, 8
	leastRatio, mostRatio                     = 0.25, 64
)

var linkColours = []string{"#0072b2", "#e69f00"}

type bar struct {
	link  int
	ratio float64
}

type barGroup struct {
	label string
	bars  []bar
}

func barGroups(races []race) (groups []barGroup) {
	for _, r := range races {
		for _, e := range r.entrants {
			if e.role != ours || r.ratio(e) == 0 {
				continue
			}
			label := r.store.name + ": " + r.title(e)
			i := slices.IndexFunc(groups, func(g barGroup) bool { return g.label == label })
			if i < 0 {
				i, groups = len(groups), append(groups, barGroup{label: label})
			}
			groups[i].bars = append(groups[i].bars, bar{slices.Index(links, r.link), r.ratio(e)})
		}
	}
	return groups
}

// position places a ratio on the logarithmic axis.
func position(ratio float64) float64 {
	along := math.Log(min(max(ratio, leastRatio), mostRatio)/leastRatio) / math.Log(mostRatio/leastRatio)
	return plotLeft + along*(plotRight-plotLeft)
}

// chart draws interlock's ratios as an SVG of bars that start at parity.
func chart(races []race) string {
	var marks, axis strings.Builder
	text := func(to *strings.Builder, x, y float64, anchor, content string) {
		fmt.Fprintf(to, "<text x=\"%.0f\" y=\"%.0f\" text-anchor=\"%s\">%s</text>\n", x, y, anchor, content)
	}
	box := func(to *strings.Builder, x, y, width, height float64, colour string) {
		fmt.Fprintf(to, "<rect x=\"%.1f\" y=\"%.0f\" width=\"%.1f\" height=\"%.0f\" fill=\"%s\"/>\n", x, y, width, height, colour)
	}
	y, parity := float64(chartTop), position(1)
	for _, g := range barGroups(races) {
		text(&marks, plotLeft-10, y+float64(len(g.bars)*barHeight)/2+3, "end", g.label)
		for _, b := range g.bars {
			end := position(b.ratio)
			box(&marks, min(end, parity), y, math.Abs(end-parity), barHeight-1, linkColours[b.link])
			text(&marks, max(end, parity)+5, y+barHeight-2, "start", figure(b.ratio)+"×")
			y += barHeight
		}
		y += groupGap
	}
	text(&axis, chartWidth/2, 18, "middle", "Throughput of interlock over the fastest peer on the same store")
	for i, key := range []string{"direct", "1 ms each way"} {
		box(&axis, float64(plotLeft+70*i), 29, 10, 10, linkColours[i])
		text(&axis, float64(plotLeft+70*i+14), 38, "start", key)
	}
	for ratio := leastRatio; ratio <= mostRatio; ratio *= 2 {
		box(&axis, position(ratio)-0.5, chartTop-6, 1, y-chartTop+6, "#ddd")
		text(&axis, position(ratio), chartTop-10, "middle", fmt.Sprint(ratio, "×"))
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%.0f" font-family="sans-serif" font-size="11">
<rect width="100%%" height="100%%" fill="#fff"/>
%s%s</svg>
`, chartWidth, y+10, &axis, &marks)
}
