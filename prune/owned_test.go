package prune_test

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestEachWaitAsksForARequeue(t *testing.T) {
	f := newFamily(t)
	f.Hold(f.child(cm("held")))
	f.child(cm("paused", "paused=true"))
	for _, want := range []string{"deleted held?, paused paused?", "pending held?, paused paused?"} {
		for _, e := range f.want(want, prune.Options{}, f.configMaps()...) {
			rig.Equal(t, e.String()+" asks for a requeue", e.RetryAfter > 0, true)
		}
	}
}

func TestOwnedTakesOnlyTheParentsChildrenAndOnlyFromACurrentParent(t *testing.T) {
	f := newFamily(t)
	f.Create(rig.Set(cm("stranger"), "metadata.labels.app", "parent"))
	f.child(cm("wanted"))
	f.child(rig.Secret("old"))
	stale := f.parent
	f.Patch(f.parent, `spec: {size: 2}`)
	if _, err := pruneChildren(t.Context(), f.client, stale, rig.List(cm("wanted"))); !errors.Is(err, report.ErrStale) {
		t.Fatalf("got %v, want a stale parent", err)
	}
	f.wantNoWrites()

	f.parent = f.Get(f.parent)
	for _, requests := range []int{4, 2} {
		f.Reset()
		result, err := pruneChildren(t.Context(), f.client, f.parent, rig.List(cm("wanted")))
		rig.Must(t, err)
		rig.Equal(t, "requeues", !result.IsZero(), false)
		rig.Equal(t, "requests", len(f.Requests()), requests)
	}
	f.Want(rig.Gone, rig.Secret("old"))

	_, err := prune.Owned(t.Context(), f.client, f.parent, rig.List(cm("wanted")), nil, prune.Options{})
	rig.WantError(t, err, "at least one kind")

	f.deleteParent()
	entries, err := prune.Owned(t.Context(), f.client, f.parent, nil, []client.ObjectList{&corev1.ConfigMapList{}}, prune.Options{})
	rig.Must(t, err)
	rig.Equal(t, "entries", rig.Outcomes(entries), "deleted wanted")
	f.Want(rig.Intact, cm("stranger"))
}

func TestOwnedSparesWhatALiveWorkloadNames(t *testing.T) {
	f := newFamily(t)
	taking := func(configMap string) *rig.Object {
		spec := rig.YAML(`containers: [{name: app, image: app, envFrom: [{configMapRef: {name: %s}}]}]`, configMap)
		return rig.Set(rig.Deployment("web"), "spec.template.spec", spec.Object)
	}
	f.child(taking("new"))
	f.child(cm("new"))
	f.child(cm("unused"))

	// The caller has seen the Deployment in a cache, as it was before a change that is now taken back.
	kinds := []client.ObjectList{&corev1.ConfigMapList{}}
	entries, err := prune.Owned(t.Context(), f.client, f.parent, rig.List(taking("old"), cm("old")), kinds, prune.Options{})
	rig.Must(t, err)
	rig.Equal(t, "entries", rig.Outcomes(entries), "in-use new, deleted unused")
	f.Want(rig.Intact, cm("new"))
}
