package inplace

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/object"
)

// This file is about a Secret with an ignored path such as data[!host]. The keys in brackets follow the
// desired Secret, also in being absent. An apply would not remove one that somebody else has written.

// MayStray is false if [Change.Strays] is empty for any live object.
func MayStray(gk schema.GroupKind, ignored []fields.Path) bool {
	return gk == object.Secret && slices.ContainsFunc(ignored, func(path fields.Path) bool { return path.HasExceptions("data") })
}

// Strays returns the keys that have to go, sorted. If there are any, use [Change.Find].
func (c Change) Strays() []string {
	data, _ := c.Live.Object["data"].(map[string]any)
	// An immutable Secret could lose a key only by being replaced.
	if !MayStray(c.kind(), c.Ignored) || c.Live.Object["immutable"] == true {
		return nil
	}
	rest := map[string]any{"data": maps.Clone(data)}
	fields.Leave(c.Ignored, rest, nil, "")
	followed, _ := rest["data"].(map[string]any)
	desired, _ := c.Desired.Object["data"].(map[string]any)
	var strays []string
	for _, key := range slices.Sorted(maps.Keys(followed)) {
		if _, wanted := desired[key]; wanted {
			continue
		}
		if own, err := c.owners(); err != nil || !own.field("data", key).onlyUs() { // Find reports the error
			strays = append(strays, key)
		}
	}
	return strays
}

// withoutStrays returns the live object as it is to be merged.
func (c Change) withoutStrays() map[string]any {
	strays := c.Strays()
	if strays == nil {
		return c.Live.Object
	}
	live := c.Live.DeepCopy().Object
	for _, key := range strays {
		delete(live["data"].(map[string]any), key)
	}
	return live
}
