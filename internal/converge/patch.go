package converge

import (
	"context"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/inplace"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file has the patches that get an object where an apply alone does not.

func (t *task) change(desired *unstructured.Unstructured) inplace.Change {
	return inplace.Change{
		Ref:     t.form.Ref,
		Desired: desired,
		Live:    t.live,
		New:     !t.form.isAppliedTo(t.live),
		Manager: t.engine.Manager,
		Earlier: t.engine.Folded(),
		Ignored: t.form.Ignored,
		NoForce: t.engine.NoForce,
		Remove:  t.additions,
	}
}

// inconvertible reports whether err is an apply's failure over versions in managedFields that can be restated.
func (t *task) inconvertible(err error) bool {
	which := fail.Inconvertible(err)
	return which != nil && (t.state == decide.Unread || t.live != nil && fields.HasOtherVersion(t.live, which))
}

// jsonPatch writes under the manager whose fields the next apply takes over.
func (t *task) jsonPatch(ctx context.Context, data []byte, opt client.PatchOption) (*unstructured.Unstructured, error) {
	return t.engine.Server.Patch(ctx, t.live, client.RawPatch(types.JSONPatchType, data), opt, t.engine.patchManager())
}

// foldingPatch returns the patch that gives the earlier managers' fields to ours.
func (t *task) foldingPatch(ctx context.Context) ([]byte, error) {
	earlier, manager := t.engine.Folded(), t.engine.Manager
	data, err := fields.Fold(t.live, earlier, manager)
	if err != nil || object.IsBuiltIn(t.form.GVK.Group) || !fields.HasOtherVersion(t.live, fields.AnyVersion) {
		return data, err
	}
	// If the server cannot convert the object to one of those versions, it wipes all entries and says nothing.
	if after, err := t.jsonPatch(ctx, data, client.DryRunAll); err != nil || len(after.GetManagedFields()) > 0 {
		return data, err
	}
	restated, err := fields.Restate(t.live, fields.AnyVersion)
	if err != nil {
		return nil, err
	}
	return fields.Fold(restated, earlier, manager)
}

// findPatch sends only dry runs. It starts from the object as it is after the
// fold, since only then is an earlier manager's ignored field sent along.
func (t *task) findPatch(ctx context.Context) (inplace.Patch, error) {
	dryRun := func(data []byte) (*unstructured.Unstructured, error) {
		return t.jsonPatch(ctx, data, client.DryRunAll)
	}
	live := t.live
	if t.engine.canFold(live) {
		data, err := t.foldingPatch(ctx)
		if err == nil {
			live, err = dryRun(data)
		}
		if err != nil {
			return inplace.Patch{}, err
		}
	}
	change := t.change(t.engine.Body(t.form, live))
	change.Live = live
	return change.Find(dryRun, t.validateNew(ctx))
}

// foldResolves reports whether err is a conflict with none but managers whose fields become ours.
func (t *task) foldResolves(err error) bool {
	ours := append(t.engine.Folded(), t.engine.LeftoversManagers()...)
	conflicts := fail.Conflicts(err)
	return conflicts != nil && !slices.ContainsFunc(conflicts, func(c fail.Conflict) bool {
		return c.Subresource || !slices.Contains(ours, c.Manager)
	})
}

// patch carries out the patch if there is one, and else notes that there is none.
func (t *task) patch(ctx context.Context) error {
	if t.rejection == nil {
		// No apply was tried, and a patch would pass over conflicts and unknown fields.
		_, err := t.engine.dryApply(ctx, t.body(), !t.engine.NoForce)
		if err != nil && !fail.IsFieldRejection(err) && !t.foldResolves(err) {
			return err
		}
	}
	found, err := t.findPatch(ctx)
	switch {
	case t.additions != nil && isRefusal(err):
		t.additions = nil // they stay, so that they are never the reason for a recreate
		return nil
	case fail.IsFieldRejection(err):
		t.noPatch = true
		if !fail.IsFieldRejection(t.rejection) {
			t.rejection = err
		}
		return nil
	case err != nil:
		return err
	case t.rejection != nil && t.rewritten && !found.UndoesEdit:
		t.noPatch = true // all that is in the way is what a webhook made of this very form
		return nil
	case t.req.DryRun:
		t.reportChange(found.Result)
		return nil
	}
	return t.sendPatch(ctx, found)
}

// sendPatch leaves the patches' manager with the fields that it changed. The apply that
// follows takes them over, and so does any later one if the process dies in between.
func (t *task) sendPatch(ctx context.Context, found inplace.Patch) error {
	if err := t.beforeWrite(ctx); err != nil {
		return err
	}
	before := t.live
	t.takenOver.note(t.engine, before)
	t.out.MayBeMarked = true
	if err := t.store(ctx, found.JSON); err != nil {
		return err
	}
	if len(found.Removed) > 0 {
		t.removed = append(t.removed, found.Removed...)
		log.FromContext(ctx).Info("Fields removed", "object", t.form.Ref.String(), "removed", found.Removed)
	}
	t.patched = t.patched || !reflect.DeepEqual(t.live.Object, before.Object)
	if t.live.GetResourceVersion() == before.GetResourceVersion() {
		// Nothing was stored, so the apply would fare as before.
		t.settle(report.Unchanged, t.compare(t.body(), t.live).Sum)
		return nil
	}
	return t.apply(ctx)
}

// restate moves the entries of managedFields that the server cannot work with to the desired version.
func (t *task) restate(ctx context.Context) (err error) {
	if t.req.DryRun || t.notStored {
		// The entries cannot be stored, so no dry run of the apply would pass. A patch can bring them along.
		t.live, err = fields.Restate(t.live, fields.AnyVersion)
		return err
	}
	if err := t.beforeWrite(ctx); err != nil {
		return err
	}
	restated, err := fields.Restate(t.live, fail.Inconvertible(t.rejection))
	if err != nil {
		return err
	}
	data, err := fields.ManagersPatch(restated)
	if err != nil {
		return err
	}
	if err := t.store(ctx, data); err != nil {
		return err
	}
	t.patched, t.rejection = true, nil
	return nil
}
