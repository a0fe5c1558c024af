package applyset

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/decide"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/report"
)

// createOnly is a resourceVersion that no object has. The server ignores it
// when it creates, and answers 409 otherwise, so a first apply is its own adoption check.
const createOnly = "1"

// writer carries out the writing steps for real.
type writer struct{ *task }

func (w writer) begin(ctx context.Context) error { return w.parent.confirm(ctx) }

func (w writer) create(ctx context.Context, obj *unstructured.Unstructured) (report.Entry, error) {
	return w.send(ctx, obj, "", createOnly)
}

func (w writer) apply(ctx context.Context) (report.Entry, error) {
	if w.live == nil {
		return w.send(ctx, w.marks.body(w.member, nil), w.Cached.UID, w.Cached.Version)
	}
	folded := w.takeover.canFold(w.live)
	if folded {
		if err := w.fold(ctx); err != nil {
			return again, err
		}
	}
	entry, err := w.send(ctx, w.marks.body(w.member, w.live), w.live.GetUID(), w.live.GetResourceVersion())
	if folded && err == nil {
		entry.Action = report.Configured
	}
	return entry, err
}

// fold gives the earlier managers' fields to ours, so that the apply removes those that are not desired.
func (w writer) fold(ctx context.Context) error {
	if err := w.begin(ctx); err != nil {
		return err
	}
	data, err := patcher(w).folding(ctx)
	if err != nil {
		return fmt.Errorf("taking over its field managers: %w", err)
	}
	live, err := patcher(w).jsonPatch(ctx, data)
	if err == nil {
		w.live = live
	}
	return err
}

// send applies obj to that version of that object, and to no other.
func (w writer) send(ctx context.Context, obj *unstructured.Unstructured, uid types.UID, version string) (report.Entry, error) {
	if err := w.begin(ctx); err != nil {
		return again, err
	}
	obj.SetUID(uid)
	obj.SetResourceVersion(version)
	force, tracked := !w.opts.NoForce || uid == "", w.ownership == decide.Member
	live, err := w.tracker.api.Apply(ctx, obj, &client.PatchOptions{FieldManager: w.tracker.name, Force: &force})
	if err != nil {
		if tracked && mayHaveLanded(err) {
			w.mayJoin()
		}
		return again, err
	}
	if tracked && !w.marks.isMember(w.Ref, live) {
		return again, errors.New("the server dropped its membership label or marker, so it cannot be tracked")
	}
	if w.written = live; len(w.ignore) > 0 {
		obj = w.marks.body(w.member, live)
	}
	// Whatever still differs is the work of the server or a webhook, and applying again would not change it.
	entry := w.judge(ctx, live, fields.Compare(w.tracker.hasher, obj.Object, live.Object, w.tracker.name).Sum)
	switch {
	case uid == "":
		entry.Action = report.Created
	case live.GetResourceVersion() != version:
		entry.Action = report.Configured
	}
	return entry, nil
}

// mayJoin notes that the object may be a member now, so that dropping it leads to a list, even if no watch tells of it.
func (w writer) mayJoin() {
	if w.Cached == nil || !w.Cached.Member {
		w.cache.Put(&w.State, &cache.Entry{Member: true})
	}
}

func mayHaveLanded(err error) bool {
	var status apierrors.APIStatus
	return !errors.As(err, &status) || status.Status().Code >= http.StatusInternalServerError && !fail.IsSchemaMismatch(err)
}

func (w writer) mark(ctx context.Context, why decide.Reason) (report.Entry, error) {
	change, _ := w.marks.patch(w.member, w.live)
	if why == decide.FromOtherSet {
		change, _ = w.leaveOldParent(w.live)
	} else if why == decide.WrongOwnerRef {
		change, w.patched = parentRef{w.marks}.mend(w.member, w.live), true
	}
	live, err := w.patchMeta(ctx, w.live, change)
	if w.live, w.written = live, live; err != nil || why == decide.FromOtherSet || why == decide.WrongOwnerRef {
		return again, err
	}
	entry := w.judge(ctx, live, 0)
	entry.Action = report.Configured
	return entry, nil
}

func (w writer) recreate(ctx context.Context, deleted report.Entry) (report.Entry, error) {
	w.cache.Put(&w.State, &cache.Entry{UID: w.live.GetUID(), Version: w.live.GetResourceVersion(), Member: true, Desired: w.hash, Applied: w.applied})
	if deleted.Waiting {
		deleted.Message = "it is created again once the old one is gone"
		return deleted, nil
	}
	entry, err := w.createAsked(ctx)
	if entry.Action == report.Created {
		entry.Action = report.Recreated
	}
	return entry, err
}
