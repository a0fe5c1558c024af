// Package fields compares and edits objects with the help of their
// managedFields. It does no I/O.
package fields

import (
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// tree is what a manager owns at and below one path, as managedFields have it. It is read in place,
// since to build a fieldpath.Set for each comparison would take longer than the comparison.
//
// nil is a path that is not owned. A tree with no children is a leaf: a scalar, or an atomic value that is owned as a whole.
type tree map[string]any

// treeOf returns the fields of a managedFields entry.
func treeOf(entry map[string]any) tree {
	fields, _ := entry["fieldsV1"].(map[string]any)
	if tree(fields).leaf() {
		return nil // the server stores no such entry
	}
	return fields
}

func (t tree) field(name string) tree {
	below, _ := t["f:"+name].(map[string]any)
	return below
}

func (t tree) leaf() bool {
	_, ownsItself := t["."]
	return t != nil && (len(t) == 0 || len(t) == 1 && ownsItself)
}

// fieldNames yields those of the owned fields, in no order.
func (t tree) fieldNames(yield func(string) bool) {
	for key := range t {
		if name, isField := strings.CutPrefix(key, "f:"); isField && !yield(name) {
			return
		}
	}
}

// element is one owned item of a list that merges by key or by value.
type element struct {
	id   any
	node tree
}

// elements returns them in the same order each time.
func (t tree) elements() (all []element) {
	for _, key := range slices.Sorted(maps.Keys(t)) {
		step, err := fieldpath.DeserializePathElement(key)
		below, _ := t[key].(map[string]any)
		switch {
		case err != nil: // it is the mark for the list itself
		case step.Value != nil:
			all = append(all, element{(*step.Value).Unstructured(), below})
		case step.Key != nil:
			id := map[string]any{}
			for _, field := range *step.Key {
				id[field.Name] = field.Value.Unstructured()
			}
			all = append(all, element{id, below})
		}
	}
	return all
}

// names reports whether e stands for item. With defaults, item may lack a key that the server fills in.
func (e element) names(item any, defaults bool) bool {
	key, keyed := e.id.(map[string]any)
	if !keyed {
		return sameScalar(e.id, item)
	}
	fields, _ := item.(map[string]any)
	for name, want := range key {
		if have, present := fields[name]; (present || !defaults) && !sameScalar(want, have) {
			return false
		}
	}
	return fields != nil
}

func (t tree) item(item any) tree { return itemIn(t.elements(), item) }

func itemIn(elements []element, item any) tree {
	for _, e := range elements {
		if e.names(item, false) {
			return e.node
		}
	}
	return nil
}

func sameScalar(a, b any) bool {
	switch a := a.(type) {
	case int64:
		return b == a || b == float64(a)
	case float64:
		n, whole := b.(int64)
		return b == a || whole && float64(n) == a
	case string, bool, nil:
		return a == b
	}
	return false
}

func managedFields(live map[string]any) []map[string]any {
	meta, _ := live["metadata"].(map[string]any)
	entries, _ := meta["managedFields"].([]any)
	all := make([]map[string]any, len(entries))
	for i, entry := range entries {
		all[i], _ = entry.(map[string]any)
	}
	return all
}

// appliedBy returns the fields that manager has applied.
func appliedBy(live map[string]any, manager string) tree {
	for _, entry := range managedFields(live) {
		if entry["manager"] == manager && entry["operation"] == "Apply" && entry["subresource"] == nil {
			return treeOf(entry)
		}
	}
	return nil
}
