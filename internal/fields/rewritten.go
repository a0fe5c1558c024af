package fields

import "slices"

// KeepOwned gives each field of want that manager owns the value that it has in live. Others lose
// a field to whoever edits it, so one that is still ours and has another value is the work of admission.
func KeepOwned(want, live map[string]any, manager string) {
	keepOwned(want, live, appliedBy(live, manager))
}

func keepOwned(want, live any, own tree) any {
	if own == nil || live == nil {
		return want
	}
	switch want := want.(type) {
	case map[string]any:
		if own.leaf() && len(want) > 0 {
			return live
		}
		fields, _ := live.(map[string]any)
		for key, value := range want {
			want[key] = keepOwned(value, fields[key], own.field(key))
		}
		return want
	case []any:
		if own.leaf() && len(want) > 0 {
			return live
		}
		items, _ := live.([]any)
		for _, e := range own.elements() {
			named := func(item any) bool { return e.names(item, true) }
			if i, j := slices.IndexFunc(want, named), slices.IndexFunc(items, named); i >= 0 && j >= 0 {
				want[i] = keepOwned(want[i], items[j], e.node)
			}
		}
		return want
	}
	return live
}
