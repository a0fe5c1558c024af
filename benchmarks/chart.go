package main

import (
	"fmt"
	"math"
	"strings"
)

// chart draws the first apply and the idle pass for each delay. The times span
// orders of magnitude, so they are dots on a log axis: a bar's length would mislead.
func (b *bench) chart() string {
	const (
		labelWidth, panelWidth, gap = 130.0, 290.0, 70.0
		top, rowHeight              = 40.0, 24.0
	)
	shown := []string{first, idle}
	// Each axis runs from 10^low to 10^high seconds.
	low, high := math.Inf(1), math.Inf(-1)
	for k := range b.samples {
		if k.part == "peers" && (k.step == first || k.step == idle) {
			power := math.Log10(b.median(k, seconds))
			low, high = min(low, math.Floor(power)), max(high, math.Floor(power)+1)
		}
	}
	plotHeight := rowHeight * float64(len(contenders))
	panelHeight := plotHeight + 70
	width, height := labelWidth+2*(panelWidth+gap), top+panelHeight*float64(len(b.delays))

	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	text := func(x, y float64, anchor, weight, content string) {
		draw(`<text x="%.1f" y="%.1f" text-anchor="%s" font-weight="%s" fill="#24292f">%s</text>`, x, y, anchor, weight, content)
	}
	title := fmt.Sprintf("Median time for %s members (log scale; further left is faster)", count(float64(b.members)))
	draw(`<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" viewBox="0 0 %.0f %.0f" `+
		`font-family="sans-serif" font-size="13" role="img">`, width, height, width, height)
	draw(`<title>%s</title>`, title)
	draw(`<rect width="%.0f" height="%.0f" fill="#ffffff"/>`, width, height)
	text(16, 24, "start", "bold", title)

	for row, delay := range b.delays {
		y0 := top + float64(row)*panelHeight + 30
		for column, step := range shown {
			x0 := labelWidth + float64(column)*(panelWidth+gap)
			x := func(power float64) float64 { return x0 + panelWidth*(power-low)/(high-low) }
			text(x0, y0-10, "start", "bold", stepTitles[step]+" "+linkName(delay))
			for power := low; power <= high; power++ {
				draw(`<path d="M%.1f %.1fv%.1f" stroke="#e4e7eb"/>`, x(power), y0, plotHeight)
				text(x(power), y0+plotHeight+16, "middle", "normal", duration(math.Pow10(int(power))))
			}
			for i, c := range contenders {
				y, took := y0+(float64(i)+0.5)*rowHeight, b.median(peerKey(c.name, step, delay, b.members), seconds)
				colour, weight := "#6e7781", "normal"
				if c.name == library {
					colour, weight = "#0969da", "bold"
				}
				if column == 0 {
					text(x0-12, y+4, "end", weight, c.title)
				}
				at := x(math.Log10(took))
				draw(`<circle cx="%.1f" cy="%.1f" r="5" fill="%s"/>`, at, y, colour)
				text(at+10, y+4, "start", weight, duration(took))
			}
		}
	}
	draw(`</svg>`)
	return svg.String()
}
