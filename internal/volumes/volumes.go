// Package volumes reads and sets the sizes in a StatefulSet's claim templates. It does no I/O.
package volumes

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/internal/object"
)

var (
	storagePath = []string{"spec", "resources", "requests", "storage"}
	// longExponent matches a quantity that would take minutes to compare.
	longExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)
)

// Sizes has the storage request of each claim template, by its name.
type Sizes map[string]resource.Quantity

// templates returns the claim templates by name. They are not copies, so an edit changes set.
func templates(set *unstructured.Unstructured) map[string]map[string]any {
	field, _, _ := unstructured.NestedFieldNoCopy(set.Object, "spec", "volumeClaimTemplates")
	list, _ := field.([]any)
	all := map[string]map[string]any{}
	for _, item := range list {
		template, _ := item.(map[string]any)
		if name, _, _ := unstructured.NestedString(template, "metadata", "name"); name != "" {
			all[name] = template
		}
	}
	return all
}

// SizesOf leaves out a template that asks for no storage.
func SizesOf(set *unstructured.Unstructured) (Sizes, error) {
	all := Sizes{}
	for name, template := range templates(set) {
		value, found, _ := unstructured.NestedFieldNoCopy(template, storagePath...)
		if !found {
			continue
		}
		text := fmt.Sprint(value)
		bad := fmt.Errorf("claim template %s asks for %q, which is no size", name, object.Clip(text, 40))
		if len(text) > 40 || longExponent.MatchString(text) {
			return nil, bad
		}
		size, err := resource.ParseQuantity(text)
		if err != nil {
			return nil, bad
		}
		all[name] = size
	}
	return all, nil
}

// WithSizes returns a copy of the StatefulSet whose claim templates have those sizes.
func WithSizes(set *unstructured.Unstructured, all Sizes) *unstructured.Unstructured {
	set = set.DeepCopy()
	for name, template := range templates(set) {
		if size, ok := all[name]; ok {
			_ = unstructured.SetNestedField(template, size.String(), storagePath...) // the server refuses a template of another shape
		}
	}
	return set
}

// Names returns the names of the claim templates, sorted.
func Names(set *unstructured.Unstructured) []string { return slices.Sorted(maps.Keys(templates(set))) }

// Resize is what a desired StatefulSet asks of the claim templates that the live one has too.
type Resize struct {
	// Wanted has the desired size of each.
	Wanted Sizes
	// From and To have the live and the desired sizes of those that differ.
	From, To Sizes
}

// Compare fails if either has a size that is malformed.
func Compare(live, desired *unstructured.Unstructured) (Resize, error) {
	have, err := SizesOf(live)
	if err != nil {
		return Resize{}, err
	}
	want, err := SizesOf(desired)
	r := Resize{Wanted: Sizes{}, From: Sizes{}, To: Sizes{}}
	for name, to := range want {
		from, exists := have[name]
		if !exists {
			continue
		}
		r.Wanted[name] = to
		if to.Cmp(from) != 0 {
			r.From[name], r.To[name] = from, to
		}
	}
	return r, err
}

// Ordinals returns the first ordinal of the StatefulSet's Pods, and the one after the last.
func Ordinals(set *unstructured.Unstructured) (first, end int64) {
	first, _, _ = unstructured.NestedInt64(set.Object, "spec", "ordinals", "start")
	replicas, found, _ := unstructured.NestedInt64(set.Object, "spec", "replicas")
	if !found {
		replicas = 1
	}
	return first, first + replicas
}

// TemplateOf returns the claim template that gives a claim that name, or "". inUse is false if
// the StatefulSet has no Pod of the claim's ordinal, as after a scale-down.
func TemplateOf(set *unstructured.Unstructured, claim string) (template string, inUse bool) {
	for _, name := range Names(set) {
		ordinal, ours := strings.CutPrefix(claim, name+"-"+set.GetName()+"-")
		// This tells data-db-1, a claim of db, from data-db-1-0, a claim of db-1.
		if n, err := strconv.ParseUint(ordinal, 10, 32); ours && err == nil && strconv.FormatUint(n, 10) == ordinal {
			first, end := Ordinals(set)
			return name, first <= int64(n) && int64(n) < end
		}
	}
	return "", false
}

// GoWith reports whether the StatefulSet's retention policy has its claims deleted with it.
func GoWith(set map[string]any) bool {
	policy, _, _ := unstructured.NestedString(set, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
	return policy == "Delete"
}
