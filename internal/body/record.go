package body

import (
	"maps"
	"slices"
	"strings"

	"github.com/reconcilekit/reconcilekit/internal/keys"
)

// dropRecords removes what a set stores on its parent from all metadata in content,
// a Pod template's included. It gets there when an operator copies the parent's
// annotations. Left in, every change of the record would change the desired objects,
// and on a member that is a parent too it would overwrite that member's own record.
func dropRecords(content any) {
	switch content := content.(type) {
	case []any:
		for _, item := range content {
			dropRecords(item)
		}
	case map[string]any:
		if meta, ok := content["metadata"].(map[string]any); ok && dropRecord(meta) && len(meta) == 0 {
			delete(content, "metadata")
		}
		for _, value := range content {
			dropRecords(value)
		}
	}
}

// dropRecord leaves no empty map, so that the body is as it was before the parent had a record.
func dropRecord(meta map[string]any) bool {
	annotations, _ := meta["annotations"].(map[string]any)
	if !slices.ContainsFunc(slices.Collect(maps.Keys(annotations)), keys.IsOnParent) {
		return false
	}
	maps.DeleteFunc(annotations, func(key string, _ any) bool { return keys.IsOnParent(key) || strings.HasPrefix(key, keys.KEPPrefix) })
	if len(annotations) == 0 {
		delete(meta, "annotations")
	}
	return true
}
