package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// section is a named piece of the report. Its text is "" if nothing in it was measured.
type section struct{ name, text string }

func (b *bench) sections() []section {
	return []section{
		{"machine", b.machine()},
		{"fleet", b.fleetTables()},
		{"cpu", b.cpuTable()},
		{"times", b.timeTables()},
		{"requests", b.requestTable()},
		{"memory", b.memoryTable()},
		{"scaling", b.scalingTable()},
		{"growth", b.growthTable()},
		{"algorithms", b.algorithmTable()},
		{"targets", b.targetTable()},
	}
}

// peerTable has a row for each contender that ran with this delay, and a cell for each step.
func (b *bench) peerTable(corner string, delay time.Duration, cell func(key) string) string {
	header := []string{corner}
	for _, step := range steps {
		header = append(header, stepTitles[step])
	}
	var rows [][]string
	for _, c := range contenders {
		row := []string{c.title}
		for _, step := range steps {
			text := missing
			if k := peerKey(c.name, step, delay, b.members); len(b.samples[k]) > 0 {
				text = cell(k)
			}
			row = append(row, text)
		}
		if row[1] != missing {
			rows = append(rows, row)
		}
	}
	return markdown(header, rows)
}

func (b *bench) timeCell(k key) string {
	all := b.values(k, seconds)
	mid := median(all)
	if len(all) == 1 {
		return duration(mid) + " (1 run)"
	}
	return fmt.Sprintf("%s ±%.0f%%", duration(mid), 100*max(slices.Max(all)-mid, mid-slices.Min(all))/mid)
}

func (b *bench) fleetTables() string {
	var tables []string
	for _, f := range b.fleets() {
		if len(b.samples[f.key(library, restart)]) == 0 {
			continue
		}
		var rows [][]string
		add := func(title, step string, cell func(key) string) {
			row := []string{title}
			for _, who := range fleetContenders {
				text := missing
				if k := f.key(who, step); len(b.samples[k]) > 0 {
					text = cell(k)
				}
				row = append(row, text)
			}
			rows = append(rows, row)
		}
		for _, step := range fleetSteps {
			add(stepTitles[step], step, func(k key) string { return b.timeCell(k) + ", " + count(b.median(k, requests)) + " requests" })
		}
		add("Heap per member", restart, func(k key) string { return bytesize(b.median(k, retained)) })
		add("Peak heap in a restart", restart, func(k key) string { return bytesize(b.median(k, resident)) })
		header := []string{f.title()}
		for _, who := range fleetContenders {
			header = append(header, fleetTitles[who])
		}
		tables = append(tables, markdown(header, rows))
	}
	return strings.Join(tables, "\n")
}

// cpuTable says where the time of a fleet's start goes.
func (b *bench) cpuTable() string {
	f := b.fleets()[0]
	var rows [][]string
	for _, who := range fleetContenders {
		if len(b.samples[f.key(who, restart)]) == 0 {
			continue
		}
		row := []string{fleetTitles[who]}
		for _, step := range []string{first, restart} {
			row = append(row, duration(b.median(f.key(who, step), ownCPU)), duration(b.median(f.key(who, step), serverCPU)))
		}
		rows = append(rows, row)
	}
	return markdown([]string{"Processor time", "First apply: operator", "API server", "Restart: operator", "API server"}, rows)
}

func (b *bench) growthTable() string {
	var rows [][]string
	for _, f := range []fleet{b.fleets()[0], b.bigFleet()} {
		at := func(step string, of field) float64 { return b.median(f.key(library, step), of) }
		if math.IsNaN(at(restart, seconds)) {
			continue
		}
		n := float64(f.parents)
		rows = append(rows, []string{
			count(n),
			duration(at(first, seconds) / n),
			duration(at(idle, seconds) / n),
			duration(at(restart, seconds) / n),
			count(at(restart, requests)),
			bytesize(at(restart, retained)),
			count(at(restart, watchCount)),
			count(at(restart, goroutineCount)),
		})
	}
	headings := []string{
		"Parents", "First apply per parent", "Idle pass per parent", "Restart per parent", "Its requests",
		"Heap per member", "Watches", "Goroutines",
	}
	return markdown(headings, rows)
}

