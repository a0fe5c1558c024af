package keys

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

var known = []string{
	"wave", "stage", "wait", "run-once", "update", "ignore-fields", "recreate", "revision", "generate", "ownership",
	"paused", "keep", "skip-finalizers", "member", "applied", "created-by", "holds", "owner",
}

// CheckSpelling refuses an annotation under our prefix that means nothing: a
// misspelt keep marker or wave must not pass in silence.
func CheckSpelling(content map[string]any) error {
	meta, _ := content["metadata"].(map[string]any)
	annotations, _ := meta["annotations"].(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if name, ours := strings.CutPrefix(key, "reconcilekit.io/"); ours && !slices.Contains(known, name) {
			return fmt.Errorf("there is no annotation %s; is it misspelt?", key)
		}
	}
	return nil
}
