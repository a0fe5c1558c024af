// Package copied points out a label or annotation that stops a desired object, and that its parent has too. It changes no outcome.
package copied

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/text"
	"github.com/reconcilekit/reconcilekit/report"
)

// Copyable returns the labels or annotations that mean the same on a child as on its parent. The map is new.
func Copyable(all map[string]string) map[string]string {
	fit := map[string]string{}
	for key, value := range all {
		if keys.Copyable(key) {
			fit[key] = value
		}
	}
	return fit
}

// Explain adds a remark to the entries that are paused by such a key. It returns the remark for err, or "".
func Explain(scheme *runtime.Scheme, parent client.Object, desired []client.Object, entries report.Entries, err error) string {
	isPaused := func(e report.Entry) bool { return e.Action == report.Paused }
	if err == nil && !slices.ContainsFunc(entries, isPaused) || !hasToolKeys(parent) {
		return ""
	}
	byName := map[report.Ref][]client.Object{}
	for _, obj := range desired {
		if ref, _, err := object.Identify(obj, scheme); err == nil {
			ref.Namespace = "" // which Sync may have filled in
			byName[ref] = append(byName[ref], obj)
		}
	}
	hint := func(ref report.Ref, message string) string {
		ref.Namespace = ""
		for _, obj := range byName[ref] {
			if hint := keys.CopyHint(message, obj, parent); hint != "" {
				return hint
			}
		}
		return ""
	}
	for i, e := range entries {
		if isPaused(e) {
			entries[i].Message = text.Clauses(e.Message, hint(e.Ref, keys.Paused))
		}
	}
	for _, failure := range fail.Named(err) {
		if hint := hint(failure.Ref, failure.Error()); hint != "" {
			return hint
		}
	}
	return ""
}

func hasToolKeys(parent client.Object) bool {
	if object.IsNil(parent) {
		return false
	}
	labels, annotations := parent.GetLabels(), parent.GetAnnotations()
	return len(Copyable(labels)) < len(labels) || len(Copyable(annotations)) < len(annotations)
}
