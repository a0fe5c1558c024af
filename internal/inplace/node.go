package inplace

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

type shape int

const (
	// atom is a value that is kept or removed as a whole.
	atom shape = iota
	mapping
	list
)

// node is a place in the merged object.
type node struct {
	parent *node
	step   fieldpath.PathElement
	owners owners
	// desired says that the desired object has this place. ignored says that the caller leaves it to others.
	desired, ignored bool
	// added says that the live object lacks it.
	added bool

	shape    shape
	value    any
	children []*node
}

// removal is a set of places to leave out.
type removal = sets.Set[*node]

func (n *node) child(step fieldpath.PathElement, desired bool) *node {
	return &node{parent: n, step: step, owners: n.owners.at(step), desired: desired}
}

// name is "" for an item of a list.
func (n *node) name() string {
	if n.step.FieldName == nil {
		return ""
	}
	return *n.step.FieldName
}

func (n *node) path() fieldpath.Path {
	if n.parent == nil {
		return nil
	}
	return append(n.parent.path(), n.step)
}

func (n *node) isKey() bool {
	key := n.parent.step.Key
	return key != nil && slices.ContainsFunc(*key, func(f value.Field) bool { return f.Name == n.name() })
}

func (n *node) within(outer *node) bool {
	return n != nil && (n == outer || n.parent.within(outer))
}

func (n *node) remaining(without removal) []*node {
	return slices.DeleteFunc(slices.Clone(n.children), without.Has)
}

// render shares its atoms with the desired and the live object.
func (n *node) render(without removal) any {
	switch n.shape {
	case mapping:
		fields := map[string]any{}
		for _, child := range n.remaining(without) {
			fields[child.name()] = child.render(without)
		}
		return fields
	case list:
		items := []any{}
		for _, child := range n.remaining(without) {
			items = append(items, child.render(without))
		}
		return items
	}
	return n.value
}

// markIgnored takes the rendered value with the ignored fields removed from it.
func (n *node) markIgnored(rest any) {
	fields, _ := rest.(map[string]any)
	items, _ := rest.([]any)
	for i, child := range n.children {
		value, present := fields[child.name()]
		if i < len(items) {
			value, present = items[i], true
		}
		child.ignored = !present
		child.markIgnored(value)
	}
}

// extras returns the outermost places below n that the desired object does not have.
func (n *node) extras() []*node {
	var all []*node
	for _, child := range n.children {
		if child.desired {
			all = append(all, child.extras()...)
		} else {
			all = append(all, child)
		}
	}
	return all
}

// additions returns the outermost places below n that only the desired object has.
func (n *node) additions() []*node {
	var all []*node
	for _, child := range n.children {
		if child.added {
			all = append(all, child)
		} else {
			all = append(all, child.additions()...)
		}
	}
	return all
}

// under reports whether n is, or lies in, a field of that name.
func (n *node) under(name string) bool { return n != nil && (n.name() == name || n.parent.under(name)) }

// parts returns the children of an extra that can be removed one by one. Of a list item, only its
// own lists count: removing another field, such as a port's name, would leave an item that nobody wrote.
func (n *node) parts() []*node {
	return slices.DeleteFunc(slices.Clone(n.children), func(child *node) bool { return n.parent.shape == list && child.shape != list })
}

// locate follows a path in the server's notation as far as it goes. Some name
// fields as the server calls them internally, or a field that is missing.
func (n *node) locate(path string, without removal) *node {
	path = strings.TrimPrefix(path, ".")
	var best *node
	rest := path
	for i, child := range n.remaining(without) {
		name := child.name()
		if n.shape == list {
			name = strconv.Itoa(i)
		}
		after, found := strings.CutPrefix(path, "["+name+"]")
		if !found {
			after, found = strings.CutPrefix(path, name)
		}
		// A key may have dots in it, so the longest match counts.
		if found && len(after) < len(rest) && (after == "" || after[0] == '.' || after[0] == '[') {
			best, rest = child, after
		}
	}
	if best == nil {
		return n
	}
	return best.locate(rest, without)
}
