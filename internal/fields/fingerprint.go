package fields

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/reconcilekit/reconcilekit/internal/body"
)

// Fingerprint is hashes of the fields that a manager has applied to a live object.
// It can show later that a body needs no apply, without the live object at hand.
//
// It is a tree, with each node before its descendants.
type Fingerprint []hashed

type hashed struct {
	// value is a scalar's hash, or one of the shapes.
	value uint64
	// key is the hash of a field's name.
	key         uint32
	descendants uint32
}

// The shapes of a node that is no scalar.
const (
	// shapeZero is a zero value, or one that is owned and absent, since the server omits those.
	shapeZero uint64 = iota
	// shapeOwnedMap has the owned fields only; shapeWholeMap has defaults too.
	shapeOwnedMap
	shapeWholeMap
	shapeList
	// shapeBroken matches nothing.
	shapeBroken
)

// FingerprintOf returns the fingerprint of what manager has applied to live.
func FingerprintOf(h body.Hasher, live map[string]any, manager string) Fingerprint {
	ours := appliedBy(live, manager)
	if ours == nil {
		return nil
	}
	p := fingerprinter{h: h}
	p.add("", ours, live, false)
	return slices.Clone(p.nodes) // without spare capacity
}

type fingerprinter struct {
	h     body.Hasher
	nodes Fingerprint
}

// add appends a value. own is nil inside one that is owned as a whole.
func (p *fingerprinter) add(key string, own tree, value any, quantity bool) {
	at := len(p.nodes)
	p.nodes = append(p.nodes, hashed{key: uint32(p.h.Value(key))})
	quantity = quantity || holdsQuantities(key)
	whole, shape := own == nil || own.leaf(), shapeBroken
	switch value := value.(type) {
	case map[string]any:
		shape = shapeOwnedMap
		if whole {
			shape = shapeWholeMap
			for name, field := range value {
				p.add(name, nil, field, quantity)
			}
		}
		for name := range own.fieldNames {
			p.add(name, own.field(name), value[name], quantity)
		}
	case []any:
		elements, found := own.elements(), 0
		for _, item := range value {
			if whole {
				p.add("", nil, item, quantity)
			} else if i := slices.IndexFunc(elements, func(e element) bool { return e.names(item, false) }); i >= 0 {
				p.add("", elements[i].node, item, quantity)
				found++
			}
		}
		if found == len(elements) {
			shape = shapeList
		}
	default:
		if whole {
			shape = scalarHash(p.h, value, quantity)
		}
	}
	p.nodes[at].value, p.nodes[at].descendants = shape, uint32(len(p.nodes)-at-1)
}

func scalarHash(h body.Hasher, value any, quantity bool) uint64 {
	if value == nil || value == "" || value == false || value == int64(0) {
		return shapeZero
	}
	if quantity {
		if text := fmt.Sprint(value); isShortQuantity(text) {
			if q, err := resource.ParseQuantity(text); err == nil {
				value = q.String()
			}
		}
	}
	return h.Join(0, h.Value(value))
}

// ignored stands for an ignored field in a body. It holds the keys of that map that are not ignored, if any.
type ignored map[string]any

// Matches reports whether applying want, with the ignored fields left alone,
// would change nothing. If it is false, only [Compare] can tell. It edits want.
func (f Fingerprint) Matches(h body.Hasher, want map[string]any, ignore []Path) bool {
	for _, path := range ignore {
		markIgnored(path, want)
	}
	return len(f) > 0 && f.matches(h, withoutIdentity(want), false)
}

func markIgnored(path Path, want any) {
	at := path[0]
	items, _ := want.([]any)
	for _, item := range items {
		if at.selects(item) {
			markIgnored(path[1:], item)
		}
	}
	switch fields, _ := want.(map[string]any); {
	case at.list || fields == nil:
	case len(path) > 1:
		if fields[at.key] == nil && slices.Contains(openMaps, at.key) && len(path) == 2 {
			fields[at.key] = ignored(nil)
		}
		markIgnored(path[1:], fields[at.key])
	default:
		values, _ := fields[at.key].(map[string]any)
		if earlier, ok := fields[at.key].(ignored); ok {
			values = earlier
		}
		rest := maps.Clone(values)
		maps.DeleteFunc(rest, func(key string, _ any) bool { return !strings.Contains("]"+at.except, "]"+key+"]") })
		fields[at.key] = ignored(rest)
	}
}

// children yields the trees below f's root.
func (f Fingerprint) children() (all []Fingerprint) {
	for rest := f[1:]; len(rest) > 0; rest = rest[rest[0].descendants+1:] {
		all = append(all, rest[:rest[0].descendants+1])
	}
	return all
}

func (f Fingerprint) matches(h body.Hasher, want any, quantity bool) bool {
	shape := f[0].value
	switch want := want.(type) {
	case ignored:
		return len(want) == 0 || f.hasFields(h, want, false, quantity)
	case map[string]any:
		mayBeMap := shape == shapeOwnedMap || shape == shapeWholeMap || shape == shapeZero
		return mayBeMap && f.hasFields(h, want, shape == shapeOwnedMap, quantity)
	case []any:
		return (shape == shapeList || shape == shapeZero) &&
			slices.EqualFunc(f.children(), want, func(item Fingerprint, want any) bool { return item.matches(h, want, quantity) })
	default:
		return shape == scalarHash(h, want, quantity)
	}
}

// hasFields reports whether f has all of want's fields and, if exactly is set, no others.
func (f Fingerprint) hasFields(h body.Hasher, want map[string]any, exactly, quantity bool) bool {
	children := f.children()
	byKey := make(map[uint32]Fingerprint, len(children))
	for _, child := range children {
		byKey[child[0].key] = child
	}
	found := 0
	for name, value := range want {
		child, present := byKey[uint32(h.Value(name))]
		rest, isIgnored := value.(ignored)
		switch {
		case present:
			found++
		case f[0].value == shapeWholeMap, isIgnored && len(rest) == 0:
			child = Fingerprint{{}} // absent, which will do for a zero value
		default:
			return false
		}
		if !child.matches(h, value, quantity || holdsQuantities(name)) {
			return false
		}
	}
	return !exactly || found == len(children)
}

// OtherManagers returns the names of live's field managers, except for manager's own apply and for subresources.
func OtherManagers(live map[string]any, manager string) (names []string) {
	for _, entry := range managedFields(live) {
		if name, _ := entry["manager"].(string); entry["subresource"] == nil && (name != manager || entry["operation"] != "Apply") {
			names = append(names, name)
		}
	}
	return names
}
