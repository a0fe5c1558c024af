package fields

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
)

// CanFold reports whether Fold has anything to do.
func CanFold(live map[string]any, earlier []string, manager string) bool {
	return len(foldable(live, earlier, manager)) > 0
}

// foldable allows for an earlier manager with our own name, whose updates are a separate owner.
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

// Fold returns a JSON patch, pinned to live's resourceVersion, that gives the
// earlier managers' fields to manager. Their finalizers go to nobody, so that
// the next apply does not strip them.
func Fold(live *unstructured.Unstructured, earlier []string, manager string) ([]byte, error) {
	live = live.DeepCopy()
	for _, entry := range foldable(live.Object, earlier, manager) {
		entry["operation"] = string(metav1.ManagedFieldsOperationUpdate) // csaupgrade passes over applies
		unstructured.RemoveNestedField(entry, "fieldsV1", "f:metadata", "f:finalizers")
	}
	if err := csaupgrade.UpgradeManagedFields(live, sets.New(earlier...), manager); err != nil {
		return nil, err
	}
	return json.Marshal([]map[string]any{
		{"op": "replace", "path": "/metadata/managedFields", "value": live.GetManagedFields()},
		{"op": "replace", "path": "/metadata/resourceVersion", "value": live.GetResourceVersion()},
	})
}
