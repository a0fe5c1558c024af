// Package fields compares and edits objects with the help of their
// managedFields. It does no I/O.
package fields

import (
	"slices"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// tree is a node of a FieldsV1 set. nil is a path that is not owned. An empty
// node is a leaf: a scalar, or an atomic value that is owned as a whole.
type tree map[string]any

func (t tree) child(key string) tree {
	node, _ := t[key].(map[string]any)
	return node
}

func (t tree) field(name string) tree { return t.child("f:" + name) }

func (t tree) leaf() bool { return t != nil && len(t) == 0 }

// element is one owned item of a list that merges by key or by value.
type element struct {
	id   any
	node tree
}

func (t tree) elements() []element {
	var names []string
	for name := range t {
		if strings.HasPrefix(name, "k:") || strings.HasPrefix(name, "v:") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	var all []element
	for _, name := range names {
		var id any
		if utiljson.Unmarshal([]byte(name[2:]), &id) == nil {
			all = append(all, element{id, t.child(name)})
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

func (t tree) item(item any) tree {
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

// owners returns the fields that manager has applied, and those of every entry.
func owners(live map[string]any, manager string) (ours tree, all []tree) {
	meta, _ := live["metadata"].(map[string]any)
	entries, _ := meta["managedFields"].([]any)
	for _, entry := range entries {
		entry, _ := entry.(map[string]any)
		set := tree(entry).child("fieldsV1")
		all = append(all, set)
		if entry["manager"] == manager && entry["operation"] == "Apply" && entry["subresource"] == nil {
			ours = set
		}
	}
	return ours, all
}
