package applyset

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/applyset/internal/decide"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/inplace"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file has the patches that get a member where an apply alone does not.

// patcher looks for such a patch. It sends only dry runs.
type patcher struct{ *task }

func (p patcher) change(desired *unstructured.Unstructured) inplace.Change {
	return inplace.Change{Ref: p.Ref, Desired: desired, Live: p.live, New: object.Annotation(p.live, digestKey) != p.applied,
		Manager: p.tracker.name, Earlier: p.takeover.earlierManagers(), Ignored: p.ignore, NoForce: p.opts.NoForce}
}

// inconvertible reports whether err is an apply's failure over versions in managedFields that can be restated.
func (p patcher) inconvertible(err error) bool {
	which := fail.Inconvertible(err)
	return which != nil && (p.state == decide.Unread || p.live != nil && fields.HasOtherVersion(p.live, which))
}

// jsonPatch writes under the manager whose fields the next apply takes over.
func (p patcher) jsonPatch(ctx context.Context, data []byte, opts ...client.PatchOption) (*unstructured.Unstructured, error) {
	return p.tracker.api.Patch(ctx, p.live, client.RawPatch(types.JSONPatchType, data), append(opts, client.FieldOwner(direct.Marker(p.tracker.name)))...)
}

// folding returns the patch that gives the earlier managers' fields to ours.
func (p patcher) folding(ctx context.Context) ([]byte, error) {
	earlier := p.takeover.earlierManagers()
	data, err := fields.Fold(p.live, earlier, p.tracker.name)
	if err != nil || object.IsBuiltIn(p.gvk.Group) || !fields.HasOtherVersion(p.live, fields.AnyVersion) {
		return data, err
	}
	// If the server cannot convert the object to one of those versions, it wipes all entries and says nothing.
	if after, err := p.jsonPatch(ctx, data, client.DryRunAll); err != nil || len(after.GetManagedFields()) > 0 {
		return data, err
	}
	restated, err := fields.Restate(p.live, fields.AnyVersion)
	if err != nil {
		return nil, err
	}
	return fields.Fold(restated, earlier, p.tracker.name)
}

// find starts from the object as it is after the fold, since only then is an earlier manager's ignored field sent along.
func (p patcher) find(ctx context.Context) (inplace.Patch, error) {
	dryRun := func(data []byte) (*unstructured.Unstructured, error) {
		return p.jsonPatch(ctx, data, client.DryRunAll)
	}
	live := p.live
	if p.takeover.canFold(live) {
		data, err := p.folding(ctx)
		if err == nil {
			live, err = dryRun(data)
		}
		if err != nil {
			return inplace.Patch{}, err
		}
	}
	change := p.change(p.marks.body(p.member, live))
	change.Live = live
	return change.Find(dryRun, p.validateNew(ctx))
}

// foldResolves reports whether err is a conflict with none but managers whose fields become ours.
func (p patcher) foldResolves(err error) bool {
	var status apierrors.APIStatus
	if !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) || !errors.As(err, &status) {
		return false
	}
	ours := append(p.takeover.earlierManagers(), leftoversManager(p.tracker.name))
	return !slices.ContainsFunc(status.Status().Details.Causes, func(cause metav1.StatusCause) bool {
		var manager string
		_, err := fmt.Sscanf(cause.Message, "conflict with %q", &manager)
		return err != nil || !slices.Contains(ours, manager) || strings.Contains(cause.Message, " with subresource ")
	})
}

// run carries out the patch if there is one, and else notes that there is none.
func (p patcher) run(ctx context.Context) (report.Entry, error) {
	desired := p.marks.body(p.member, p.live)
	if p.rejection == nil {
		// No apply was tried, and a patch would pass over conflicts and unknown fields.
		_, err := previewer(p).dryApply(ctx, desired, !p.opts.NoForce)
		if err != nil && !fail.IsFieldRejection(err) && !p.foldResolves(err) {
			return again, err
		}
	}
	found, err := p.find(ctx)
	switch {
	case fail.IsFieldRejection(err):
		if p.noPatch = true; !fail.IsFieldRejection(p.rejection) {
			p.rejection = err
		}
		return again, nil
	case err != nil:
		return again, err
	case p.rejection != nil && p.rewritten && !found.UndoesEdit:
		p.noPatch = true // all that is in the way is what a webhook made of this very form
		return again, nil
	}
	return p.steps().patch(ctx, found)
}

// patch leaves the marker's manager with the fields that it changed. The apply that
// follows takes them over, and so does any later one if the process dies in between.
func (w writer) patch(ctx context.Context, found inplace.Patch) (report.Entry, error) {
	if err := w.begin(ctx); err != nil {
		return again, err
	}
	w.mayJoin()
	before := w.live
	live, err := patcher(w).jsonPatch(ctx, found.JSON)
	if err != nil {
		return again, err
	}
	if len(found.Removed) > 0 {
		w.removed = append(w.removed, found.Removed...)
		log.FromContext(ctx).Info("Fields removed, as the server refused the object with them", "object", w.Ref.String(), "removed", found.Removed)
	}
	w.live, w.patched = live, !reflect.DeepEqual(live.Object, before.Object)
	if live.GetResourceVersion() == before.GetResourceVersion() {
		// Nothing was stored, as with a client that sends only dry runs, so the apply would fare as before.
		return w.judge(ctx, live, fields.Compare(w.tracker.hasher, w.marks.body(w.member, live).Object, live.Object, w.tracker.name).Sum), nil
	}
	return w.apply(ctx)
}

func (p previewer) patch(_ context.Context, found inplace.Patch) (report.Entry, error) {
	return p.changed(found.Result), nil
}

// restate moves the entries of managedFields that the server cannot work with to the desired version.
func (w writer) restate(ctx context.Context) (report.Entry, error) {
	if err := w.begin(ctx); err != nil {
		return again, err
	}
	restated, err := fields.Restate(w.live, fail.Inconvertible(w.rejection))
	if err != nil {
		return again, err
	}
	data, err := fields.ManagersPatch(restated)
	if err != nil {
		return again, err
	}
	live, err := patcher(w).jsonPatch(ctx, data)
	if err != nil {
		return again, err
	}
	w.live, w.patched, w.rejection = live, true, nil
	return again, nil
}

// restate cannot store the entries, so no dry run of the apply would pass. A patch can bring them along.
func (p previewer) restate(context.Context) (_ report.Entry, err error) {
	p.live, err = fields.Restate(p.live, fields.AnyVersion)
	return again, err
}
