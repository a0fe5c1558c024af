package inplace

import (
	"maps"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// merger works out what the server makes of an apply, which it does not tell when it refuses one.
type merger struct {
	// dropped has the paths that we owned alone and desire no more.
	dropped *fieldpath.Set
}

// merge fills n, whose place and owners are set, from the desired and the live value.
func (m merger) merge(n *node, desired, live any) *node {
	n.value, n.added = live, n.desired && live == nil
	if n.desired {
		n.value = desired
	}
	// managedFields do not show whether an unowned value is atomic, so a desired one is merged part by part.
	if !n.owners.granular() && (len(n.owners) > 0 || !n.desired) {
		return n
	}
	switch live := live.(type) {
	case map[string]any:
		if fields, ok := desired.(map[string]any); ok || !n.desired {
			m.mergeFields(n, fields, live)
		}
	case []any:
		items, ok := desired.([]any)
		if keys, keyed := keysOf(n.owners, items, live); keyed && (ok || !n.desired) {
			m.mergeItems(n, keys, items, live)
		}
	}
	return n
}

func (m merger) mergeFields(n *node, desired, live map[string]any) {
	n.shape = mapping
	names := slices.AppendSeq(slices.Collect(maps.Keys(desired)), maps.Keys(live))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		_, wanted := desired[name]
		child := n.child(fieldpath.FieldNameElement(name), wanted)
		if !wanted && child.owners.onlyUs() && !child.isKey() {
			m.dropped.Insert(child.path())
			continue
		}
		n.children = append(n.children, m.merge(child, desired[name], live[name]))
	}
}

// mergeItems puts the desired items in their order. Each other item stays behind the one that it followed.
func (m merger) mergeItems(n *node, keys listKeys, desired, live []any) {
	n.shape = list
	ours := make([]*node, len(desired))
	behind := map[int][]*node{}
	last := -1
	for _, item := range live {
		child := n.child(keys.stepTo(item), false)
		i := slices.IndexFunc(desired, func(want any) bool { return keys.match(want, item, child.owners) })
		switch {
		case i >= 0:
			child.desired = true
			ours[i], last = m.merge(child, desired[i], item), i
		case child.owners.includeUs() && !slices.ContainsFunc(child.owners, func(o owner) bool { return o.whole && !o.ours }):
			m.dropped.Insert(child.path())
		default:
			behind[last] = append(behind[last], m.merge(child, nil, item))
		}
	}
	n.children = behind[-1]
	for i, child := range ours {
		if child == nil {
			child = m.merge(n.child(keys.stepTo(desired[i]), true), desired[i], nil)
		}
		n.children = append(append(n.children, child), behind[i]...)
	}
}

// listKeys has the fields that tell the items of a list apart. A set of scalars has none.
type listKeys []string

// keysOf returns a list's keys, or false if the list is atomic. A list that nobody owns,
// as when a webhook has added it, is taken to be keyed by name if all its items have one.
func keysOf(own owners, desired, live []any) (listKeys, bool) {
	step, owned := own.anyStep()
	if !owned {
		return listKeys{"name"}, len(desired) > 0 && !slices.ContainsFunc(slices.Concat(desired, live), func(item any) bool {
			fields, _ := item.(map[string]any)
			return fields["name"] == nil
		})
	}
	return keysAt(step), step.Key != nil || step.Value != nil
}

// keysAt returns the keys by which a step names an item.
func keysAt(step fieldpath.PathElement) listKeys {
	if step.Key == nil {
		return nil
	}
	var keys listKeys
	for _, field := range *step.Key {
		keys = append(keys, field.Name)
	}
	return keys
}

func (keys listKeys) stepTo(item any) fieldpath.PathElement {
	if keys == nil {
		return fieldpath.ValueElement(value.NewValueInterface(item))
	}
	fields, _ := item.(map[string]any)
	var key value.FieldList
	for _, name := range keys {
		if field, ok := fields[name]; ok {
			key = append(key, value.Field{Name: name, Value: value.NewValueInterface(field)})
		}
	}
	return fieldpath.PathElement{Key: &key}
}

// match allows the desired item to lack a key that has its default value in the live one.
func (keys listKeys) match(desired, live any, own owners) bool {
	if keys == nil {
		return equal(desired, live)
	}
	want, _ := desired.(map[string]any)
	have, _ := live.(map[string]any)
	for _, name := range keys {
		if field, given := want[name]; given && !equal(field, have[name]) {
			return false
		} else if !given && len(own.field(name)) > 0 && (name != "protocol" || have[name] != "TCP") {
			return false
		}
	}
	return true
}

func equal(a, b any) bool {
	return value.Equals(value.NewValueInterface(a), value.NewValueInterface(b))
}
