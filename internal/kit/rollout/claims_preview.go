package rollout

import (
	"cmp"
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/progress"
	"github.com/reconcilekit/reconcilekit/internal/volumes"
	"github.com/reconcilekit/reconcilekit/report"
)

// previewClaims answers for a StatefulSet with claim templates: with its write, and what [Volumes.CheckClaims] would do after that.
func (v *Volumes) previewClaims(ctx context.Context, obj client.Object) (report.Entry, bool) {
	u, ok := v.updatable(obj)
	if !ok || object.GroupKind(u.ref) != object.StatefulSet {
		return report.Entry{}, false
	}
	fresh, err := v.Set.Body(obj, nil)
	if err != nil || len(volumes.Names(fresh)) == 0 {
		return report.Entry{}, false // its dry run reports an error
	}
	planned, err := v.Set.Preview(ctx, []client.Object{obj})
	if planned == nil {
		return fail.Entry(u.ref, err), true
	}
	entry := planned[0]
	if !object.Written(entry.Action) || entry.Err != nil {
		return entry, true
	}
	set, due := statefulSet{live: fresh, body: fresh}, true
	if entry.Action != report.Created && entry.Action != report.Recreated {
		if set, due, err = v.afterUpdate(ctx, u); err != nil {
			return fail.Entry(u.ref, err), true
		}
	}
	if !due || set.resizes() {
		return entry, true
	}
	var diff []string
	claims, err := v.Grower.GrowClaims(ctx, v.Parent, set.live, set.body, v.onlyAsking(&diff))
	switch {
	case apierrors.IsForbidden(err) && entry.Action == report.Created && !v.mayListClaims(ctx, u.ref.Namespace):
		// The right may come with a Role in this very set.
		entry.Message = cmp.Or(entry.Message, "its claims were not looked at, as they may not be listed yet")
	case err != nil:
		return claims, true
	case diff != nil || claims.Waiting:
		entry.Diff, entry.Message = append(entry.Diff, diff...), claims.Message
		if diff != nil {
			entry.Message = "its volumes grow"
		}
		if entry.Action == report.Unchanged {
			entry.Action = report.Configured
		}
	}
	return entry, true
}

// afterUpdate returns the live StatefulSet at the scale that its apply would give it, and whether its claims would then be looked at.
func (v *Volumes) afterUpdate(ctx context.Context, u updatable) (_ statefulSet, due bool, _ error) {
	live := object.Named(u.ref, u.version)
	if err := v.Set.Get(ctx, live); err != nil {
		return statefulSet{}, false, err
	}
	set, err := v.compare(u, live.DeepCopy())
	if err != nil || set.live == nil {
		return set, false, err
	}
	applied := fields.Applied(live.Object, v.Manager)
	for _, name := range []string{"replicas", "ordinals"} {
		if value, _, _ := unstructured.NestedFieldNoCopy(set.body.Object, "spec", name); value != nil {
			err = cmp.Or(err, unstructured.SetNestedField(set.live.Object, value, "spec", name))
		} else if _, dropped, _ := unstructured.NestedFieldNoCopy(applied, "spec", name); dropped {
			unstructured.RemoveNestedField(set.live.Object, "spec", name)
		}
	}
	// A preview does not call Open. It has failed by now if the annotation is damaged.
	var stored progress.Progress
	_ = json.Unmarshal([]byte(object.Annotation(v.Parent, progress.Key(v.Grower.Set))), &stored)
	return set, set.note() != cmp.Or(stored.Claims[keys.Path(u.ref)], noteAsItIs(live)), err
}

func (v *Volumes) mayListClaims(ctx context.Context, namespace string) bool {
	return !apierrors.IsForbidden(v.Client.List(ctx, &corev1.PersistentVolumeClaimList{}, client.InNamespace(namespace), client.Limit(1)))
}