func (b *bench) timeTables() string {
	var tables []string
	for _, delay := range b.delays {
		table := b.peerTable(fmt.Sprintf("%s members %s", count(float64(b.members)), linkName(delay)), delay, b.timeCell)
		if table != "" {
			tables = append(tables, table)
		}
	}
	return strings.Join(tables, "\n")
}

// requestTable gives a range wherever the runs differ, whatever their delay.
func (b *bench) requestTable() string {
	span := func(k key, f field) string {
		var all []float64
		for _, k.delay = range b.delays {
			all = append(all, b.values(k, f)...)
		}
		if least, most := slices.Min(all), slices.Max(all); least != most {
			return count(least) + " to " + count(most)
		}
		return count(all[0])
	}
	return b.peerTable("Requests (writes)", b.delays[0], func(k key) string {
		return fmt.Sprintf("%s (%s)", span(k, requests), span(k, writes))
	})
}

func (b *bench) memoryTable() string {
	var rows [][]string
	for _, c := range contenders {
		applied, idled := peerKey(c.name, first, b.delays[0], b.members), peerKey(c.name, idle, b.delays[0], b.members)
		switch peak := b.median(idled, resident); {
		case c.external && peak > 0:
			rows = append(rows, []string{c.title, missing, missing, missing, bytesize(peak)})
		case !c.external && len(b.samples[applied]) > 0:
			rows = append(rows, []string{c.title, bytesize(b.median(applied, retained)),
				bytesize(b.median(applied, allocated)), bytesize(b.median(idled, allocated)), missing})
		}
	}
	headings := []string{"Memory", "Heap retained per member", "Allocated in first apply", "Allocated in idle pass", "Peak of own process"}
	return markdown(headings, rows)
}

func (b *bench) scalingTable() string {
	var rows [][]string
	add := func(s scaling, members func(size int) int) {
		for _, size := range s.sizes {
			applied, idled, n := s.key(first, size), s.key(idle, size), float64(members(size))
			if runs := len(b.samples[applied]); runs > 0 {
				rows = append(rows, []string{count(float64(size)) + " " + s.unit, strconv.Itoa(runs),
					duration(b.median(applied, seconds) / n), count(b.median(applied, requests)), duration(b.median(idled, seconds) / n),
					bytesize(b.median(applied, retained)), count(b.median(applied, watchCount)), count(b.median(applied, goroutineCount))})
			}
		}
	}
	add(b.byMembers(), func(size int) int { return size })
	add(byPayload(), func(int) int { return b.members })
	headings := []string{
		"Case", "Runs", "First apply per member", "Its requests", "Idle pass per member",
		"Heap per member", "Watches", "Goroutines",
	}
	return markdown(headings, rows)
}

func (b *bench) algorithmTable() string {
	var rows [][]string
	for _, a := range algorithms {
		for _, size := range b.algorithmSizes() {
			if took := b.median(algorithmKey(a.name, size), seconds); !math.IsNaN(took) {
				rows = append(rows, []string{a.name, count(float64(size)), duration(took), duration(b.perNLogN(a.name, size))})
			}
		}
	}
	return markdown([]string{"Function", "Objects", "Time", "Time over n log₂ n"}, rows)
}

func (b *bench) targetTable() string {
	var rows [][]string
	for _, t := range b.targets() {
		bound, verdict := "at most ", "**missed**"
		if t.atLeast {
			bound = "at least "
		}
		if t.met() {
			verdict = "met"
		}
		if !math.IsNaN(t.value) {
			rows = append(rows, []string{t.what, bound + t.format(t.bound), t.format(t.value), verdict})
		}
	}
	return markdown([]string{"Target", "Bound", "Measured", "Result"}, rows)
}
