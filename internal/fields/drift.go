package fields

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/object"
)

// Drift sums up how a live object differs from an applied body.
type Drift struct {
	// Sum is 0 if applying the body would change nothing. Otherwise it is a hash
	// of the differences, so that those that the server itself makes can be recognized.
	Sum uint64
	// Owned is true if a field that the manager still owns has another value,
	// which is not what an edit by someone else looks like.
	Owned bool
	// Edited is true if some difference cannot be the work of admission, which leaves the manager its fields.
	Edited bool
}

// Compare looks at values and at ownership. Values alone miss a key added to an
// atomic map and a field that must go; ownership alone misses a reordered list
// and a write under the same manager's name.
func Compare(h body.Hasher, want, live map[string]any, manager string) Drift {
	ours := appliedBy(live, manager)
	gk := (&unstructured.Unstructured{Object: want}).GroupVersionKind().GroupKind()
	// The values of a Secret are not in its digest, so only this comparison tells that one was emptied.
	c := comparison{h: h, live: live, builtIn: object.IsBuiltIn(gk.Group), exact: gk == object.Secret}
	c.object(place{own: ours}, withoutIdentity(want), live)
	return c.Drift
}

// withoutIdentity returns a shallow copy without the fields that are never listed as owned.
func withoutIdentity(want map[string]any) map[string]any {
	want = maps.Clone(want)
	delete(want, "apiVersion")
	delete(want, "kind")
	if meta, ok := want["metadata"].(map[string]any); ok {
		meta = maps.Clone(meta)
		for _, key := range []string{"name", "namespace", "uid", "resourceVersion"} {
			delete(meta, key)
		}
		want["metadata"] = meta
	}
	return want
}

type comparison struct {
	Drift
	h    body.Hasher
	live map[string]any
	// trail is the path from the root of live to the current place.
	trail []trailStep
	// builtIn means that the server stores no empty list, and, unless exact is set, may take an empty value for an unset one.
	builtIn, exact bool
}

// trailStep is one step down from a value: to a list's item if item is set, and else to a map's key.
type trailStep struct {
	key  string
	item any
}

// place is a position in the walk.
type place struct {
	path uint64
	own  tree
	// atomic is set inside a value that is owned as a whole. quantity is set where "1000m" equals "1".
	atomic, quantity bool
}

func (c *comparison) note(path uint64, got any) {
	c.Edited = true
	c.noteRewritten(path, got)
}

func (c *comparison) noteRewritten(path uint64, got any) { c.Sum += c.h.Join(path, c.h.Value(got)) }

func (c *comparison) value(at place, want, got any) {
	if !at.atomic && at.own == nil {
		c.unowned(at, want, got)
		return
	}
	switch want := want.(type) {
	case map[string]any:
		at.atomic = at.atomic || at.own.leaf()
		fields, _ := got.(map[string]any)
		c.object(at, want, fields)
	case []any:
		items, _ := got.([]any)
		if at.atomic = at.atomic || at.own.leaf(); at.atomic {
			c.atomicList(at, want, items)
		} else {
			c.mergedList(at, want, items)
		}
	default:
		// The server omits a zero value that it still lists as owned.
		omitted := got == nil && (want == "" || want == false || want == int64(0))
		if want != nil && !omitted && !sameScalar(want, got) && !(at.quantity && sameQuantity(want, got)) {
			c.changed(at, got, want == "")
		}
	}
}

// changed notes that a field that we own has another value. If we sent an empty value for
// a built-in kind, the other value is the server's default, and so is not drift.
func (c *comparison) changed(at place, got any, empty bool) {
	c.Owned = true
	if !empty || !c.builtIn || c.exact {
		c.noteRewritten(at.path, got)
	}
}

