package fields

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// ReadEntry returns the fields in an entry of managedFields.
func ReadEntry(entry metav1.ManagedFieldsEntry) (*fieldpath.Set, error) {
	set := &fieldpath.Set{}
	if entry.FieldsV1 == nil {
		return set, nil
	}
	data, err := entry.FieldsV1.MarshalJSON()
	if err == nil {
		err = set.FromJSON(bytes.NewReader(data))
	}
	if err != nil {
		return nil, fmt.Errorf("reading the fields of manager %q: %w", entry.Manager, err)
	}
	return set, nil
}

// WriteEntry replaces the fields in an entry.
func WriteEntry(entry *metav1.ManagedFieldsEntry, set *fieldpath.Set) error {
	data, err := set.ToJSON()
	if err != nil {
		return err
	}
	entry.FieldsType, entry.FieldsV1 = "FieldsV1", &metav1.FieldsV1{}
	return entry.FieldsV1.UnmarshalJSON(data)
}

// addFields gives entry more fields.
func addFields(entry *metav1.ManagedFieldsEntry, more *fieldpath.Set) error {
	set, err := ReadEntry(*entry)
	if err != nil {
		return err
	}
	return WriteEntry(entry, set.Union(more))
}

// IsApplier reports whether entry holds what manager has applied.
func IsApplier(entry metav1.ManagedFieldsEntry, manager string) bool {
	return entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
}

// ManagersPatch returns a JSON patch that stores obj's managedFields, and is pinned to its resourceVersion.
func ManagersPatch(obj *unstructured.Unstructured) ([]byte, error) {
	return json.Marshal([]map[string]any{
		{"op": "add", "path": "/metadata/managedFields", "value": obj.GetManagedFields()},
		{"op": "replace", "path": "/metadata/resourceVersion", "value": obj.GetResourceVersion()},
	})
}

// HasOtherVersion reports whether a managedFields entry has an API version that is not live's and passes the filter.
func HasOtherVersion(live *unstructured.Unstructured, filter func(apiVersion string) bool) bool {
	return slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.APIVersion != live.GetAPIVersion() && filter(entry.APIVersion)
	})
}

// Restate returns a copy of live in which each managedFields entry whose API version passes the
// filter has live's version instead. The server converts an object to each entry's version at
// every write. If it cannot, an apply fails, and any other write wipes all entries.
func Restate(live *unstructured.Unstructured, filter func(apiVersion string) bool) (*unstructured.Unstructured, error) {
	var entries []metav1.ManagedFieldsEntry
	for _, entry := range live.GetManagedFields() {
		if filter(entry.APIVersion) {
			entry.APIVersion = live.GetAPIVersion()
		}
		// Merge entries that now have the same manager, operation and version, or the server would drop one.
		twin := slices.IndexFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
			return e.Manager == entry.Manager && e.Operation == entry.Operation &&
				e.Subresource == entry.Subresource && e.APIVersion == entry.APIVersion
		})
		if twin < 0 {
			entries = append(entries, entry)
			continue
		}
		set, err := ReadEntry(entry)
		if err == nil {
			err = addFields(&entries[twin], set)
		}
		if err != nil {
			return nil, err
		}
	}
	live = live.DeepCopy()
	live.SetManagedFields(entries)
	return live, nil
}

// AnyVersion accepts every API version.
func AnyVersion(string) bool { return true }
