// Package idlabel deals with a parent's ID label in a member's templates and selectors. It does no I/O.
//
// The label gets there when a render copies the parent's labels. The first sync puts it on the parent,
// so the second would otherwise change a Pod template, or an immutable selector.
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

// The maps that may exist only because of the label: labelMaps hold it directly, and metadata holds those.
var (
	labelMaps = []string{"labels", "matchLabels"}
	allMaps   = []string{"labels", "matchLabels", "metadata"}
)

// Label is the label of one parent, as of the render.
type Label struct {
	// id is the value that members may run with.
	id string
	// onParent is the label's value on the parent, or "". It may be an ID that the parent inherited from its own owner.
	onParent string
}

// Of must be called before anything writes to parent. writes says that this set puts the label on
// the parent. Other sets leave an inherited ID in place, so that is the ID that their members copy.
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

// LeaveOut removes the label that content has copied from the parent, and reports whether it found one.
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

// remove deletes the label wherever its value is id. A map that this leaves empty is deleted too, if emptied has its name.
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
		restored = append([]string{"selector"}, allMaps...) // a render with no label to copy may have no selector at all
	}
	for name, value := range want {
		if name != "metadata" {
			keep(value, live[name], l.id, restored)
		}
	}
}

// keep copies the label from live to want. It creates a missing map on the way, if restored has its name.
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

// Supply adds the label to a new workload of a set that sends it. While the parent lacks the label, so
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

// Forms returns a rendered workload with the label and without it, since a stored digest may be of
// either. Each form in without has fewer empty maps than the one before it.
// Both results are nil if the render does not copy the label.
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
