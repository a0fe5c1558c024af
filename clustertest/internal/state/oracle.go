package state

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Oracle knows which names and values are generated. The zero value knows only
// of UIDs, times, the namespace and metadata.generateName.
type Oracle struct {
	stable sets.Set[ID]
	// stems has, by kind, what comes before the generated part of a name.
	stems map[string][]string
	// values has fields whose value is generated, and shapes those whose keys or length are.
	values, shapes map[ID]sets.Set[string]
	// reissued has the generated values that an undisturbed run replaces.
	reissued sets.Set[location]
}

// Learn takes whatever differs between two undisturbed runs, step by step, for generated.
func Learn(a, b []Snapshot) *Oracle {
	o := &Oracle{stems: map[string][]string{}}
	inA, inB := o.ids(a), o.ids(b)
	o.stable = inA.Intersection(inB)
	for id := range inA.Difference(inB) {
		stem, found := "", false
		for other := range inB.Difference(inA) {
			if other.Kind == id.Kind {
				stem, found = max(stem, commonStem(id.Name, other.Name)), true
			}
		}
		if found {
			o.stems[id.Kind] = append(o.stems[id.Kind], stem)
		}
	}

	values, shapes := map[ID]sets.Set[string]{}, map[ID]sets.Set[string]{}
	for step := range a {
		others := o.view(b[step])
		for id, objs := range o.view(a[step]) {
			if values[id] == nil {
				values[id], shapes[id] = sets.New[string](), sets.New[string]()
			}
			for _, c := range pair(objs, others[id]) {
				for _, path := range differing(c.want, c.got) {
					if c.want[path] != "" && c.got[path] != "" {
						values[id].Insert(path)
					} else {
						shapes[id].Insert(above(path))
					}
				}
			}
		}
	}
	o.values, o.shapes = values, shapes
	o.reissued = o.findReissued(a)
	return o
}

// commonStem ends at a separator, as two random suffixes may begin alike.
func commonStem(a, b string) string {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return a[:strings.LastIndexAny(a[:n], "-./")+1]
}

func (o *Oracle) ids(run []Snapshot) sets.Set[ID] {
	all := sets.New[ID]()
	for _, s := range run {
		for _, obj := range s.Objects {
			all.Insert(o.ID(s.Namespace, obj))
		}
	}
	return all
}

// ID names an object of the run that has the namespace.
func (o *Oracle) ID(namespace string, obj *unstructured.Unstructured) ID {
	name := obj.GetName()
	if stem := obj.GetGenerateName(); stem != "" {
		name = stem + "*"
	}
	if in := obj.GetNamespace(); in != "" && in != namespace {
		name = in + "/" + name
	}
	id := ID{obj.GetKind(), strings.ReplaceAll(name, namespace, "<namespace>")}
	if o.stable.Has(id) {
		return id
	}
	longest := -1
	for _, stem := range o.stems[id.Kind] {
		if strings.HasPrefix(id.Name, stem) {
			longest = max(longest, len(stem))
		}
	}
	if longest >= 0 {
		id.Name = id.Name[:longest] + "*"
	}
	return id
}

// Generated reports whether the field's value differs from run to run.
func (o *Oracle) Generated(id ID, path string) bool {
	return o.values[id].Has(path) || o.shapeless(id, path)
}

func (o *Oracle) shapeless(id ID, path string) bool {
	for field := range o.shapes[id] {
		if Within(path, field) {
			return true
		}
	}
	return false
}

func (o *Oracle) view(s Snapshot) map[ID][]fields {
	rewrite := o.rewriter(s)
	all := map[ID][]fields{}
	for _, obj := range s.Objects {
		id, content := o.ID(s.Namespace, obj), flatten(obj, rewrite)
		for path := range content {
			if o.shapeless(id, path) {
				delete(content, path)
			} else if o.values[id].Has(path) {
				content[path] = "<generated>"
			}
		}
		all[id] = append(all[id], content)
	}
	return all
}

// rewriter keeps what a UID or a generated name refers to, so that a reference
// to an object that is gone still shows.
func (o *Oracle) rewriter(s Snapshot) func(string) string {
	meanings := map[string]string{s.Namespace: "<namespace>"}
	for _, obj := range s.Objects {
		id := o.ID(s.Namespace, obj)
		if uid := obj.GetUID(); uid != "" {
			meanings[string(uid)] = "<UID of " + id.String() + ">"
		}
		if strings.HasSuffix(id.Name, "*") {
			meanings[obj.GetName()] = id.Name
		}
	}
	var pairs []string
	for _, text := range slices.SortedFunc(maps.Keys(meanings), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		pairs = append(pairs, text, meanings[text])
	}
	replacer := strings.NewReplacer(pairs...)
	return func(text string) string { return uidPattern.ReplaceAllString(replacer.Replace(text), "<UID>") }
}
