package fields

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/reconcilekit/reconcilekit/internal/object"
)

const (
	maxLines = 200
	maxValue = 200
)

// Diff returns a line for each field that differs, as "+ path: value",
// "- path: value" or "~ path: old -> new". Values under a path that secret accepts are masked.
func Diff(before, after map[string]any, secret func(path string) bool) []string {
	var lines []string
	for _, d := range object.Differences("", before, after, needsQuotes) {
		lines = append(lines, diffLine(d, secret(d.Path)))
	}
	if extra := len(lines) - maxLines; extra > 0 {
		return append(lines[:maxLines], fmt.Sprintf("and %d more fields", extra))
	}
	return lines
}

// DiffPaths returns the lines of a [Diff] without their values, for a log or an Event.
func DiffPaths(lines []string) []string {
	paths := make([]string, len(lines))
	for i, line := range lines {
		paths[i], _, _ = strings.Cut(line, ": ")
	}
	return paths
}

// DiffTouches reports whether a [Diff] has a line for a field below path.
func DiffTouches(lines []string, path string) bool {
	return slices.ContainsFunc(lines, func(line string) bool {
		_, changed, _ := strings.Cut(line, " ")
		return strings.HasPrefix(changed, path+".")
	})
}

func diffLine(d object.Difference, masked bool) string {
	switch {
	case d.Before == nil:
		return "+ " + d.Path + ": " + show(d.After, masked)
	case d.After == nil:
		return "- " + d.Path + ": " + show(d.Before, masked)
	}
	return "~ " + d.Path + ": " + show(d.Before, masked) + " -> " + show(d.After, masked)
}

func show(value any, masked bool) string {
	if masked {
		return "***"
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it was decoded from JSON
	return object.Clip(strings.TrimSpace(text.String()), maxValue)
}

// needsQuotes reports whether [ParsePaths] would misread the key if it were written bare.
func needsQuotes(key string) bool { return key == "" || strings.ContainsAny(key, "./[], \"\n") }
