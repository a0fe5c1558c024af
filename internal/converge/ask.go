package converge

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/internal/consent"
	"github.com/reconcilekit/reconcilekit/report"
)

// ask previews the steps that would follow, whichever they are, so that BeforeChange is asked once for all of them.
func (t *task) ask(ctx context.Context) error {
	req := t.req
	req.Live, req.DryRun, req.Throttled = nil, true, false
	preview := t.engine.newTask(req)
	preview.reading, preview.form, preview.rechecked = t.reading, t.form, t.rechecked
	if err := preview.run(ctx); err != nil {
		return err
	}
	planned := preview.out.Entry
	if preview.out.State == Waiting || planned.Waiting && !planned.Action.Changed() {
		t.done, t.out.State, t.out.Reason, t.out.Entry, t.out.Live = true, preview.out.State, preview.out.Reason, planned, preview.out.Live
		return nil
	}
	t.agreed = true
	if preview.putOff.why != "" {
		// The question is about the rest, so the answer allows no more.
		if err := t.putOffReplacement(ctx, preview.putOff.why); err != nil {
			return err
		}
	}
	if planned.Action != report.Recreated && (planned.Diff == nil || preview.changesOnlyOwner()) {
		return nil // only our own marks, our ownerRef or the field managers change
	}
	if err := t.beforeWrite(ctx); err != nil {
		return err
	}
	wait, err := consent.Ask(ctx, t.engine.BeforeChange, t.form.Ref, report.Change{
		Live:          preview.live,
		Desired:       &unstructured.Unstructured{Object: t.req.Form.Content},
		Diff:          planned.Diff,
		RestartReason: planned.RestartReason,
	})
	if wait.Waiting {
		t.report(wait)
	}
	return err
}

// changesOnlyOwner reports whether a preview has found no change but to the reference that we put on the object.
func (t *task) changesOnlyOwner() bool {
	owner := t.engine.Owner
	if t.previewed == nil || owner.Owns(t.form.Object) {
		return false
	}
	before, after := t.live.DeepCopy(), t.previewed.DeepCopy()
	for _, obj := range []*unstructured.Unstructured{before, after} {
		obj.SetOwnerReferences(append([]metav1.OwnerReference{}, owner.Others(obj)...))
	}
	return t.diff(before, after) == nil
}
