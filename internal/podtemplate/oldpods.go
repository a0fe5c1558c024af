package podtemplate

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file is about the Pods that go on running when their workload changes.

// SparesPods reports whether a workload can be ready while some Pods keep an earlier template.
func SparesPods(gk schema.GroupKind, workload map[string]any) bool {
	return (gk == object.StatefulSet || gk == object.DaemonSet) && (halted(workload) || partition(workload) > 0)
}

// HasOldPods reports whether such a workload has any, or may have, as its status is behind.
func HasOldPods(gk schema.GroupKind, live map[string]any) bool {
	switch {
	case !SparesPods(gk, live):
		return false
	case number(live, "status", "observedGeneration") < number(live, "metadata", "generation"):
		return true
	case outdated(live):
		return true // also if the template has gone back to the current revision
	}
	// Under OnDelete, currentRevision may never advance.
	return !halted(live) && at(live, "status", "currentRevision") != at(live, "status", "updateRevision")
}

// InRollout reports whether any workload may have Pods of an earlier template. One that no controller has seen has no Pods.
func InRollout(live map[string]any) bool {
	seen := number(live, "status", "observedGeneration")
	return seen > 0 && seen < number(live, "metadata", "generation") || outdated(live)
}

// InUse returns the entry for a dropped object that the old Pods of user may need.
func InUse(ref, user report.Ref) report.Entry {
	return report.Entry{Ref: ref, Action: report.InUse, Message: "kept while " + user.String() + " has Pods of an earlier template"}
}

// Labels returns the labels of a workload's Pod template.
func Labels(workload map[string]any) labels.Set {
	set, _, _ := unstructured.NestedStringMap(Of(workload), "metadata", "labels")
	return set
}

// Strands reports whether successor would fail to adopt some Pods that live leaves running.
func Strands(live, successor map[string]any) bool {
	next, old := selectorOf(successor), selectorOf(live)
	if next == nil || replicas(live) == 0 && number(live, "status", "replicas") == 0 {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(next)
	if err != nil {
		return false // the server refuses such a successor
	}
	if !selector.Matches(Labels(live)) {
		return true
	}
	// We do not know the labels of a Pod from an earlier template, only that the old selector matches them.
	return outdated(live) && old != nil && old.String() != next.String() && !selector.Matches(labels.Set(old.MatchLabels))
}

// selectorOf allows for a ReplicationController's, which is a plain map.
func selectorOf(workload map[string]any) *metav1.LabelSelector {
	fields, _ := at(workload, "spec", "selector").(map[string]any)
	if fields["matchLabels"] == nil && fields["matchExpressions"] == nil {
		fields = map[string]any{"matchLabels": fields}
	}
	selector := &metav1.LabelSelector{}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, selector) != nil || selector.Size() == 0 {
		return nil
	}
	return selector
}
