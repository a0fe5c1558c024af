package state

import (
	"maps"
	"reflect"
	"slices"
)

// Untouched lists the fields of an OpenAPI schema that are the same in all the
// values. It names a whole object where it can, and does not look into lists.
func Untouched(path string, schema map[string]any, values []any) []string {
	if !slices.ContainsFunc(values, func(value any) bool { return !reflect.DeepEqual(value, values[0]) }) {
		return []string{path}
	}
	var all []string
	properties, _ := schema["properties"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		var inner []any
		for _, value := range values {
			content, _ := value.(map[string]any)
			inner = append(inner, content[name])
		}
		property, _ := properties[name].(map[string]any)
		all = append(all, Untouched(path+"."+name, property, inner)...)
	}
	return all
}
