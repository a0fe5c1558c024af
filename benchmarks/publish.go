package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// writeDoc puts the sections between their markers in the document, and the chart beside it.
func (b *bench) writeDoc(sections []section) error {
	content, err := os.ReadFile(b.write)
	if err != nil {
		return err
	}
	chart := strings.TrimSuffix(b.write, filepath.Ext(b.write)) + ".svg"
	image := fmt.Sprintf("![Times of the first apply and the idle pass, as in the tables below](%s)\n", filepath.Base(chart))
	doc := string(content)
	for _, s := range append(sections, section{"chart", image}) {
		if doc, err = splice(doc, s); err != nil {
			return fmt.Errorf("%s: %w", b.write, err)
		}
	}
	if err := os.WriteFile(chart, []byte(b.chart()), 0o644); err != nil {
		return err
	}
	return os.WriteFile(b.write, []byte(doc), 0o644)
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
