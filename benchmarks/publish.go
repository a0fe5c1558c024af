package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const chartFile = "performance.svg"

// pages are the documents that hold the tables, by their path in the checkout.
var pages = []string{"docs/performance.md", "benchmarks/README.md"}

// writeDoc puts each section between its markers in one of the pages, and the chart beside the first.
func (b *bench) writeDoc(sections []section) error {
	docs := make([]string, len(pages))
	for i, page := range pages {
		content, err := os.ReadFile(filepath.Join(b.write, page))
		if err != nil {
			return err
		}
		docs[i] = string(content)
	}
	image := fmt.Sprintf("![Times of the first apply and the idle pass, as in the tables below](%s)\n", chartFile)
	for _, s := range append(sections, section{"chart", image}) {
		i := max(slices.IndexFunc(docs, func(doc string) bool { return strings.Contains(doc, "<!-- bench:"+s.name+" -->") }), 0)
		var err error
		if docs[i], err = splice(docs[i], s); err != nil {
			return fmt.Errorf("%s: %w", pages[i], err)
		}
	}
	err := os.WriteFile(filepath.Join(b.write, filepath.Dir(pages[0]), chartFile), []byte(b.chart()), 0o644)
	for i, page := range pages {
		err = errors.Join(err, os.WriteFile(filepath.Join(b.write, page), []byte(docs[i]), 0o644))
	}
	return err
}

func splice(doc string, s section) (string, error) {
	begin, end := "<!-- bench:"+s.name+" -->", "<!-- /bench:"+s.name+" -->"
	before, rest, _ := strings.Cut(doc, begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return "", fmt.Errorf("no %s with a %s after it", begin, end)
	}
	return before + begin + "\n\n" + s.text + "\n" + end + after, nil
}
