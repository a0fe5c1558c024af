// Package fields compares and edits objects with the help of their
// managedFields. It does no I/O.
package fields

import (
	"errors"
	"maps"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// tree is what a manager owns at and below one path. nil is a path that is not
// owned. An empty tree is a leaf: a scalar, or an atomic value that is owned as a whole.
type tree fieldpath.Set

// treeOf returns the fields of a managedFields entry.
func treeOf(entry map[string]any) *tree {
	var set fieldpath.Set
	if fields, _ := entry["fieldsV1"].(map[string]any); !fill(&set, fields) || set.Empty() {
		return nil // the server stores no such entry
	}
	return (*tree)(&set)
}

// fill is Set.FromJSON for decoded JSON. Encoding it again just to call FromJSON is too slow.
func fill(set *fieldpath.Set, fields map[string]any) bool {
	for _, key := range slices.Sorted(maps.Keys(fields)) { // the set's own order, so that inserting is cheap
		if key == "." {
			continue
		}
		step, err := fieldpath.DeserializePathElement(key)
		if errors.Is(err, fieldpath.ErrUnknownPathElementType) {
			continue
		}
		below, _ := fields[key].(map[string]any)
		_, member := below["."]
		leaf := len(below) == 0 || member && len(below) == 1
		if err != nil || !leaf && !fill(set.Children.Descend(step), below) {
			return false
		}
		if leaf || member {
			set.Members.Insert(step)
		}
	}
	return true
}

func (t *tree) child(step fieldpath.PathElement) *tree {
	if t == nil {
		return nil
	}
	if below, ok := t.Children.Get(step); ok {
		return (*tree)(below)
	}
	if t.Members.Has(step) {
		return &tree{}
	}
	return nil
}

func (t *tree) field(name string) *tree { return t.child(fieldpath.PathElement{FieldName: &name}) }

func (t *tree) leaf() bool { return t != nil && (*fieldpath.Set)(t).Empty() }

// steps visits each child's step once.
func (t *tree) steps(visit func(fieldpath.PathElement)) {
	if t == nil {
		return
	}
	t.Members.Iterate(visit)
	t.Children.Iterate(func(step fieldpath.PathElement) {
		if !t.Members.Has(step) {
			visit(step)
		}
	})
}

// element is one owned item of a list that merges by key or by value.
type element struct {
	id   any
	node *tree
}

func (t *tree) elements() (all []element) {
	t.steps(func(step fieldpath.PathElement) {
		if step.Value != nil {
			all = append(all, element{(*step.Value).Unstructured(), t.child(step)})
		} else if step.Key != nil {
			key := map[string]any{}
			for _, field := range *step.Key {
				key[field.Name] = field.Value.Unstructured()
			}
			all = append(all, element{key, t.child(step)})
		}
	})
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

func (t *tree) item(item any) *tree {
	for _, e := range t.elements() {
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
func appliedBy(live map[string]any, manager string) *tree {
	for _, entry := range managedFields(live) {
		if entry["manager"] == manager && entry["operation"] == "Apply" && entry["subresource"] == nil {
			return treeOf(entry)
		}
	}
	return nil
}
