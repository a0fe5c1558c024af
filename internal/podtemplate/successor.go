package podtemplate

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/internal/text"
	"github.com/reconcilekit/reconcilekit/internal/volumes"
)

// This file is about a StatefulSet that takes over the Pods of another. It starts without a
// status, so it knows of no earlier template, and makes each new Pod from its own.

// Immutable are the fields of a StatefulSet's spec that some supported server does not update.
var Immutable = []string{"podManagementPolicy", "revisionHistoryLimit", "selector", "serviceName", "volumeClaimTemplates"}

// RollingOut reports whether a StatefulSet has Pods of more than one template, or may have, as its status is behind.
func RollingOut(live map[string]any) bool {
	switch seen := number(live, "status", "observedGeneration"); {
	case seen == 0:
		return false // it has no status to lose
	case seen < number(live, "metadata", "generation") || outdated(live):
		return true
	}
	// Under OnDelete, currentRevision may never advance.
	return !halted(live) && at(live, "status", "currentRevision") != at(live, "status", "updateRevision")
}

// Partitioned reports whether a StatefulSet keeps its first Pods at an earlier template, even if they are deleted.
func Partitioned(set map[string]any) bool { return !halted(set) && partition(set) > 0 }

// Differences names the fields in which two workloads' Pod templates differ, or returns "".
func Differences(before, after map[string]any) string {
	return text.Few(changed("", Of(before), Of(after)), 3, ", ")
}

// KeepImmutable gives want, a StatefulSet, the live value of each immutable field that it or applied has. If its
// Pod template does not fit those, it returns false, and gives want the template that was applied.
func KeepImmutable(want, live, applied map[string]any) (fits bool) {
	spec, ok := want["spec"].(map[string]any)
	if !ok {
		return true // the server refuses it
	}
	claims := volumes.Names(&unstructured.Unstructured{Object: live})
	wanted := volumes.Names(&unstructured.Unstructured{Object: want})
	selector, err := metav1.LabelSelectorAsSelector(selectorOf(live))
	fits = err == nil && selector.Matches(Labels(want)) &&
		!slices.ContainsFunc(wanted, func(name string) bool { return !slices.Contains(claims, name) })
	for _, name := range Immutable {
		if value := at(live, "spec", name); value == nil {
			delete(spec, name)
		} else if spec[name] != nil || at(applied, "spec", name) != nil {
			spec[name] = value
		}
	}
	if !fits {
		delete(spec, "template")
		if template := Of(applied); template != nil {
			spec["template"] = template
		}
	}
	return fits
}
