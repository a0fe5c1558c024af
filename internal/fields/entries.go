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

// HasOtherVersion reports whether an entry is in another API version than live was read in, and is one that which accepts.
func HasOtherVersion(live *unstructured.Unstructured, which func(apiVersion string) bool) bool {
	return slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.APIVersion != live.GetAPIVersion() && which(entry.APIVersion)
	})
}

// Restate returns a copy of live whose entries in the versions that which accepts
// are in live's version. The server converts an object to each entry's version at
// every write: where it cannot, an apply fails, and any other write wipes all entries.
func Restate(live *unstructured.Unstructured, which func(apiVersion string) bool) (*unstructured.Unstructured, error) {
	var entries []metav1.ManagedFieldsEntry
	for _, entry := range live.GetManagedFields() {
		if which(entry.APIVersion) {
			entry.APIVersion = live.GetAPIVersion()
		}
		// Of two entries that differ in nothing else, the server would keep one.
		twin := slices.IndexFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
			return e.Manager == entry.Manager && e.Operation == entry.Operation && e.Subresource == entry.Subresource && e.APIVersion == entry.APIVersion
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
