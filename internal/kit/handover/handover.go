// Package handover recreates a workload with its Pods left running, for the annotation "recreate: orphan".
//
// From the delete until the successor has adopted them, the Pods have no owner. So the old workload is kept on
// the parent. If no successor is going to come, it is created again, and can then be pruned with its Pods.
package handover

import (
	"context"
	"errors"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/internal/away"
	"github.com/reconcilekit/reconcilekit/internal/claims"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/internal/step"
	"github.com/reconcilekit/reconcilekit/internal/volumes"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

// Set is what this package needs of an applyset.Set.
type Set interface {
	Desired() []client.Object
	Body(desired client.Object, live *unstructured.Unstructured) (*unstructured.Unstructured, error)
	Apply(ctx context.Context, objs []client.Object) (report.Entries, error)
}

// Hooks is the type of applyset.Set.OnCreate.
type Hooks = map[report.Ref]func(ctx context.Context, obj *unstructured.Unstructured, dryRun bool) (bool, error)

// Handover is that feature during one pass. A teardown needs only the Keeper's Resume.
type Handover struct {
	set    Set
	keeper *away.Keeper
	parent client.Object
	// manager is the set's field manager, and finalizer the name that holds its parent.
	manager, finalizer string

	// record is not nil if an earlier pass has begun a recreate.
	record *away.Record
	// alone means that no other object is being applied, so the parent can be written to.
	alone bool
}

// New sends no request.
func New(set Set, keeper *away.Keeper, parent client.Object, manager, finalizerName string) *Handover {
	h := &Handover{set: set, keeper: keeper, parent: parent, manager: manager, finalizer: finalizerName}
	if record, found := keeper.Recorded(parent); found {
		h.record = &record
	}
	return h
}

func leavesPods(desired client.Object) bool {
	return object.Annotation(desired, keys.Recreate) == "orphan"
}

// Open comes before any apply. While it returns entries, the old workload is being brought back, and nothing else may be written.
func (h *Handover) Open(ctx context.Context, incomplete bool) (report.Entries, error) {
	if h.record != nil && h.hasSuccessor(*h.record, incomplete) {
		return nil, fail.On(h.record.Ref(), h.shareInherited(ctx))
	}
	h.record = nil
	return h.keeper.Resume(ctx, h.parent)
}

// hasSuccessor reports whether a workload that would adopt the Pods is desired, or may yet be.
func (h *Handover) hasSuccessor(record away.Record, incomplete bool) bool {
	for _, desired := range h.set.Desired() {
		if ref, _, err := object.Identify(desired, h.keeper.Client.Scheme()); err != nil || ref != record.Ref() {
			continue
		}
		successor, err := h.set.Body(desired, nil)
		return keys.IsOwned(desired) && (err != nil || !podtemplate.Strands(record.Workload.Object, successor.Object))
	}
	return incomplete
}

// OnCreate adds the hook by which the successor inherits.
func (h *Handover) OnCreate(hooks Hooks) Hooks {
	if h.record == nil {
		return hooks
	}
	all := Hooks{h.record.Ref(): func(_ context.Context, successor *unstructured.Unstructured, _ bool) (bool, error) {
		if h.record != nil {
			inherit(successor, h.record.Workload)
		}
		return true, nil
	}}
	maps.Copy(all, hooks)
	return all
}

// ApplyAlone applies an object that has the annotation ahead of those that go together, since its recreate writes to the parent.
func (h *Handover) ApplyAlone(ctx context.Context, obj client.Object) (report.Entry, bool) {
	if !leavesPods(obj) {
		return report.Entry{}, false
	}
	h.alone = true
	defer func() { h.alone = false }()
	entries, err := h.set.Apply(ctx, []client.Object{obj})
	if len(entries) == 0 {
		ref, _, _ := object.Identify(obj, h.keeper.Client.Scheme()) // the set has refused an object without an identity
		return fail.Entry(ref, err), true
	}
	return entries[0], true
}

// Replace sends any member that is to be recreated through the gate.
func (h *Handover) Replace(ctx context.Context, gate *prune.Gate, ref report.Ref, desired, live client.Object, dryRun bool) report.Entry {
	// The gate compares the selector and the Pod template that would be sent.
	successor, err := h.set.Body(desired, nil)
	if err != nil {
		return fail.Entry(ref, err)
	}
	gate.Desired = []client.Object{successor}
	if !leavesPods(desired) {
		return gate.Replace(ctx, live, dryRun)
	}
	gate.Options.Propagation = metav1.DeletePropagationOrphan
	old, whole := live.(*unstructured.Unstructured)
	if !whole || !podtemplate.Rolls(object.GroupKind(ref)) {
		return gate.Replace(ctx, live, dryRun)
	}
	if err := checkScale(h.set, ref, desired, old); err != nil {
		return fail.Entry(ref, err)
	}
	successor = successor.DeepCopy()
	inherit(successor, old)
	gate.Desired = []client.Object{successor}
	if dryRun {
		return gate.Replace(ctx, live, true)
	}
	if !h.alone {
		return object.Pending(ref, "it is recreated once its turn has come", retryAfter)
	}
	if other, found := h.keeper.Recorded(h.parent); found && other.Ref() != ref {
		return object.Pending(ref, "it is recreated once "+other.Ref().String()+" is back", retryAfter)
	}
	gate.Client = beforeDelete{gate.Client, func(ctx context.Context) error { return h.begin(ctx, old) }}
	return gate.Replace(ctx, live, false)
}

const retryAfter = 2 * time.Second

// beforeDelete has the record written only if the gate goes as far as the delete.
type beforeDelete struct {
	client.Client
	do func(context.Context) error
}

func (c beforeDelete) Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	if err := c.do(ctx); err != nil {
		return err
	}
	return c.Client.Delete(ctx, obj, opts...)
}

// begin needs no right to the claims. Without it, only this process trusts the record.
func (h *Handover) begin(ctx context.Context, old *unstructured.Unstructured) (err error) {
	if err := finalizer.Add(ctx, h.keeper.Parents, h.parent, h.finalizer); err != nil {
		return err
	}
	var all []claims.Claim
	if len(volumes.Names(old)) > 0 {
		if all, err = claims.Of(ctx, h.keeper.Client, old); err != nil && !apierrors.IsForbidden(err) {
			return err
		}
	}
	record := h.keeper.NewRecord(h.parent, old, nil, nil)
	record.NoClaims = len(all) == 0
	err = h.keeper.Begin(ctx, h.parent, record, all)
	if _, stored := h.keeper.Recorded(h.parent); stored && apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// Settle comes after the write. It erases the record once the successor has adopted the Pods.
func (h *Handover) Settle(ctx context.Context, b *step.Batch) error {
	for i, entry := range b.Entries {
		if h.record == nil || entry.Ref != h.record.Ref() || !object.Written(entry.Action) {
			continue
		}
		err := h.shareInherited(ctx)
		if err == nil {
			_, err = h.keeper.Await(ctx, h.parent) // the successor's readiness does the waiting
		}
		if errors.Is(err, report.ErrStale) {
			return err
		} else if err != nil {
			b.Entries[i] = fail.Entry(entry.Ref, err)
		}
	}
	return nil
}
