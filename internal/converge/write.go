package converge

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/dryrun"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file has the steps that write. In a preview, each hands over to its twin in preview.go.

// createOnly is a resourceVersion that no object has. The server ignores it
// when it creates, and answers 409 otherwise, so a first apply is its own adoption check.
const createOnly = "1"

// create creates the object, unless OnCreate leaves it missing.
func (t *task) create(ctx context.Context) error {
	obj := t.engine.Body(t.form, nil)
	if t.engine.IDLabel.Sent() {
		t.engine.IDLabel.Supply(obj.Object, t.form.GVK.GroupKind())
	}
	if t.req.OnCreate != nil {
		if err := t.beforeWrite(ctx); err != nil {
			return err
		}
		wanted, err := t.req.OnCreate(ctx, obj, t.req.DryRun)
		if err != nil {
			return err
		}
		if !wanted {
			t.finish(LeftMissing, report.Unchanged)
			return nil
		}
	}
	if t.req.DryRun {
		return t.previewCreate(ctx, obj)
	}
	return t.send(ctx, obj, "", createOnly)
}

func (t *task) apply(ctx context.Context) error {
	if t.req.DryRun {
		return t.previewApply(ctx)
	}
	if t.live == nil {
		return t.send(ctx, t.body(), t.req.Known.UID, t.req.Known.Version)
	}
	t.takenOver.note(t.engine, t.live)
	folds := t.engine.canFold(t.live)
	if folds {
		if err := t.fold(ctx); err != nil {
			return err
		}
	}
	err := t.send(ctx, t.bodyToSend(), t.live.GetUID(), t.live.GetResourceVersion())
	if folds && err == nil {
		t.out.Entry.Action = report.Configured
	}
	return err
}

// fold gives the earlier managers' fields to ours, so that the apply removes those that are not desired.
func (t *task) fold(ctx context.Context) error {
	if err := t.beforeWrite(ctx); err != nil {
		return err
	}
	data, err := t.foldingPatch(ctx)
	if err != nil {
		return fmt.Errorf("taking over its field managers: %w", err)
	}
	return t.store(ctx, data)
}

// store sends a JSON patch, and goes on from the reply.
func (t *task) store(ctx context.Context, data []byte) error {
	var dry dryrun.Witness
	live, err := t.jsonPatch(ctx, data, &dry)
	if err == nil {
		t.live, t.notStored = live, t.notStored || dry.Saw()
	}
	return err
}

// send applies obj to that version of that object, and to no other.
func (t *task) send(ctx context.Context, obj *unstructured.Unstructured, uid types.UID, version string) error {
	if err := t.beforeWrite(ctx); err != nil {
		return err
	}
	obj.SetUID(uid)
	obj.SetResourceVersion(version)
	force, tracked := !t.engine.NoForce || uid == "", t.form.Ownership == decide.Member
	var dry dryrun.Witness
	live, err := Apply(ctx, t.engine.Server, obj, &client.PatchOptions{FieldManager: t.engine.Manager, Force: &force}, &dry)
	if err != nil {
		t.out.MayBeMarked = t.out.MayBeMarked || tracked && fail.MayHaveLanded(err)
		return err
	}
	t.out.MayBeMarked = tracked && !dry.Saw()
	if tracked && !t.hasMarks(live) {
		return errors.New("the server dropped its membership label or marker, so it cannot be tracked")
	}
	wouldChange := dry.Saw() && (t.live == nil || !reflect.DeepEqual(live.Object, t.live.Object))
	t.live, t.written, t.notStored = live, live, t.notStored || wouldChange
	if len(t.form.Ignored) > 0 || t.triedAsRewritten {
		obj = t.body()
	}
	action := report.Unchanged
	if uid == "" {
		action = report.Created
	} else if live.GetResourceVersion() != version || wouldChange {
		action = report.Configured
	}
	// Whatever still differs is the work of the server or a webhook, and applying again would not change it.
	t.settle(action, t.compare(obj, live).Sum)
	return nil
}

// mark patches only the metadata. After a change of the ownerRefs, there is more to decide.
func (t *task) mark(ctx context.Context, why decide.Reason) error {
	t.ownerRefsDone = true
	t.patched = t.patched || why == decide.WrongOwnerRef
	ownerRefsOnly := why == decide.FromOtherSet || why == decide.WrongOwnerRef
	if t.req.DryRun {
		if !ownerRefsOnly {
			t.report(report.Entry{Ref: t.form.Ref, Action: report.Configured, Message: "only its membership changes"})
		}
		return nil
	}
	var change patch.Meta
	switch why {
	case decide.FromOtherSet:
		change, _ = withoutOwner(t.live, t.claim.FormerOwner)
	case decide.WrongOwnerRef:
		change = t.engine.Owner.mend(t.form, t.live)
	default:
		change, _ = t.marksPatch()
	}
	var dry dryrun.Witness
	live, err := t.engine.PatchMeta(ctx, t.live, change, &dry)
	if err != nil {
		return err
	}
	t.live, t.written, t.notStored = live, live, t.notStored || dry.Saw()
	if !ownerRefsOnly {
		t.settle(report.Configured, 0)
	}
	return nil
}

// takenOver tells what became of the earlier managers' fields. One of them may still
// be at work, and what it wrote must not go in silence.
type takenOver struct {
	// from are those that had fields in before.
	from   []string
	before *unstructured.Unstructured
}

// note comes before a change.
func (k *takenOver) note(e *Engine, live *unstructured.Unstructured) {
	if k.before != nil {
		return
	}
	k.from = slices.DeleteFunc(slices.Clone(e.Earlier), func(name string) bool {
		return !fields.CanFold(live.Object, []string{name}, e.Manager)
	})
	if len(k.from) > 0 {
		k.before = live
	}
}

func (k *takenOver) log(ctx context.Context, entry report.Entry) {
	if entry.Diff != nil {
		log.FromContext(ctx).Info("Fields taken over",
			"object", entry.Ref.String(), "from", k.from, "changed", fields.DiffPaths(entry.Diff))
	}
}
