package fields

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/internal/object"
)

// CanFold reports whether Fold has anything to do.
func CanFold(live map[string]any, earlier []string, manager string) bool {
	return len(foldable(live, earlier, manager)) > 0
}

// foldable returns the entries that Fold would merge into ours. An earlier manager may have
// our own name: the server keeps its updates in an entry apart from our applies.
func foldable(live map[string]any, earlier []string, manager string) []map[string]any {
	return slices.DeleteFunc(entriesOf(live, earlier), func(entry map[string]any) bool {
		return entry["manager"] == manager && entry["operation"] == string(metav1.ManagedFieldsOperationApply)
	})
}

// Owns reports whether one of the managers set the key in the metadata's "labels" or "annotations".
func Owns(live map[string]any, managers []string, section, key string) bool {
	return slices.ContainsFunc(entriesOf(live, managers), func(entry map[string]any) bool {
		return treeOf(entry).field("metadata").field(section).field(key) != nil
	})
}

func entriesOf(live map[string]any, managers []string) []map[string]any {
	return slices.DeleteFunc(managedFields(live), func(entry map[string]any) bool {
		name, _ := entry["manager"].(string)
		return !slices.Contains(managers, name) || entry["subresource"] != nil
	})
}

// Fold returns a JSON patch, pinned to live's resourceVersion, that gives the earlier managers' fields to manager.
func Fold(live *unstructured.Unstructured, earlier []string, manager string) ([]byte, error) {
	applier := metav1.ManagedFieldsEntry{Manager: manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: live.GetAPIVersion()}
	var entries []metav1.ManagedFieldsEntry
	taken, version := &fieldpath.Set{}, ""
	for _, entry := range live.GetManagedFields() {
		if IsApplier(entry, manager) {
			applier = entry
			continue
		}
		if entry.Subresource != "" || !slices.Contains(earlier, entry.Manager) {
			entries = append(entries, entry)
			continue
		}
		set, err := ReadEntry(entry)
		if err != nil {
			return nil, err
		}
		taken = taken.Union(set.RecursiveDifference(neverTaken(live)))
		// An entry has one version, in which the server reads its paths. Those in the metadata are the same in all.
		if version == "" && !set.RecursiveDifference(metadata).Empty() && !isRetired(entry.APIVersion, live) {
			version = entry.APIVersion
		}
	}
	applier.APIVersion = cmp.Or(version, applier.APIVersion)
	if err := addFields(&applier, taken); err != nil {
		return nil, err
	}
	live = live.DeepCopy()
	live.SetManagedFields(append(entries, applier))
	return ManagersPatch(live)
}

var metadata = fieldpath.NewSet(fieldpath.MakePathOrDie("metadata"))

// neverTaken returns the fields that Fold leaves without an owner. If we owned them, the next apply
// would remove the finalizers, and a cluster IP would look as if the desired object had dropped it.
func neverTaken(live *unstructured.Unstructured) *fieldpath.Set {
	set := fieldpath.NewSet(fieldpath.MakePathOrDie("metadata", "finalizers"))
	if live.GroupVersionKind().GroupKind() == (schema.GroupKind{Kind: "Service"}) {
		set.Insert(fieldpath.MakePathOrDie("spec", "clusterIP"))
		set.Insert(fieldpath.MakePathOrDie("spec", "clusterIPs"))
	}
	return set
}

// isRetired reports whether apiVersion is a built-in kind's alpha or beta, whose entries the server may discard.
func isRetired(apiVersion string, live *unstructured.Unstructured) bool {
	return apiVersion != live.GetAPIVersion() && object.IsBuiltIn(live.GroupVersionKind().Group) &&
		(strings.Contains(apiVersion, "alpha") || strings.Contains(apiVersion, "beta"))
}
