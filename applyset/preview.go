package applyset

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/decide"
	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/report"
)

// previewer carries out the writing steps as dry runs.
type previewer struct{ *task }

func (previewer) begin(context.Context) error { return nil }

func (p previewer) dryApply(ctx context.Context, obj *unstructured.Unstructured, force bool) (*unstructured.Unstructured, error) {
	return p.tracker.api.Apply(ctx, obj, &client.PatchOptions{FieldManager: p.tracker.name, Force: &force}, client.DryRunAll)
}

func (p previewer) create(ctx context.Context, obj *unstructured.Unstructured) (report.Entry, error) {
	entry := report.Entry{Ref: p.Ref, Action: report.Created}
	_, err := p.dryApply(ctx, obj, true)
	if apierrors.IsNotFound(err) && p.desired.has(object.NamespaceRef(p.Ref.Namespace)) {
		entry.Message, err = "not validated, as its Namespace is yet to be created", nil
	}
	return entry, err
}

func (p previewer) apply(ctx context.Context) (report.Entry, error) {
	folding := p.takeover.canFold(p.live)
	after, err := p.dryApply(ctx, p.marks.body(p.member, p.live), !p.opts.NoForce || folding)
	if err != nil {
		return report.Entry{}, err
	}
	return p.changed(after), nil
}

// changed returns the entry for a dry run that has led to after.
func (p previewer) changed(after *unstructured.Unstructured) report.Entry {
	entry := report.Entry{Ref: p.Ref, Action: report.Configured, Diff: diff(p.member, p.live.Object, after.Object)}
	entry.Restarts = podtemplate.Restarts(p.gvk.GroupKind(), p.live.Object, after.Object)
	switch {
	case p.takeover.canFold(p.live):
		entry.Message = "fields of its earlier managers that are not desired go as well"
	case !p.marks.isMember(p.Ref, p.live):
		entry.Message = "it joins the set"
	case entry.Diff == nil && object.Annotation(p.live, digestKey) == p.applied:
		entry.Action = report.Unchanged
	}
	return entry
}

func (p previewer) mark(_ context.Context, why decide.Reason) (report.Entry, error) {
	if why == decide.FromOtherSet {
		return again, nil
	}
	return report.Entry{Ref: p.Ref, Action: report.Configured, Message: "only its membership changes"}, nil
}

func (p previewer) recreate(_ context.Context, deleted report.Entry) (report.Entry, error) {
	deleted.Action, deleted.Restarts = report.Recreated, podtemplate.RestartsOnRecreate(p.gvk.GroupKind(), p.live.Object)
	deleted.Diff = diff(p.member, fields.Applied(p.live.Object, p.tracker.name), p.marks.body(p.member, nil).Object)
	return deleted, nil
}

// diff leaves out what the server and the set keep for themselves.
func diff(m *member, before, after map[string]any) []string {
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
		return m.gvk.GroupKind() == object.Secret && strings.HasPrefix(path, "data")
	})
}