// unowned judges a desired value that we do not own. Some cannot be owned: an empty list
// that merges by key, a null that the schema does not allow, and a map of only those.
func (c *comparison) unowned(at place, want, got any) {
	switch want := want.(type) {
	case nil:
		if got == nil {
			return
		}
	case []any:
		if items, isList := got.([]any); len(want) == 0 && (isList || c.builtIn) && (len(items) == 0 || !c.ownedWhole()) {
			return
		}
	case map[string]any:
		if fields, isMap := got.(map[string]any); len(want) > 0 && (isMap || c.builtIn) && (len(fields) == 0 || !c.ownedWhole()) {
			c.object(at, want, fields)
			return
		}
	}
	c.note(at.path, got)
}

// ownedWhole reports whether a manager has the current place as an atomic value.
func (c *comparison) ownedWhole() bool {
	return slices.ContainsFunc(managedFields(c.live), func(entry map[string]any) bool {
		t := treeOf(entry)
		for _, s := range c.trail {
			if s.item != nil {
				t = t.item(s.item)
			} else {
				t = t.field(s.key)
			}
		}
		return t.leaf()
	})
}

func (c *comparison) descend(s trailStep, at place, want, got any) {
	c.trail = append(c.trail, s)
	c.value(at, want, got)
	c.trail = c.trail[:len(c.trail)-1]
}

func (c *comparison) object(at place, want, got map[string]any) {
	for key, value := range want {
		next := place{path: c.h.Join(at.path, c.h.Value(key)), atomic: at.atomic, quantity: at.quantity || holdsQuantities(key)}
		if !at.atomic {
			next.own = at.own.field(key)
		}
		c.descend(trailStep{key: key}, next, value, got[key])
	}
	for name := range at.own.fieldNames {
		if _, wanted := want[name]; !wanted {
			c.note(at.path, name)
		}
	}
}

func (c *comparison) atomicList(at place, want, got []any) {
	if len(want) != len(got) {
		c.changed(at, got, len(want) == 0)
		return
	}
	for i := range want {
		c.value(place{path: c.h.Join(at.path, uint64(i)), atomic: true, quantity: at.quantity}, want[i], got[i])
	}
}

// mergedList lets others add items, but ours must keep their order.
func (c *comparison) mergedList(at place, want, got []any) {
	free := at.own.elements()
	matched := make([]*element, len(want))
	for _, defaults := range []bool{false, true} {
		for i, item := range want {
			if matched[i] != nil {
				continue
			}
			if j := slices.IndexFunc(free, func(e element) bool { return e.names(item, defaults) }); j >= 0 {
				e := free[j]
				matched[i], free = &e, slices.Delete(free, j, j+1)
			}
		}
	}
	for _, e := range free {
		c.note(at.path, e.id)
	}
	last := -1
	for i, e := range matched {
		path := c.h.Join(at.path, uint64(i))
		j := -1
		if e != nil {
			j = slices.IndexFunc(got, func(item any) bool { return e.names(item, true) })
		}
		if e != nil && j < 0 {
			c.noteRewritten(path, got)
			continue
		}
		if j <= last {
			c.note(path, got)
			continue
		}
		last = j
		c.descend(trailStep{item: got[j]}, place{path: path, own: e.node, quantity: at.quantity}, want[i], got[j])
	}
}

func holdsQuantities(key string) bool {
	switch key {
	case "limits", "requests", "hard", "capacity", "sizeLimit", "overhead", "target", "divisor",
		"max", "min", "default", "defaultRequest", "maxLimitRequestRatio":
		return true
	}
	return false
}

func sameQuantity(want, got any) bool {
	a, b := fmt.Sprint(want), fmt.Sprint(got)
	if !isShortQuantity(a) || !isShortQuantity(b) {
		return false
	}
	x, errX := resource.ParseQuantity(a)
	y, errY := resource.ParseQuantity(b)
	return errX == nil && errY == nil && x.Cmp(y) == 0
}

// isShortQuantity rules out a long exponent, which would take minutes to compare.
func isShortQuantity(text string) bool { return len(text) <= 20 && !strings.ContainsAny(text, "eE") }
