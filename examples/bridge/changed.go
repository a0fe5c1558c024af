package main

import (
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// changed reports whether an update touched anything that Reconcile reads.
func changed(before, after client.Object) bool {
	return !equality.Semantic.DeepEqual(inputs(before), inputs(after))
}

func inputs(obj client.Object) []any {
	// The generation covers the spec and the start of a deletion.
	read := []any{obj.GetUID(), obj.GetGeneration()}
	switch obj := obj.(type) {
	case *Application:
		// The status counts, as a pass on a lagging cache may have skipped a write.
		return append(read, obj.Finalizers, obj.Status)
	case *Release:
		return append(read, obj.Status, obj.OwnerReferences, ownerKeys(obj.Labels), ownerKeys(obj.Annotations))
	}
	return read
}

// ownerKeys keeps the entries in which package ownerref records an owner.
func ownerKeys(all map[string]string) map[string]string {
	ours := maps.Clone(all)
	maps.DeleteFunc(ours, func(key, _ string) bool { return !strings.Contains(key, "reconcilekit.io/") })
	return ours
}
