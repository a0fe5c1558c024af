package handover

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/heir"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/step"
	"github.com/reconcilekit/reconcilekit/report"
)

// The successor is made from the desired object. This file has what it must not lose of its predecessor.

// checkScale refuses a recreate if the successor would have fewer Pods, and an update would not. That is so if an autoscaler sets them.
func checkScale(set Set, ref report.Ref, desired client.Object, live *unstructured.Unstructured) error {
	if object.GroupKind(ref) != object.StatefulSet {
		return nil
	}
	created, errCreated := set.Body(desired, nil)
	updated, errUpdated := set.Body(desired, live)
	if err := errors.Join(errCreated, errUpdated); err != nil {
		return err
	}
	now := replicas(live, 1)
	if next := replicas(created, 1); next < now && replicas(updated, now) != next {
		return fail.Permanent(ref,
			"recreating it would take it from %d replicas to %d; render at least %[1]d, even if that field is ignored", now, next)
	}
	return nil
}

func replicas(set *unstructured.Unstructured, unset int64) int64 {
	if n, found, _ := unstructured.NestedInt64(set.Object, "spec", "replicas"); found {
		return n
	}
	return unset
}

// PassOnClaims comes after the write. It gives a successor the claims that a scale-down had left to its
// predecessor. The gate would do that before a delete, but the garbage collector does not ask.
func (h *Handover) PassOnClaims(ctx context.Context, b *step.Batch) error {
	for i, entry := range b.Entries {
		isNew := entry.Action == report.Created || entry.Action == report.Recreated
		if !isNew || object.GroupKind(entry.Ref) != object.StatefulSet || !leavesPods(b.Objects[i]) {
			continue
		}
		err := retry.OnError(retry.DefaultRetry, func(err error) bool { return errors.Is(err, report.ErrStale) }, func() error {
			live := object.Named(entry.Ref, "v1")
			if err := h.keeper.Client.Get(ctx, client.ObjectKeyFromObject(live), live); err != nil {
				return client.IgnoreNotFound(err)
			}
			return heir.TakeNoted(ctx, h.keeper.Client, h.parent.GetUID(), live)
		})
		if err != nil {
			b.Entries[i] = fail.Entry(entry.Ref, err)
		}
	}
	return nil // a failure is its object's
}

// restartPaths lead to the annotations that say why the Pods were last restarted, and with which data.
// A successor without a stamp would roll its Pods, and one without the baseline would miss a restart that is due.
func restartPaths() [][]string {
	paths := [][]string{{"metadata", "annotations", keys.RestartBaseline}}
	for _, stamp := range keys.RestartStamps {
		paths = append(paths, []string{"spec", "template", "metadata", "annotations", stamp})
	}
	return paths
}

// inherit gives to those of from's annotations that it lacks, and reports whether there were any.
func inherit(to, from *unstructured.Unstructured) (given bool) {
	for _, path := range restartPaths() {
		value, found, _ := unstructured.NestedString(from.Object, path...)
		if _, has, _ := unstructured.NestedString(to.Object, path...); found && !has {
			// An object of another shape is refused by the server.
			given = unstructured.SetNestedField(to.Object, value, path...) == nil || given
		}
	}
	return given
}

// shareInherited makes the restarts' field manager a second owner of what the successor
// has inherited. The next apply would otherwise remove it, since the desired object lacks it.
func (h *Handover) shareInherited(ctx context.Context) error {
	old := h.record.Workload
	inherited := object.Named(h.record.Ref(), old.GroupVersionKind().Version)
	if !inherit(inherited, old) {
		return nil
	}
	manager := direct.Restarter(h.manager)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := direct.Get(ctx, h.keeper.Client, old.GroupVersionKind(), client.ObjectKeyFromObject(old))
		if err != nil || live.GetUID() == old.GetUID() {
			return client.IgnoreNotFound(err)
		}
		isShare := func(e metav1.ManagedFieldsEntry) bool {
			return e.Manager == manager && e.Operation == metav1.ManagedFieldsOperationApply
		}
		share := object.Named(h.record.Ref(), old.GroupVersionKind().Version)
		if slices.ContainsFunc(live.GetManagedFields(), isShare) || !inherit(share, live) {
			return nil
		}
		// With a UID, it cannot create a workload. With the values that are live, it conflicts only if one changes meanwhile.
		share.SetUID(live.GetUID())
		_, err = converge.Apply(ctx, converge.ForClient(h.keeper.Client), share, client.FieldOwner(manager))
		return err
	})
}
