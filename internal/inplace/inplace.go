// Package inplace handles the changes that an apply alone cannot make. It finds a patch that
// makes the change and keeps the object, or else shows that the object must be replaced.
// It does no I/O but through the dry-run functions that it is given.
package inplace

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/report"
)

// Change is an apply to an object that exists. Nothing in it is modified.
type Change struct {
	Ref           report.Ref
	Desired, Live *unstructured.Unstructured
	// New says that the desired object has changed since it was last applied.
	New bool
	// Manager is the field manager of the apply. The fields of the Earlier managers count as its own.
	Manager string
	Earlier []string
	// Ignored fields are never removed, and with NoForce nor are other managers'.
	Ignored []fields.Path
	NoForce bool
	// Remove are other managers' fields that go too, from [Change.AddedByOthers].
	Remove []fieldpath.Path
}

// Patch makes the whole change in one write, so that a Pod template changes once.
type Patch struct {
	// JSON is a JSON patch that is pinned to the UID and resourceVersion that were read.
	JSON []byte
	// Result is what its dry run gave.
	Result *unstructured.Unstructured
	// UndoesEdit says that it removes a field of another manager's.
	UndoesEdit bool
	// Removed has the paths of what it removes, beyond what the apply would. It is sorted.
	Removed []string
}

// DryRun sends a JSON patch for the live object as a dry run.
type DryRun func(patch []byte) (*unstructured.Unstructured, error)

// Find returns the patch that does what the apply would, and also removes the fewest
// defaults and fields of others that make the result invalid. create is as for [CheckReplacement].
//
// An error for which fail.IsFieldRejection holds means that no update can make the change.
// After any other error, that is not known.
func (c Change) Find(dryRun DryRun, create func(*unstructured.Unstructured) error) (Patch, error) {
	own, err := c.owners()
	if err != nil {
		return Patch{}, err
	}
	if err := c.checkClusterIP(own); err != nil {
		return Patch{}, err
	}
	var removed []string
	for _, key := range c.Strays() {
		if c.NoForce {
			return Patch{}, fail.Permanent(c.Ref, "its key %s is not desired, but another manager has set it, and NoForce is on", key)
		}
		removed = append(removed, "data."+key)
	}
	root, dropped := c.merged(own)
	for _, path := range c.Remove {
		root.remove(path)
		removed = append(removed, strings.TrimPrefix(path.String(), "."))
	}
	entries, err := c.disown(dropped)
	if err != nil {
		return Patch{}, err
	}
	answers := map[string]answer{}
	var overLimit, byWebhook bool
	s := newSearch(root, func(without removal) answer {
		data, err := c.patchTo(root.render(without).(map[string]any), entries)
		if err != nil {
			return answer{err: err}
		}
		a, asked := answers[string(data)]
		if !asked {
			a.patch.JSON = data
			a.patch.Result, a.err = dryRun(data)
			answers[string(data)] = a
			// Every answer counts, as the server may report one refusal only once another is out of the way.
			overLimit = overLimit || slices.ContainsFunc(fail.Causes(a.err), fail.IsOverLimit)
			byWebhook = byWebhook || fail.DeniedBy(a.err) != ""
		}
		return a
	})
	gone, found := s.run()
	if found.err != nil {
		return Patch{}, found.err
	}
	found.patch.Removed = removed
	return permit{change: c, search: s, create: create, gone: gone, overLimit: overLimit, byWebhook: byWebhook}.check(found.patch)
}

// merged returns what the apply would make of the object, and the paths that it would drop.
func (c Change) merged(own owners) (*node, *fieldpath.Set) {
	m := merger{dropped: &fieldpath.Set{}}
	desired, _ := c.spelledOut(own)
	root := m.merge(&node{owners: own, desired: true}, desired, c.withoutStrays())
	if len(c.Ignored) > 0 {
		rest := runtime.DeepCopyJSON(root.render(nil).(map[string]any))
		fields.Leave(c.Ignored, rest, nil, "")
		root.markIgnored(rest)
	}
	return root, m.dropped
}

// disown returns managedFields in which the applier no longer owns the dropped paths. Otherwise it
// would still own a field that the server fills in again, and the next apply would be refused as before.
func (c Change) disown(dropped *fieldpath.Set) ([]metav1.ManagedFieldsEntry, error) {
	entries := c.Live.GetManagedFields()
	i := slices.IndexFunc(entries, func(entry metav1.ManagedFieldsEntry) bool { return fields.IsApplier(entry, c.Manager) })
	if i < 0 {
		return entries, nil
	}
	set, err := fields.ReadEntry(entries[i])
	if err != nil {
		return nil, err
	}
	return entries, fields.WriteEntry(&entries[i], set.RecursiveDifference(dropped))
}

// patchTo always sends the metadata, whose UID and resourceVersion are the patch's preconditions.
func (c Change) patchTo(target map[string]any, entries []metav1.ManagedFieldsEntry) ([]byte, error) {
	meta, _ := target["metadata"].(map[string]any)
	meta["uid"], meta["resourceVersion"], meta["managedFields"] = c.Live.GetUID(), c.Live.GetResourceVersion(), entries
	var ops []patch.Operation
	for _, name := range slices.Sorted(maps.Keys(target)) {
		if !reflect.DeepEqual(target[name], c.Live.Object[name]) {
			ops = append(ops, patch.Operation{Op: "add", Path: "/" + patch.Escape(name), Value: target[name]})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Live.Object)) {
		if _, stays := target[name]; !stays {
			// Were the field gone already, a bare remove would fail before the preconditions are looked at.
			path := "/" + patch.Escape(name)
			ops = append(ops, patch.Operation{Op: "add", Path: path, Value: ""}, patch.Operation{Op: "remove", Path: path})
		}
	}
	return json.Marshal(ops)
}
