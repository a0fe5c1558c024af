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
	entry, claims := find(parent, set)
	_, rest, present := strings.Cut(claims, name(parent))
	if !present {
		return Witness{}
	}
	scope, _, _ := strings.Cut(rest, `\"`)
	return Witness{Present: true, APIVersion: entry.APIVersion, Scope: scope, LostOrphan: lostOrphan(claims)}
}

// Orphaned reports whether the set's entry shows that parent was deleted with the orphan policy.
//
// An entry that came with a restore counts too, until a Sync replaces it. It may have lost its claim
// before the backup, but nothing tells that, and a wrong release can be undone while a wrong delete cannot.
func Orphaned(parent client.Object, set string) bool {
	if parent.GetDeletionTimestamp() == nil {
		return false
	}
	_, claims := find(parent, set)
	return lostOrphan(claims)
}

// find returns the set's entry with its claims as text. Every pass comes here, and to search the text is much cheaper than to parse it.
func find(parent client.Object, set string) (metav1.ManagedFieldsEntry, string) {
	for _, entry := range parent.GetManagedFields() {
		if entry.Manager == prefix+set && entry.FieldsV1 != nil {
			data, _ := entry.FieldsV1.MarshalJSON() // after an error, a search finds nothing
			return entry, string(data)
		}
	}
	return metav1.ManagedFieldsEntry{}, ""
}

func lostOrphan(claims string) bool {
	return strings.Contains(claims, prefix) && !strings.Contains(claims, `\"orphan\"`)
}

// Without returns a copy of entries that has none of the set.
func Without(entries []metav1.ManagedFieldsEntry, set string) []metav1.ManagedFieldsEntry {
	return slices.DeleteFunc(slices.Clone(entries), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == prefix+set })
}
