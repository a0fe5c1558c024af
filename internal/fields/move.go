package fields

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

var podTemplate = fieldpath.NewSet(fieldpath.MakePathOrDie("spec", "template"))

func inPodTemplate(set *fieldpath.Set) *fieldpath.Set {
	return set.Difference(set.RecursiveDifference(podTemplate))
}

// OwnsInPodTemplate reports whether Fold would take a field of the Pod template from one of the managers.
func OwnsInPodTemplate(live map[string]any, managers []string, manager string) bool {
	return slices.ContainsFunc(foldable(live, managers, manager), func(entry map[string]any) bool {
		return treeOf(entry).field("spec").field("template") != nil
	})
}

// OthersOwnAt reports whether a manager that is not among ours has a field at or below the path.
func OthersOwnAt(live map[string]any, ours, path []string) bool {
	return slices.ContainsFunc(managedFields(live), func(entry map[string]any) bool {
		name, _ := entry["manager"].(string)
		at := treeOf(entry)
		for _, field := range path {
			at = at.field(field)
		}
		return at != nil && !slices.Contains(ours, name)
	})
}

// AppliedPodTemplate returns the fields of the Pod template that manager has applied.
func AppliedPodTemplate(live *unstructured.Unstructured, manager string) (*fieldpath.Set, error) {
	for _, entry := range live.GetManagedFields() {
		if !IsApplier(entry, manager) {
			continue
		}
		set, err := ReadEntry(entry)
		if err != nil {
			return nil, err
		}
		return inPodTemplate(set), nil
	}
	return &fieldpath.Set{}, nil
}

// MovePodTemplate returns a copy of live in which the manager to owns the Pod template's fields
// that Fold would take from the managers in from. Their entries stay, even if that leaves them
// empty, so that CanFold is still true and Fold's patch stores the result.
func MovePodTemplate(live *unstructured.Unstructured, from []string, to, manager string) (*unstructured.Unstructured, error) {
	target := metav1.ManagedFieldsEntry{
		Manager:    to,
		Operation:  metav1.ManagedFieldsOperationUpdate,
		APIVersion: live.GetAPIVersion(),
		FieldsType: "FieldsV1",
	}
	moved := &fieldpath.Set{}
	var entries []metav1.ManagedFieldsEntry
	for _, entry := range live.GetManagedFields() {
		set, err := ReadEntry(entry)
		switch {
		case err != nil:
		case entry.Subresource != "" || IsApplier(entry, manager):
		case entry.Manager == to:
			moved = moved.Union(set)
			continue
		case slices.Contains(from, entry.Manager):
			moved = moved.Union(inPodTemplate(set))
			err = WriteEntry(&entry, set.RecursiveDifference(podTemplate))
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	if err := WriteEntry(&target, moved); err != nil {
		return nil, err
	}
	live = live.DeepCopy()
	live.SetManagedFields(append(entries, target))
	return live, nil
}
