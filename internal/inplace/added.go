package inplace

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/internal/keys"
)

// This file finds what other managers have added to a Pod template.

// AddedByOthers returns the places below template that are neither desired nor ignored, and that a manager other than ours owns.
func (c Change) AddedByOthers(template, ours []string) []fieldpath.Path {
	own, err := c.owners()
	if err != nil {
		return nil // the server stores no such entry
	}
	for i := range own {
		own[i].ours = own[i].ours || slices.Contains(ours, own[i].manager)
	}
	at, _ := c.merged(own)
	for _, name := range template {
		at = at.find(fieldpath.FieldNameElement(name))
	}
	return at.addedByOthers()
}

func (n *node) addedByOthers() []fieldpath.Path {
	switch {
	case n == nil || n.ignored:
		return nil
	case n.desired:
	case len(n.owners.others()) == 0 || n.isKey() || slices.Contains(keys.RestartStamps, n.name()):
		return nil
	case n.shape == atom:
		return []fieldpath.Path{n.path()}
	case n.parent.shape == list:
		// An item goes whole or not at all. If only a part of it is theirs, a webhook has added it.
		if slices.ContainsFunc(n.owners, func(o owner) bool { return o.whole && !o.ours }) {
			return []fieldpath.Path{n.path()}
		}
		return nil
	}
	var all []fieldpath.Path
	for _, child := range n.children {
		all = append(all, child.addedByOthers()...)
	}
	return all
}

// find returns the child at that step, or nil. n may be nil.
func (n *node) find(step fieldpath.PathElement) *node {
	if n == nil {
		return nil
	}
	i := slices.IndexFunc(n.children, func(child *node) bool { return child.step.Equals(step) })
	if i < 0 {
		return nil
	}
	return n.children[i]
}

// remove takes out the place at path, and each undesired map or list that this leaves empty.
func (n *node) remove(path fieldpath.Path) {
	child := n.find(path[0])
	if child == nil {
		return
	}
	if len(path) > 1 {
		child.remove(path[1:])
	}
	if len(path) == 1 || len(child.children) == 0 && !child.desired {
		n.children = slices.DeleteFunc(n.children, func(other *node) bool { return other == child })
	}
}

// Gone returns the paths at which after no longer has the value that before has, or nil.
func Gone(paths []fieldpath.Path, before, after *unstructured.Unstructured) []fieldpath.Path {
	var gone []fieldpath.Path
	for _, path := range paths {
		if !reflect.DeepEqual(valueAt(before.Object, path), valueAt(after.Object, path)) {
			gone = append(gone, path)
		}
	}
	return gone
}

func valueAt(value any, path fieldpath.Path) any {
	for _, step := range path {
		if step.FieldName != nil {
			fields, _ := value.(map[string]any)
			value = fields[*step.FieldName]
			continue
		}
		items, _ := value.([]any)
		i := slices.IndexFunc(items, func(item any) bool { return keysAt(step).stepTo(item).Equals(step) })
		if i < 0 {
			return nil
		}
		value = items[i]
	}
	return value
}
