package fields

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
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
	d := differ{secret: secret}
	d.walk("", before, after)
	if extra := len(d.lines) - maxLines; extra > 0 {
		return append(d.lines[:maxLines], fmt.Sprintf("and %d more fields", extra))
	}
	return d.lines
}

// DiffPaths returns the lines of a [Diff] without their values, for a log or an Event.
func DiffPaths(lines []string) []string {
	paths := make([]string, len(lines))
	for i, line := range lines {
		paths[i], _, _ = strings.Cut(line, ": ")
	}
	return paths
}

type differ struct {
	secret func(string) bool
	lines  []string
}

func (d *differ) walk(path string, before, after any) {
	oldMap, wasMap := before.(map[string]any)
	newMap, isMap := after.(map[string]any)
	oldList, wasList := before.([]any)
	newList, isList := after.([]any)
	switch {
	case reflect.DeepEqual(before, after):
	case (wasMap || before == nil) && (isMap || after == nil) && len(oldMap)+len(newMap) > 0:
		all := slices.AppendSeq(slices.Collect(maps.Keys(oldMap)), maps.Keys(newMap))
		slices.Sort(all)
		for _, key := range slices.Compact(all) {
			d.walk(join(path, key), oldMap[key], newMap[key])
		}
	case wasList && isList && len(oldList) == len(newList):
		for i := range oldList {
			d.walk(fmt.Sprintf("%s[%d]", path, i), oldList[i], newList[i])
		}
	case before == nil:
		d.lines = append(d.lines, "+ "+path+": "+d.show(path, after))
	case after == nil:
		d.lines = append(d.lines, "- "+path+": "+d.show(path, before))
	default:
		d.lines = append(d.lines, "~ "+path+": "+d.show(path, before)+" -> "+d.show(path, after))
	}
}

func (d *differ) show(path string, value any) string {
	if d.secret(path) {
		return "***"
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it was decoded from JSON
	return object.Clip(strings.TrimSpace(text.String()), maxValue)
}

func join(path, key string) string {
	if key == "" || strings.ContainsAny(key, "./[], \"\n") {
		return fmt.Sprintf("%s[%q]", path, key)
	}
	return strings.TrimPrefix(path+"."+key, ".")
}
