package main

import (
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// uniform returns a bench in which the library takes 1 ms for each step, and every peer 10 ms.
func uniform(t *testing.T) *bench {
	t.Helper()
	opts, err := parseOptions(nil)
	if err != nil {
		t.Fatal(err)
	}
	b := &bench{options: opts, results: results{samples: map[key][]sample{}}}
	for _, c := range contenders {
		took := 0.01
		if c.name == library {
			took = 0.001
		}
		for _, delay := range b.delays {
			for _, step := range steps {
				b.samples[peerKey(c.name, step, delay, b.members)] = []sample{{seconds: took}}
			}
		}
	}
	return b
}

func TestTargetVerdicts(t *testing.T) {
	b := uniform(t)
	// One run in three is enough to miss a request budget.
	b.samples[peerKey(library, restart, 0, b.members)] = []sample{{}, {writes: 1}, {}}
	table := strings.Join(strings.Fields(b.targetTable()), " ")
	for _, row := range []string{
		"Idle pass on loopback: speed over CreateOrUpdate | at least 5× | 10× | met",
		"Idle pass on loopback: speed over Flux | at least 100× | 10× | **missed**",
		"First apply on loopback: time over bare apply | at most 1.3× | 0.1× | met",
		"Restart on loopback: writes | at most 0 | 1 | **missed**",
	} {
		if !strings.Contains(table, row) {
			t.Errorf("no row %q in\n%s", row, b.targetTable())
		}
	}
	if strings.Contains(table, "heap") {
		t.Errorf("a target that was not measured has a verdict:\n%s", b.targetTable())
	}
}

func TestWriteDoc(t *testing.T) {
	b, dir := uniform(t), t.TempDir()
	b.write = dir
	for _, name := range pages {
		page, err := os.ReadFile(filepath.Join("..", name))
		copied := filepath.Join(dir, name)
		if err := errors.Join(err, os.MkdirAll(filepath.Dir(copied), 0o700), os.WriteFile(copied, page, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for range 2 {
		if err := b.writeDoc(b.sections()); err != nil {
			t.Fatal(err)
		}
	}
	if page, err := os.ReadFile(filepath.Join(dir, "benchmarks", "README.md")); err != nil || strings.Count(string(page), b.targetTable()) != 1 {
		t.Errorf("the page should hold the targets once (error: %v):\n%s", err, page)
	}
	svg, err := os.ReadFile(filepath.Join(dir, "docs", chartFile))
	if err != nil {
		t.Fatal(err)
	}
	var chart struct {
		Dots []struct{} `xml:"circle"`
	}
	if err := xml.Unmarshal(svg, &chart); err != nil || len(chart.Dots) != 4*len(contenders) {
		t.Errorf("the chart has %d dots (error: %v), want one for each contender in four panels", len(chart.Dots), err)
	}
	if strings.Contains(string(svg), "%!") || strings.Contains(string(svg), "NaN") {
		t.Errorf("the chart has a malformed number:\n%s", svg)
	}
}
