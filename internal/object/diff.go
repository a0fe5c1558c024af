package object

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Difference is a field that has two values. nil stands for an absent one.
type Difference struct {
	Path          string
	Before, After any
}

// Differences compares two JSON values that are at path, and returns the fields that differ, ordered
// by key. Lists of different lengths count as one field, because their items cannot be paired.
// A key for which needsQuotes is true appears in a path as ["key"].
func Differences(path string, before, after any, needsQuotes func(key string) bool) []Difference {
	if reflect.DeepEqual(before, after) {
		return nil
	}
	oldMap, wasMap := before.(map[string]any)
	newMap, isMap := after.(map[string]any)
	oldList, wasList := before.([]any)
	newList, isList := after.([]any)
	var found []Difference
	switch {
	case (wasMap || before == nil) && (isMap || after == nil) && len(oldMap)+len(newMap) > 0:
		keys := slices.AppendSeq(slices.Collect(maps.Keys(oldMap)), maps.Keys(newMap))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			below := strings.TrimPrefix(path+"."+key, ".")
			if needsQuotes(key) {
				below = fmt.Sprintf("%s[%q]", path, key)
			}
			found = append(found, Differences(below, oldMap[key], newMap[key], needsQuotes)...)
		}
	case wasList && isList && len(oldList) == len(newList):
		for i := range oldList {
			found = append(found, Differences(fmt.Sprintf("%s[%d]", path, i), oldList[i], newList[i], needsQuotes)...)
		}
	default:
		found = []Difference{{Path: path, Before: before, After: after}}
	}
	return found
}
