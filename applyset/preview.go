package applyset

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

func (s *Set) previewUpdate(ctx context.Context, it *item, live *unstructured.Unstructured) (report.Entry, error) {
	folding := s.canFold(live)
	after, err := s.tracker.api.apply(ctx, it.res, s.bodyFor(it, live), !s.opts.NoForce || folding, true)
	if err != nil {
		return report.Entry{}, err
	}
	entry := report.Entry{Ref: it.ref, Action: report.Configured, Diff: diff(it, live.Object, after.Object)}
	switch {
	case folding:
		entry.Message = "fields of its earlier managers that are not desired go as well"
	case keys.SetOf(it.ref, live) != s.id:
		entry.Message = "it joins the set"
	case entry.Diff == nil && object.Annotation(live, digestKey) == it.form:
		entry.Action = report.Unchanged
	}
	return entry, nil
}

// diff leaves out what the server and the set keep for themselves.
func diff(it *item, before, after map[string]any) []string {
	sides := []map[string]any{before, after}
	for i, side := range sides {
		side = (&unstructured.Unstructured{Object: side}).DeepCopy().Object
		for _, field := range []string{"status", "apiVersion", "kind"} {
			delete(side, field)
		}
		meta, _ := side["metadata"].(map[string]any)
		for _, field := range []string{"name", "namespace", "managedFields", "resourceVersion", "generation"} {
			delete(meta, field)
		}
		for _, section := range []string{"labels", "annotations"} {
			all, _ := meta[section].(map[string]any)
			for key := range all {
				if slices.Contains([]string{keys.PartOf, keys.ManagedBy, keys.Member, keys.CreatedBy, digestKey, body.LastApplied}, key) {
					delete(all, key)
				}
			}
			if len(all) == 0 {
				delete(meta, section)
			}
		}
		sides[i] = side
	}
	return fields.Diff(sides[0], sides[1], func(path string) bool {
		return it.gvk.GroupKind() == object.Secret && strings.HasPrefix(path, "data")
	})
}
