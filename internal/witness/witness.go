// Package witness is the entry that a set adds to its parent's managedFields. It does no I/O.
//
// The entry claims two finalizers that the parent does not have. One is a name that nothing
// ever sets, so the entry outlasts all edits of the parent, kubectl replace included. The
// other is "orphan": the server drops that claim when the garbage collector removes the
// finalizer, which shows an orphaning delete long after it is over.
//
// Anybody can clear managedFields, so a missing entry proves nothing.
package witness

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const prefix = "witness.reconcilekit.io/"

// Witness is what the entry tells.
type Witness struct {
	// Present means that the set has recorded itself on this very parent. An entry
	// that came with a copy or a restore has another UID, and does not count.
	Present bool
	// APIVersion and Scope are as they were given to [Entry].
	APIVersion, Scope string
	// LostOrphan means that the finalizer "orphan" has come and gone since.
	LostOrphan bool
}

// Entry returns the entry of a set on parent. scope is plain ASCII with no quote or backslash.
func Entry(parent client.Object, apiVersion, set, scope string) metav1.ManagedFieldsEntry {
	claims := map[string]struct{}{claim(metav1.FinalizerOrphanDependents): {}, claim(name(parent) + scope): {}}
	data, _ := json.Marshal(map[string]any{"f:metadata": map[string]any{"f:finalizers": claims}}) // only strings
	entry := metav1.ManagedFieldsEntry{Manager: prefix + set, Operation: metav1.ManagedFieldsOperationApply,
		APIVersion: apiVersion, FieldsType: "FieldsV1", FieldsV1: &metav1.FieldsV1{}}
	_ = entry.FieldsV1.UnmarshalJSON(data) // it only copies
	return entry
}

func name(parent client.Object) string { return prefix + string(parent.GetUID()) + "/" }

func claim(finalizer string) string { return "v:" + strconv.Quote(finalizer) }

// Read returns the zero value if parent shows no entry of the set.
func Read(parent client.Object, set string) Witness {
	for _, entry := range parent.GetManagedFields() {
		if entry.Manager != prefix+set || entry.FieldsV1 == nil {
			continue
		}
		// Every pass comes here, and searching the text is much cheaper than parsing it.
		data, _ := entry.FieldsV1.MarshalJSON() // after an error, the search finds nothing
		_, rest, present := strings.Cut(string(data), name(parent))
		if present {
			scope, _, _ := strings.Cut(rest, `\"`)
			claimsOrphan := strings.Contains(string(data), `\"orphan\"`)
			return Witness{Present: true, APIVersion: entry.APIVersion, Scope: scope, LostOrphan: !claimsOrphan}
		}
	}
	return Witness{}
}

// Orphaned reports whether the set's entry shows that parent was deleted with the orphan policy.
func Orphaned(parent client.Object, set string) bool {
	return parent.GetDeletionTimestamp() != nil && Read(parent, set).LostOrphan
}

// Without returns a copy of entries that has none of the set.
func Without(entries []metav1.ManagedFieldsEntry, set string) []metav1.ManagedFieldsEntry {
	return slices.DeleteFunc(slices.Clone(entries), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == prefix+set })
}
