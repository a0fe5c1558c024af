package workloads

import (
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/reconcilekit/reconcilekit/internal/object"
)

// isStuck reports whether the Pod is not ready, its controller will not replace it, and a new one would get another template.
func isStuck(workload *unstructured.Unstructured, pod *corev1.Pod) bool {
	seen, _, _ := unstructured.NestedInt64(workload.Object, "status", "observedGeneration")
	if !isStarting(*pod) || seen < workload.GetGeneration() {
		return false
	}
	switch workload.GroupVersionKind().GroupKind() {
	case object.StatefulSet:
		var set appsv1.StatefulSet
		return decode(workload, &set) == nil && isStuckInStatefulSet(&set, pod)
	case object.DaemonSet:
		var set appsv1.DaemonSet
		return decode(workload, &set) == nil && isStuckInDaemonSet(&set, pod)
	}
	return false
}

func isStuckInStatefulSet(set *appsv1.StatefulSet, pod *corev1.Pod) bool {
	ordinal, err := strconv.Atoi(pod.Name[min(len(set.Name)+1, len(pod.Name)):])
	position := ordinal - int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	if err != nil || position < 0 || position >= int(ptr.Deref(set.Spec.Replicas, 1)) {
		return false // a scale-down removes it
	}
	strategy, revision := set.Spec.UpdateStrategy, pod.Labels[appsv1.StatefulSetRevisionLabel]
	switch {
	case revision == set.Status.UpdateRevision:
		return false
	case strategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		return true
	case strategy.Type != appsv1.RollingUpdateStatefulSetStrategyType:
		return false
	case strategy.RollingUpdate != nil && position < int(ptr.Deref(strategy.RollingUpdate.Partition, 0)):
		return revision != set.Status.CurrentRevision // the one that it would come back with
	}
	// In order, the controller waits for every Pod to be ready before it replaces any.
	return set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
}

// isStuckInDaemonSet goes by the template's generation, as the status names no revision.
// The counts rule out a template that has come back to what it was.
func isStuckInDaemonSet(set *appsv1.DaemonSet, pod *corev1.Pod) bool {
	return set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType &&
		set.Status.UpdatedNumberScheduled < set.Status.CurrentNumberScheduled &&
		pod.Labels["pod-template-generation"] != set.Annotations[appsv1.DeprecatedTemplateGeneration]
}
