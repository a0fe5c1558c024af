package inplace

import (
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/internal/fields"
)

// owner is what one entry of managedFields has at one place in an object.
type owner struct {
	manager string
	// ours is true for the applier, and for the managers whose fields it takes over.
	applier, ours bool
	// subresource is true for a write to the status or the scale.
	subresource bool
	// whole says that it owns the place itself, and below is what it owns inside, or nil.
	whole bool
	below *fieldpath.Set
}

// owners has the entries that own something at or below a place. They are all
// that is known of the schema: which lists have keys, and which values are atomic.
type owners []owner

func (c Change) owners() (owners, error) {
	var all owners
	for _, entry := range c.Live.GetManagedFields() {
		set, err := fields.ReadEntry(entry)
		if err != nil {
			return nil, err
		}
		applier := fields.IsApplier(entry, c.Manager)
		ours := applier || entry.Subresource == "" && slices.Contains(c.Earlier, entry.Manager)
		all = append(all, owner{manager: entry.Manager, applier: applier, ours: ours, subresource: entry.Subresource != "", below: set})
	}
	return all, nil
}

func (all owners) at(step fieldpath.PathElement) owners {
	var found owners
	for _, o := range all {
		if o.below == nil {
			continue
		}
		o.whole = o.below.Members.Has(step)
		o.below, _ = o.below.Children.Get(step)
		if o.whole || o.below != nil {
			found = append(found, o)
		}
	}
	return found
}

func (all owners) field(names ...string) owners {
	for _, name := range names {
		all = all.at(fieldpath.FieldNameElement(name))
	}
	return all
}

func (all owners) includeUs() bool {
	return slices.ContainsFunc(all, func(o owner) bool { return o.ours })
}

func (all owners) onlyUs() bool { return len(all) > 0 && len(all.others()) == 0 }

func (all owners) others() []string {
	var names []string
	for _, o := range all {
		if !o.ours && !slices.Contains(names, o.manager) {
			names = append(names, o.manager)
		}
	}
	return names
}

// granular reports whether the parts of the value are known to have owners of their own.
func (all owners) granular() bool {
	return slices.ContainsFunc(all, func(o owner) bool { return o.below != nil })
}

// anyStep returns a step into the value that someone owns.
func (all owners) anyStep() (fieldpath.PathElement, bool) {
	for _, o := range all {
		if o.below == nil {
			continue
		}
		for step := range o.below.Members.All() {
			return step, true
		}
		for step := range o.below.Children.All() {
			return step, true
		}
	}
	return fieldpath.PathElement{}, false
}
