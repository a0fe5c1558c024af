package exampletest

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// Await waits until all objs are in the state, such as [rig.Gone].
func Await(h *rig.Hands, state string, objs ...*rig.Object) {
	h.T.Helper()
	rig.Eventually(h.T, func() error { return h.Are(state, objs...) })
}

// AwaitField waits until obj has the value at the dotted path.
func AwaitField(h *rig.Hands, obj *rig.Object, path string, want any) {
	h.T.Helper()
	rig.Eventually(h.T, func() error {
		live := h.Find(obj)
		if live == nil {
			return fmt.Errorf("%s %s does not exist", obj.GetKind(), obj.GetName())
		}
		if got := rig.Field(live, path); fmt.Sprint(got) != fmt.Sprint(want) {
			return fmt.Errorf("%s %s has %s = %v, want %v", obj.GetKind(), obj.GetName(), path, got, want)
		}
		return nil
	})
}

// AwaitCondition waits until obj has a condition for its current generation
// that, written as "Ready=False Failed: message", holds all the parts.
func AwaitCondition(h *rig.Hands, obj *rig.Object, parts ...string) {
	h.T.Helper()
	rig.Eventually(h.T, func() error {
		live := h.Get(obj)
		conditions, _, _ := unstructured.NestedSlice(live.Object, "status", "conditions")
		var text string
		for _, item := range conditions {
			if c := item.(map[string]any); c["observedGeneration"] == live.GetGeneration() {
				text += fmt.Sprintf("%s=%s %s: %s\n", c["type"], c["status"], c["reason"], c["message"])
			}
		}
		for _, part := range parts {
			if !strings.Contains(text, part) {
				return fmt.Errorf("%s %s has the conditions %q, want %q", obj.GetKind(), obj.GetName(), text, part)
			}
		}
		return nil
	})
}
