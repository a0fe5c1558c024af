package applyset

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/decide"
	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/inplace"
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
	if err == nil && folding {
		// A dry run cannot build on another, so it takes one patch with the effect of both the fold and the apply.
		var found inplace.Patch
		found, err = patcher(p).find(ctx)
		after = found.Result
	}
	if err != nil {
		return report.Entry{}, err
	}
	return p.changed(after), nil
}

// changed returns the entry for a dry run that has led to after.
func (p previewer) changed(after *unstructured.Unstructured) report.Entry {
	entry := report.Entry{Ref: p.Ref, Action: report.Configured, Diff: diff(p.member, p.live.Object, after.Object)}
	entry.RestartReason = podtemplate.Restarts(p.gvk.GroupKind(), p.live.Object, after.Object)
	switch {
	case p.takeover.canFold(p.live):
		entry.Message = "the fields of its earlier managers are taken over"
	case !p.marks.isMember(p.Ref, p.live):
		entry.Message = "it joins the set"
	case entry.Diff == nil && object.Annotation(p.live, digestKey) == p.applied:
		entry.Action = report.Unchanged
	}
	return entry
}

func (p previewer) mark(_ context.Context, why decide.Reason) (report.Entry, error) {
	if p.patched = p.patched || why == decide.WrongOwnerRef; why == decide.FromOtherSet || why == decide.WrongOwnerRef {
		return again, nil
	}
	return report.Entry{Ref: p.Ref, Action: report.Configured, Message: "only its membership changes"}, nil
}

func (p previewer) recreate(ctx context.Context, deleted report.Entry) (_ report.Entry, err error) {
	deleted.Action = report.Recreated
	deleted.Diff = diff(p.member, fields.Applied(p.live.Object, p.tracker.name), p.marks.body(p.member, nil).Object)
	deleted.RestartReason, err = p.restartsOnRecreate(ctx)
	return deleted, err
}

// restartsOnRecreate allows for Pods that are left running, which the successor replaces only if its template is another.
func (p previewer) restartsOnRecreate(ctx context.Context) (string, error) {
	gk := p.gvk.GroupKind()
	if object.Annotation(p.obj, "reconcilekit.io/recreate") != "orphan" || gk == object.Pod {
		return podtemplate.RestartsOnRecreate(gk, p.live.Object), nil
	}
	if !podtemplate.Rolls(gk) {
		return "", nil
	}
	successor := p.marks.body(p.member, nil)
	successor.SetName("preview-" + rand.String(10)) // the server fills in the defaults only of what it could create
	successor, err := p.dryApply(ctx, successor, true)
	if apierrors.IsForbidden(err) {
		return "its Pod template could not be compared", nil // as under a quota with no room for a second one
	}
	if err != nil {
		return "", err
	}
	return podtemplate.Restarts(gk, p.live.Object, successor.Object), nil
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
				if slices.Contains([]string{keys.PartOf, keys.ManagedBy, keys.Member, keys.CreatedBy, keys.WithVolumes, digestKey, body.LastApplied}, key) {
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
		// Other tools keep the whole manifest in an annotation.
		return m.gvk.GroupKind() == object.Secret && (strings.HasPrefix(path, "data") || strings.HasPrefix(path, "metadata.annotations"))
	})
}
