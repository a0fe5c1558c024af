package fields

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/internal/body"
)

// Drift sums up how a live object differs from an applied body.
type Drift struct {
	// Sum is 0 if applying the body would change nothing. Otherwise it is a hash
	// of the differences, so that those that the server itself makes can be recognized.
	Sum uint64
	// Owned is true if a field that the manager still owns has another value,
	// which is not what an edit by someone else looks like.
	Owned bool
}

// Compare looks at values and at ownership. Values alone miss a key added to an
// atomic map and a field that must go; ownership alone misses a reordered list
// and a write under the same manager's name.
func Compare(h body.Hasher, want, live map[string]any, manager string) Drift {
	ours := appliedBy(live, manager)
	// These are never listed as owned.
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
	c := comparison{h: h}
	c.object(place{own: ours}, want, live)
	return c.Drift
}

type comparison struct {
	Drift
	h body.Hasher
}

// place is a position in the walk.
type place struct {
	path uint64
	own  *tree
	// atomic is set inside a value that is owned as a whole; quantity where "1000m" equals "1".
	atomic, quantity bool
}

func (c *comparison) note(path uint64, got any) { c.Sum += c.h.Join(path, c.h.Value(got)) }

func (c *comparison) value(at place, want, got any) {
	if !at.atomic && at.own == nil {
		c.note(at.path, got)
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
		if want != nil && !omitted && !sameScalar(want, got) && !(at.quantity && sameQuantity(want, got)) { //nolint:staticcheck // reads better than its negation
			c.Owned = true
			c.note(at.path, got)
		}
	}
}

func (c *comparison) object(at place, want, got map[string]any) {
	for key, value := range want {
		next := place{path: c.h.Join(at.path, c.h.Value(key)), atomic: at.atomic, quantity: at.quantity || holdsQuantities(key)}
		if !at.atomic {
			next.own = at.own.field(key)
		}
		c.value(next, value, got[key])
	}
	at.own.steps(func(step fieldpath.PathElement) {
		if step.FieldName != nil {
			if _, wanted := want[*step.FieldName]; !wanted {
				c.note(at.path, *step.FieldName)
			}
		}
	})
}

func (c *comparison) atomicList(at place, want, got []any) {
	if len(want) != len(got) {
		c.Owned = true
		c.note(at.path, got)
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
		if j <= last {
			c.note(path, got)
			continue
		}
		last = j
		c.value(place{path: path, own: e.node, quantity: at.quantity}, want[i], got[j])
	}
}

func holdsQuantities(key string) bool {
	switch key {
	case "limits", "requests", "hard", "capacity", "sizeLimit", "overhead", "target", "divisor":
		return true
	}
	return false
}

func sameQuantity(want, got any) bool {
	a, b := fmt.Sprint(want), fmt.Sprint(got)
	// A long exponent would take minutes to compare.
	if len(a) > 20 || len(b) > 20 || strings.ContainsAny(a+b, "eE") {
		return false
	}
	x, errX := resource.ParseQuantity(a)
	y, errY := resource.ParseQuantity(b)
	return errX == nil && errY == nil && x.Cmp(y) == 0
}
