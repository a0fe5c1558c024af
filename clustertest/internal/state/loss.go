package state

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// ClaimKind is the kind whose objects hold data.
	ClaimKind = "PersistentVolumeClaim"
	// ExternalKind stands for what a controller keeps outside the cluster.
	ExternalKind = "External"
)

// Span is one run before and after some steps.
type Span struct{ Before, After Snapshot }

// location is one field of one object.
type location struct {
	ID
	path string
}

// LostData lists what cannot be made again: the claims that were deleted, and
// the generated values, such as passwords, that were not kept.
func (o *Oracle) LostData(s Span) []Difference {
	var all []Difference
	for _, obj := range s.Before.All() {
		if obj.GetKind() == ClaimKind && obj.GetDeletionTimestamp() == nil && survivor(s.After, obj) == nil {
			all = append(all, Difference{ID: o.ID(s.Before.Namespace, obj), Problem: "was deleted, and its data is lost"})
		}
	}
	before, after := o.secrets(s.Before), o.secrets(s.After)
	byName := func(a, b location) int {
		return cmp.Or(cmp.Compare(a.String(), b.String()), cmp.Compare(a.path, b.path))
	}
	for _, at := range slices.SortedFunc(maps.Keys(before), byName) {
		if !o.reissued.Has(at) && !after[at].IsSuperset(before[at]) {
			all = append(all, Difference{ID: at.ID, Field: at.path, Problem: "was generated, and that value is lost"})
		}
	}
	return all
}

// ReplacedClaims lists the claims that were deleted though they are still wanted.
func (o *Oracle) ReplacedClaims(s Span) []Difference {
	var all []Difference
	for _, obj := range s.Before.All() {
		if now := namesake(s.After, obj); obj.GetKind() == ClaimKind && now != nil && now.GetUID() != obj.GetUID() {
			all = append(all, Difference{ID: o.ID(s.Before.Namespace, obj), Problem: "was deleted, and its data is lost"})
		}
	}
	return all
}

// Harm lists what got lost over some steps and want, which took the same steps, did not: data, and restarts of Pods.
func (o *Oracle) Harm(want, got Span) []Difference {
	meant := o.LostData(want)
	all := slices.DeleteFunc(o.LostData(got), func(d Difference) bool { return slices.Contains(meant, d) })
	for _, pod := range got.Before.All() {
		if pod.GetKind() != "Pod" || survivor(got.After, pod) == nil {
			continue
		}
		id := o.ID(got.Before.Namespace, pod)
		if input := changedInput(pod, got); input != nil && o.replaced(id, want) {
			problem := fmt.Sprintf("was not restarted, and runs with the earlier data of %s", o.ID(got.After.Namespace, input))
			all = append(all, Difference{ID: id, Problem: problem})
		}
	}
	return all
}

// UngrownClaims lists the replicas' claims that keep their size in got, and not in want.
func (o *Oracle) UngrownClaims(want, got Span) []Difference {
	const field = "spec.resources.requests.storage"
	size := func(s Snapshot, id ID) string {
		if claims := o.named(s, id); len(claims) == 1 {
			return flatten(claims[0], verbatim)[field]
		}
		return ""
	}
	var all []Difference
	for _, obj := range got.After.Replicas {
		id := o.ID(got.After.Namespace, obj)
		if was, wanted := size(want.Before, id), size(want.After, id); wanted != "" && wanted != was && size(got.After, id) == was {
			all = append(all, Difference{ID: id, Field: field, Problem: fmt.Sprintf("is %s, want %s", was, wanted)})
		}
	}
	return all
}

// UndeletedClaims lists the replicas' claims that want has deleted, and got still has.
func (o *Oracle) UndeletedClaims(want Span, got Snapshot) []Difference {
	var all []Difference
	for _, obj := range got.Replicas {
		id := o.ID(got.Namespace, obj)
		if id.Kind == ClaimKind && len(o.named(want.Before, id)) > 0 && len(o.named(want.After, id)) == 0 {
			all = append(all, Difference{ID: id, Problem: "exists, and should not", Shape: Extra})
		}
	}
	return all
}

// secrets returns the generated values in Secrets and outside the cluster.
func (o *Oracle) secrets(s Snapshot) map[location]sets.Set[string] {
	all := map[location]sets.Set[string]{}
	for _, obj := range s.Objects {
		id := o.ID(s.Namespace, obj)
		if id.Kind != "Secret" && id.Kind != ExternalKind {
			continue
		}
		for path, value := range flatten(obj, verbatim) {
			at := location{id, path}
			if o.values[id].Has(path) && (Within(path, "data") || path == "value") {
				all[at] = sets.New(value).Union(all[at])
			}
		}
	}
	return all
}

func (o *Oracle) findReissued(run []Snapshot) sets.Set[location] {
	all := sets.New[location]()
	for step := 1; step < len(run); step++ {
		after := o.secrets(run[step])
		for at, values := range o.secrets(run[step-1]) {
			if after[at] != nil && !after[at].IsSuperset(values) {
				all.Insert(at)
			}
		}
	}
	return all
}

func (o *Oracle) named(s Snapshot, id ID) []*unstructured.Unstructured {
	return slices.DeleteFunc(s.All(), func(obj *unstructured.Unstructured) bool { return o.ID(s.Namespace, obj) != id })
}

func (o *Oracle) replaced(id ID, s Span) bool {
	before := o.named(s.Before, id)
	survives := func(obj *unstructured.Unstructured) bool { return survivor(s.After, obj) != nil }
	return len(before) > 0 && len(o.named(s.After, id)) > 0 && !slices.ContainsFunc(before, survives)
}

// survivor returns the very object as it is in s, unless it is gone or going.
func survivor(s Snapshot, obj *unstructured.Unstructured) *unstructured.Unstructured {
	if now := namesake(s, obj); now != nil && now.GetUID() == obj.GetUID() && now.GetDeletionTimestamp() == nil {
		return now
	}
	return nil
}

func namesake(s Snapshot, obj *unstructured.Unstructured) *unstructured.Unstructured {
	return s.Lookup(obj.GetKind(), obj.GetNamespace(), obj.GetName())
}

// Lookup returns nil if there is no such object or replica.
func (s Snapshot) Lookup(kind, namespace, name string) *unstructured.Unstructured {
	for _, obj := range s.All() {
		if obj.GetKind() == kind && obj.GetNamespace() == namespace && obj.GetName() == name {
			return obj
		}
	}
	return nil
}

var inputPatterns = map[string]*regexp.Regexp{
	"ConfigMap": regexp.MustCompile(`\.configMap(Ref|KeyRef)?\.name$`),
	"Secret":    regexp.MustCompile(`\.secret(Ref|KeyRef)?\.(name|secretName)$`),
}

// changedInput returns a ConfigMap or Secret that the Pod uses, and whose data has changed.
func changedInput(pod *unstructured.Unstructured, s Span) *unstructured.Unstructured {
	data := func(obj *unstructured.Unstructured) string {
		return fmt.Sprint(obj.Object["data"], obj.Object["binaryData"])
	}
	for _, leaf := range Leaves(pod.Object) {
		for kind, pattern := range inputPatterns {
			if !pattern.MatchString(leaf.Path) {
				continue
			}
			before := s.Before.Lookup(kind, pod.GetNamespace(), fmt.Sprint(leaf.Value))
			after := s.After.Lookup(kind, pod.GetNamespace(), fmt.Sprint(leaf.Value))
			if before != nil && after != nil && data(before) != data(after) {
				return after
			}
		}
	}
	return nil
}
