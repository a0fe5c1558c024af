package converge

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/inplace"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// replace hands an object that no update can reach to the hook Replace, once its successor is known to be valid.
func (t *task) replace(ctx context.Context, why decide.Reason) error {
	ref, refusal := t.form.Ref, t.change(t.body()).Explain(t.rejection)
	if why == decide.NewRevision {
		refusal = fail.Permanent(ref, "%s", why)
	}
	if t.req.Replace == nil {
		return refusal
	}
	if why != decide.NewRevision {
		if err := t.change(t.body()).CheckLocks(); err != nil {
			return fail.Both(ref, refusal, err)
		}
	}
	err := inplace.CheckReplacement(t.engine.Body(t.form, nil), t.live, t.engine.Manager, t.validateNew(ctx))
	if fail.IsFieldRejection(err) {
		return err
	} else if err != nil {
		return fail.Both(ref, refusal, err)
	}
	if err := t.beforeWrite(ctx); err != nil {
		return err
	}
	switch entry := t.req.Replace(ctx, t.form.Object, t.live, t.req.DryRun); {
	case errors.Is(entry.Err, report.ErrStale):
		return entry.Err
	case entry.Action == "":
		return refusal
	case entry.Action == report.Deleted:
		return t.recreate(ctx, entry)
	case entry.Err != nil:
		return fail.Both(ref, refusal, entry.Err)
	case entry.PutOff != "" && t.form.GVK.GroupKind() == object.StatefulSet:
		return t.putOffReplacement(ctx, entry.PutOff)
	case entry.Action == report.Pending && !t.req.DryRun && !t.hasMarks(t.live):
		return t.join(ctx, entry)
	default:
		t.report(entry)
		return nil
	}
}

func (t *task) validateNew(ctx context.Context) func(*unstructured.Unstructured) error {
	return func(fresh *unstructured.Unstructured) error { return t.engine.Server.ValidateNew(ctx, fresh) }
}

// join gives the marks to an object that is being adopted, while its replacement waits.
func (t *task) join(ctx context.Context, wait report.Entry) error {
	if err := t.mark(ctx, decide.NotUpdated); err != nil {
		return err
	}
	t.out.State, t.out.Entry = Joined, wait
	return nil
}

// recreate follows the deletion of the live object.
func (t *task) recreate(ctx context.Context, deleted report.Entry) error {
	if t.req.DryRun {
		return t.previewRecreate(ctx, deleted)
	}
	t.out.Replaced = t.live
	t.req.Known.Applied = true // so that it is created in any turn
	if deleted.Waiting {
		deleted.Message = "it is created again once the old one is gone"
		t.report(deleted)
		return nil
	}
	err := t.create(ctx)
	if err == nil && t.out.Entry.Action == report.Created {
		t.out.Entry.Action = report.Recreated
	}
	return err
}
