package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const missing = "-"

var stepTitles = map[string]string{
	first:    "First apply",
	idle:     "Idle pass",
	change:   "One changed",
	restart:  "Restart",
	teardown: "Teardown",
	drift:    "Restart with drift",
}

func linkName(delay time.Duration) string {
	if delay == 0 {
		return "on loopback"
	}
	return fmt.Sprintf("with %g ms added", float64(delay)/float64(time.Millisecond))
}

func count(v float64) string {
	if math.IsNaN(v) {
		return missing
	}
	text := strconv.FormatFloat(v, 'f', 0, 64)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// figure gives about three digits.
func figure(v float64, unit string) string {
	switch {
	case math.IsNaN(v):
		return missing
	case v >= 99.95:
		return count(v) + unit
	}
	return fmt.Sprintf("%.3g%s", v, unit)
}

func times(v float64) string { return figure(v, "×") }

func duration(seconds float64) string {
	switch {
	case seconds >= 1:
		return figure(seconds, " s")
	case seconds >= 1e-3:
		return figure(seconds*1e3, " ms")
	case seconds >= 1e-6:
		return figure(seconds*1e6, " µs")
	}
	return figure(seconds*1e9, " ns")
}

func bytesize(bytes float64) string {
	switch {
	case bytes >= 1e9:
		return figure(bytes/1e9, " GB")
	case bytes >= 1e6:
		return figure(bytes/1e6, " MB")
	case bytes >= 1e3:
		return figure(bytes/1e3, " kB")
	}
	// A contender that keeps nothing may measure a little below zero.
	return figure(math.Round(max(bytes, 0)), " B")
}

// markdown returns a table that also reads well in a terminal, or "" if it has no rows.
func markdown(header []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	widths := make([]int, len(header))
	for _, row := range append([][]string{header}, rows...) {
		for i, cell := range row {
			widths[i] = max(widths[i], 3, utf8.RuneCountInString(cell))
		}
	}
	rule := make([]string, len(header))
	for i, width := range widths {
		rule[i] = strings.Repeat("-", width)
	}
	var out strings.Builder
	for _, row := range append([][]string{header, rule}, rows...) {
		for i, cell := range row {
			fmt.Fprintf(&out, "| %-*s ", widths[i], cell)
		}
		out.WriteString("|\n")
	}
	return out.String()
}
