package manifest

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// removeServerFields takes out what a cluster adds to an object. Applied again,
// these fields would conflict, or be fought over with a controller.
func removeServerFields(obj *unstructured.Unstructured) {
	remove := func(path ...string) { unstructured.RemoveNestedField(obj.Object, path...) }

	// An export names its owners by their UIDs in another time or cluster, and
	// the garbage collector deletes an object whose owners it cannot find.
	if obj.GetUID() != "" {
		remove("metadata", "ownerReferences")
	}
	remove("status")
	for _, name := range []string{
		"uid", "resourceVersion", "generation", "selfLink", "managedFields",
		"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
	} {
		remove("metadata", name)
	}
	for _, key := range []string{
		"kubectl.kubernetes.io/last-applied-configuration",
		"deployment.kubernetes.io/revision",
		"deprecated.daemonset.template.generation",
		"pv.kubernetes.io/bind-completed",
		"pv.kubernetes.io/bound-by-controller",
	} {
		remove("metadata", "annotations", key)
	}
	if len(obj.GetAnnotations()) == 0 {
		remove("metadata", "annotations")
	}
	if len(obj.GetLabels()) == 0 {
		remove("metadata", "labels")
	}
	if obj.GetNamespace() == "" {
		remove("metadata", "namespace")
	}
}
