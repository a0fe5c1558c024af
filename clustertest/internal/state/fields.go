package state

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/internal/patch"
)

// fields has an object's values, in print, by path. None is empty.
type fields map[string]string

func (f fields) has(field string) bool {
	for path := range f {
		if Within(path, field) {
			return true
		}
	}
	return false
}

// Leaf is one string, number or boolean in an object.
type Leaf struct {
	// Path is for people, as in "spec.ports[0].name", and Pointer for a JSON patch.
	Path, Pointer string
	Value         any
}

// Leaves lists the values in an object, in a fixed order.
func Leaves(content map[string]any) []Leaf { return appendLeaves(nil, Leaf{Value: content}) }

func appendLeaves(all []Leaf, at Leaf) []Leaf {
	switch value := at.Value.(type) {
	case nil:
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			path := strings.TrimPrefix(at.Path+"."+key, ".")
			if strings.ContainsAny(key, ".[") {
				path = at.Path + "[" + key + "]"
			}
			if path != "metadata.managedFields" {
				all = appendLeaves(all, Leaf{path, at.Pointer + "/" + patch.Escape(key), value[key]})
			}
		}
	case []any:
		for i, item := range value {
			path := at.Path + "[" + itemKey(at.Path, i, item) + "]"
			all = appendLeaves(all, Leaf{path, at.Pointer + "/" + strconv.Itoa(i), item})
		}
	default:
		all = append(all, at)
	}
	return all
}

// itemKey names an item by its content in the lists whose order means nothing.
func itemKey(list string, i int, item any) string {
	content, _ := item.(map[string]any)
	if kind, ok := content["type"].(string); ok && strings.HasSuffix(list, ".conditions") {
		return kind
	}
	if name, ok := item.(string); ok && list == "metadata.finalizers" {
		return name
	}
	return strconv.Itoa(i)
}

// Within reports whether path is the field or lies below it.
func Within(path, field string) bool {
	rest, ok := strings.CutPrefix(path, field)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// above returns the path of the map or list that holds path.
func above(path string) string {
	if strings.HasSuffix(path, "]") {
		return path[:max(0, strings.LastIndex(path, "["))]
	}
	return path[:max(0, strings.LastIndex(path, "."))]
}

var (
	uidPattern  = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	timePattern = regexp.MustCompile(`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z| ?[+-]\d\d:?\d\d)?( \w+ m=\+[\d.]+)?` +
		`|\w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d`)
	indexPattern = regexp.MustCompile(`\[\d+\]`)
)

// flatten sets aside what is known to vary. rewrite does so for names and UIDs.
func flatten(obj *unstructured.Unstructured, rewrite func(string) string) fields {
	all, created := fields{}, obj.GetCreationTimestamp().Unix()
	for _, leaf := range Leaves(obj.Object) {
		if bookkeeping(obj.GetKind(), leaf.Path) {
			continue
		}
		value := fmt.Sprint(leaf.Value)
		if text, ok := leaf.Value.(string); ok {
			value = strconv.Quote(timePattern.ReplaceAllString(rewrite(text), "<time>"))
		}
		if isUnixTime(leaf.Value, created) {
			value = `"<time>"`
		}
		if strings.HasSuffix(leaf.Path, ".observedGeneration") {
			value = "<an earlier generation>"
			if leaf.Value == obj.GetGeneration() {
				value = "<the current generation>"
			}
		}
		all[rewrite(leaf.Path)] = value
	}
	return all
}

// isUnixTime reports whether the value counts seconds, or smaller units, to within a day of near.
func isUnixTime(value any, near int64) bool {
	n, _ := value.(int64)
	if text, ok := value.(string); ok {
		n, _ = strconv.ParseInt(text, 10, 64)
	}
	const day = 24 * 60 * 60
	for ; near > day && n > near-day; n /= 1000 {
		if n < near+day {
			return true
		}
	}
	return false
}

func verbatim(text string) string { return text }

// SameButForTimes reports whether two versions of an object differ in nothing but the times that they hold.
// A new generation counts, as it may restart Pods.
func SameButForTimes(a, b *unstructured.Unstructured) bool {
	return a.GetUID() == b.GetUID() && a.GetGeneration() == b.GetGeneration() &&
		len(differing(flatten(a, verbatim), flatten(b, verbatim))) == 0
}

// WithoutIndexes gives the fields of all items of a list one path.
func WithoutIndexes(path string) string { return indexPattern.ReplaceAllString(path, "[]") }

func bookkeeping(kind, path string) bool {
	switch path {
	case "metadata.name", "metadata.uid", "metadata.resourceVersion", "metadata.generation", "metadata.creationTimestamp":
		return true
	}
	return kind == "Service" && strings.HasSuffix(path, "odePort") // too few to be sure that two runs differ
}
