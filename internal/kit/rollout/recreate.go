package rollout

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/heir"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/step"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file is about a StatefulSet that is recreated with its Pods left running. Its successor is made from the desired object.

// CheckScale refuses that if the successor would have fewer Pods, and an update would not. That is so if an autoscaler sets them.
func CheckScale(set Set, ref report.Ref, desired, live client.Object) error {
	whole, ok := live.(*unstructured.Unstructured)
	if !ok || object.GroupKind(ref) != object.StatefulSet || !leavesPods(desired) {
		return nil
	}
	created, errCreated := set.Body(desired, nil)
	updated, errUpdated := set.Body(desired, whole)
	if err := errors.Join(errCreated, errUpdated); err != nil {
		return err
	}
	now := replicas(whole, 1)
	if next := replicas(created, 1); next < now && replicas(updated, now) != next {
		return fail.Permanent(ref,
			"recreating it would take it from %d replicas to %d; render at least %[1]d, even if that field is ignored", now, next)
	}
	return nil
}

func leavesPods(desired client.Object) bool {
	return object.Annotation(desired, keys.Recreate) == "orphan"
}

func replicas(set *unstructured.Unstructured, unset int64) int64 {
	if n, found, _ := unstructured.NestedInt64(set.Object, "spec", "replicas"); found {
		return n
	}
	return unset
}

// PassOnClaims comes after the write. It gives a successor the claims that a scale-down had left to its
// predecessor. The gate would do that before a delete, but the garbage collector does not ask.
func PassOnClaims(ctx context.Context, c client.Client, parent types.UID, b *step.Batch) {
	for i, entry := range b.Entries {
		isNew := entry.Action == report.Created || entry.Action == report.Recreated
		if !isNew || object.GroupKind(entry.Ref) != object.StatefulSet || !leavesPods(b.Objects[i]) {
			continue
		}
		err := retry.OnError(retry.DefaultRetry, func(err error) bool { return errors.Is(err, report.ErrStale) }, func() error {
			live := object.Named(entry.Ref, "v1")
			if err := c.Get(ctx, client.ObjectKeyFromObject(live), live); err != nil {
				return client.IgnoreNotFound(err)
			}
			return heir.TakeNoted(ctx, c, parent, live)
		})
		if err != nil {
			b.Entries[i] = fail.Entry(entry.Ref, err)
		}
	}
}
