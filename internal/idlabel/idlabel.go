// Package idlabel deals with a parent's ID label in a member's templates and selectors. It does no I/O.
//
// The label gets there when a render copies the parent's labels. The parent has it only from its
// first sync on, so it would change a Pod template, or an immutable selector, in the second.
package idlabel

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/report"
)

// The maps that may exist for the label's sake alone: those that hold it, and also those that hold them.
var (
	labelMaps = []string{"labels", "matchLabels"}
	allMaps   = []string{"labels", "matchLabels", "metadata"}
)

// Label is the label of one parent, as of the render.
type Label struct {
	// id is the value that members may run with.
	id string
	// onParent is "" if the parent lacks the label. It may be another's ID, that the parent has inherited.
	onParent string
}

// Of must be called before anything writes to parent. writes says that the set is the one
// that puts the label there. For any other, an inherited ID stays, and so is the one that counts.
func Of(ref report.Ref, parent client.Object, writes bool) Label {
	l := Label{onParent: parent.GetLabels()[keys.ID]}
	l.id = l.onParent
	if writes || l.id == "" {
		l.id = keys.SetID(ref, "")
	}
	return l
}

// Values returns the label's values in the templates and selectors of content.
func Values(content map[string]any) (all []string) {
	for _, labels := range holders(content) {
		if value, ok := labels[keys.ID].(string); ok {
			all = append(all, value)
		}
	}
	return all
}

// Among reports whether the parent's ID is among those values.
func (l Label) Among(values []string) bool { return slices.Contains(values, l.id) }

// In reports whether a template or selector in content has the parent's ID.
func (l Label) In(content map[string]any) bool { return l.Among(Values(content)) }

// holders returns the maps that have the label, other than the object's own labels.
func holders(content map[string]any) (found []map[string]any) {
	for name, value := range content {
		if name != "metadata" && name != "status" {
			found = appendHolders(found, value)
		}
	}
	return found
}

func appendHolders(found []map[string]any, value any) []map[string]any {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			found = appendHolders(found, item)
		}
	case map[string]any:
		if _, has := value[keys.ID]; has {
			found = append(found, value)
		}
		for _, field := range value {
			found = appendHolders(found, field)
		}
	}
	return found
}

// LeaveOut removes what content has copied from the parent, and reports whether there was any.
// sent says that the set goes on sending its own ID, since members run with it already.
func (l Label) LeaveOut(content map[string]any, sent bool) bool {
	if l.onParent == "" || len(holders(content)) == 0 || sent && l.onParent == l.id {
		return false
	}
	removed := false
	for name, value := range content {
		if name != "metadata" && remove(value, l.onParent, allMaps) {
			removed = true
		}
	}
	return removed
}

// remove also drops each map with one of those names that it has emptied.
func remove(value any, id string, emptied []string) (removed bool) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			removed = remove(item, id, emptied) || removed
		}
	case map[string]any:
		if value[keys.ID] == id {
			delete(value, keys.ID)
			removed = true
		}
		for name, field := range value {
			if !remove(field, id, emptied) {
				continue
			}
			removed = true
			if inner, isMap := field.(map[string]any); isMap && len(inner) == 0 && slices.Contains(emptied, name) {
				delete(value, name)
			}
		}
	}
	return removed
}

// Keep puts the parent's ID in want wherever live has it, so that it stays while the render lacks it.
func (l Label) Keep(want, live map[string]any) {
	if !l.In(live) {
		return
	}
	restored := allMaps
	if l.onParent != l.id {
		restored = append([]string{"selector"}, allMaps...) // else the render has dropped that on purpose
	}
	for name, value := range want {
		if name != "metadata" {
			keep(value, live[name], l.id, restored)
		}
	}
}

// keep adds a map with one of the restored names if the label needs it.
func keep(want, live any, id string, restored []string) {
	switch want := want.(type) {
	case []any:
		items, _ := live.([]any)
		for i := range min(len(want), len(items)) {
			keep(want[i], items[i], id, restored)
		}
	case map[string]any:
		fields, _ := live.(map[string]any)
		if fields[keys.ID] == id {
			want[keys.ID] = id
		}
		for _, name := range restored {
			if want[name] == nil && len(appendHolders(nil, fields[name])) > 0 {
				want[name] = map[string]any{}
			}
		}
		for name, field := range want {
			keep(field, fields[name], id, restored)
		}
	}
}

// Supply is Keep for a new workload of a set that sends the label. While the parent lacks it, so
// does the render, and a Service that still selects by it would miss the workload's Pods.
func (l Label) Supply(content map[string]any, gk schema.GroupKind) {
	spec := body.PodSpecPath(gk)
	if len(spec) < 2 || l.onParent == l.id {
		return
	}
	path := slices.Concat(spec[:len(spec)-1], []string{"metadata", "labels", keys.ID})
	_ = unstructured.SetNestedField(content, l.id, path...) // the server refuses a malformed template
	// A selector cannot gain the label later, when the render has it again.
	selector, _, _ := unstructured.NestedFieldNoCopy(content, "spec", "selector", "matchLabels")
	if labels, ok := selector.(map[string]any); ok {
		labels[keys.ID] = l.id
	}
}

// Forms returns the ways in which the same render of a workload has come out as the label came and went.
// A stored digest may be of any of them. Those without it come in the order of fewer and fewer empty maps.
// There are none if the render does not copy the label.
func (l Label) Forms(content map[string]any, gk schema.GroupKind) (with map[string]any, without []map[string]any) {
	if l.onParent == l.id && !l.In(content) {
		return nil, nil
	}
	with = runtime.DeepCopyJSON(content)
	l.LeaveOut(with, true)
	l.Supply(with, gk)
	// Whether a render with no label to copy leaves empty maps depends on its types.
	for _, emptied := range [][]string{nil, labelMaps, allMaps} {
		form := runtime.DeepCopyJSON(with)
		remove(form["spec"], l.id, emptied)
		without = append(without, form)
	}
	return with, without
}
