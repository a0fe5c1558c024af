package fields

import (
	"fmt"
	"slices"
)

// Leave edits want so that applying it leaves the fields at the paths as they
// are in live. With a nil live it just removes them.
//
// Omitting a field is not enough: an apply deletes what its manager alone owned,
// and replaces an atomic value whole. There, the live value is sent.
func Leave(paths []Path, want, live map[string]any, manager string) {
	if len(paths) == 0 {
		return
	}
	own := ownership{ours: appliedBy(live, manager)}
	for _, entry := range managedFields(live) {
		own.all = append(own.all, treeOf(entry))
	}
	for _, path := range paths {
		leave(path, want, live, own)
	}
}

// openMaps are valid with any subset of their keys, so we can send one that has only an ignored key.
// Any other map that the desired object has dropped is removed whole, as a part of it may be invalid.
var openMaps = []string{"metadata", "labels", "annotations", "data", "binaryData", "nodeSelector"}

type ownership struct {
	ours   tree
	all    []tree
	atomic bool
}

func (o ownership) descend(step func(tree) tree) ownership {
	next := ownership{ours: step(o.ours), atomic: o.atomic || slices.ContainsFunc(o.all, tree.leaf)}
	for _, t := range o.all {
		next.all = append(next.all, step(t))
	}
	return next
}

func leave(path Path, want, live any, own ownership) {
	at := path[0]
	if at.list {
		wanted, _ := want.([]any)
		items, _ := live.([]any)
		for i, item := range wanted {
			if at.selects(item) {
				twin := twinOf(item, i, items, at.key)
				// An item that is new to a live object is created with the field, as a new object is.
				if twin != nil || live == nil {
					leave(path[1:], item, twin, own.descend(func(t tree) tree { return t.item(twin) }))
				}
			}
		}
		return
	}
	wanted, _ := want.(map[string]any)
	fields, _ := live.(map[string]any)
	own = own.descend(func(t tree) tree { return t.field(at.key) })
	if len(path) > 1 {
		inner, added := wanted[at.key], map[string]any{}
		if inner == nil && slices.Contains(openMaps, at.key) {
			inner = added
		}
		leave(path[1:], inner, fields[at.key], own)
		if len(added) > 0 && wanted != nil {
			wanted[at.key] = added
		}
		return
	}
	defer at.restoreExceptions(wanted, wanted[at.key])
	delete(wanted, at.key)
	if value, present := fields[at.key]; present && wanted != nil && (own.atomic || own.ours != nil) {
		wanted[at.key] = ownedPart(value, own.ours)
	}
}

// selects reports whether s stands for that item of a list.
func (s segment) selects(item any) bool {
	fields, _ := item.(map[string]any)
	return s.list && (s.key == "" || fields[s.key] != nil && fmt.Sprint(fields[s.key]) == s.value)
}

// twinOf finds the live item for a desired one: by the path's key, else by name, else by position.
func twinOf(item any, position int, items []any, key string) any {
	if key == "" {
		key = "name"
	}
	fields, _ := item.(map[string]any)
	if fields[key] != nil {
		position = slices.IndexFunc(items, func(other any) bool {
			theirs, _ := other.(map[string]any)
			return sameScalar(fields[key], theirs[key])
		})
	}
	if position < 0 || position >= len(items) {
		return nil
	}
	return items[position]
}

// Applied returns the part of live that manager has applied.
func Applied(live map[string]any, manager string) map[string]any {
	ours := appliedBy(live, manager)
	if ours == nil || ours.leaf() {
		return map[string]any{}
	}
	return ownedPart(live, ours).(map[string]any)
}

// ownedPart leaves out what others have added to a value, so that we do not claim it.
func ownedPart(value any, ours tree) any {
	if ours == nil || ours.leaf() {
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		part := map[string]any{}
		for key, field := range value {
			if node := ours.field(key); node != nil {
				part[key] = ownedPart(field, node)
			}
		}
		return part
	case []any:
		part, elements := []any{}, ours.elements()
		for _, item := range value {
			if node := itemIn(elements, item); node != nil {
				part = append(part, ownedPart(item, node))
			}
		}
		return part
	}
	return value
}
