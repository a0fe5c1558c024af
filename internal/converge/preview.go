package converge

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/inplace"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file carries out the writing steps as dry runs.

func (t *task) previewCreate(ctx context.Context, obj *unstructured.Unstructured) error {
	_, err := t.engine.dryApply(ctx, obj, true)
	if err == nil {
		t.report(report.Entry{Ref: t.form.Ref, Action: report.Created})
	}
	return err
}

func (t *task) previewApply(ctx context.Context) error {
	folds := t.engine.canFold(t.live)
	after, err := t.engine.dryApply(ctx, t.bodyToSend(), !t.engine.NoForce || folds)
	if err == nil && folds && !t.triedAsRewritten {
		// A dry run cannot build on another, so it takes one patch with the effect of both the fold and the apply.
		var found inplace.Patch
		found, err = t.findPatch(ctx)
		after = found.Result
	}
	if err == nil {
		t.reportChange(after)
	}
	return err
}

// reportChange ends a preview whose dry run has led to after.
func (t *task) reportChange(after *unstructured.Unstructured) {
	entry := report.Entry{Ref: t.form.Ref, Action: report.Configured, Diff: t.diff(t.live, after)}
	entry.RestartReason = podtemplate.Restarts(t.form.GVK.GroupKind(), t.live.Object, after.Object)
	switch {
	case t.engine.canFold(t.live):
		entry.Message = "the fields of its earlier managers are taken over"
	case !t.hasMarks(t.live):
		entry.Message = "it joins the set"
	case entry.Diff == nil && t.form.isAppliedTo(t.live):
		entry.Action = report.Unchanged
	}
	t.previewed = after
	t.report(entry)
}

func (t *task) previewRecreate(ctx context.Context, deleted report.Entry) (err error) {
	applied := &unstructured.Unstructured{Object: fields.Applied(t.live.Object, t.engine.Manager)}
	deleted.Action, deleted.Diff = report.Recreated, t.diff(applied, t.engine.Body(t.form, nil))
	deleted.RestartReason, err = t.restartsOnRecreate(ctx, deleted.Orphans)
	t.report(deleted)
	return err
}

// restartsOnRecreate allows for Pods that are left running, which the successor replaces only if its template is another.
func (t *task) restartsOnRecreate(ctx context.Context, leavesPods bool) (string, error) {
	gk := t.form.GVK.GroupKind()
	if !leavesPods || gk == object.Pod {
		return podtemplate.RestartsOnRecreate(gk, t.live.Object), nil
	}
	if !podtemplate.Rolls(gk) {
		return "", nil
	}
	successor, err := t.engine.dryCreate(ctx, t.engine.Body(t.form, nil))
	if apierrors.IsForbidden(err) {
		return "its Pod template could not be compared", nil // as under a quota with no room for a second one
	}
	if err != nil {
		return "", err
	}
	return podtemplate.Restarts(gk, t.live.Object, successor.Object), nil
}

// Fight asks the server what an apply to live would change, and whose field that is. live is nil if it is missing.
func (e *Engine) Fight(ctx context.Context, f *Form, live *unstructured.Unstructured) report.Fight {
	const maxPath = 200
	whole := report.Fight{Field: "object"}
	if live == nil {
		return whole
	}
	after, err := e.dryApply(ctx, e.Body(f, live), false)
	if conflicts := fail.Conflicts(err); len(conflicts) > 0 && conflicts[0].Manager != "" {
		return report.Fight{Field: object.Clip(conflicts[0].Field, maxPath), Manager: conflicts[0].Manager}
	}
	if err != nil {
		return whole
	}
	// A field that was removed has no manager.
	if paths := fields.DiffPaths(Diff(f.GVK.GroupKind(), live.Object, after.Object)); len(paths) > 0 {
		return report.Fight{Field: object.Clip(paths[0][len("~ "):], maxPath)}
	}
	return whole
}
