package fakeclient_test

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/clustertest/fakeclient"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

func TestAKitsWholeLifeCycle(t *testing.T) {
	c := fakeclient.Wrap(builder(t).WithObjects(rig.In("test", rig.App("parent"))).Build())
	h := &rig.Hands{T: t, NS: "test", Client: client.WithFieldOwner(c, "hands")}
	kit, err := reconcilekit.NewWithClient(c, c, "operator", reconcilekit.Config{})
	rig.Must(t, err)
	var opts reconcilekit.Options
	opts.Order.NoWait = true
	parent := rig.App("parent")
	// want runs one Sync, which must change that many objects.
	want := func(changes int, desired ...*rig.Object) {
		t.Helper()
		res, err := kit.Sync(t.Context(), h.Get(parent), kitrig.Objects(desired...), opts)
		rig.Must(t, err)
		for _, e := range res.Entries {
			if e.Action.Changed() {
				changes--
			}
		}
		if changes != 0 || !res.Done() {
			t.Fatalf("got %v", res.Entries)
		}
	}
	config, web, service, role, widget, kept := rig.ConfigMap("config"), rig.Deployment("web"), rig.Service("web"), rig.ClusterRole("role"), rig.Widget("widget"), rig.Secret("kept", "keep=always")

	// It has the resourceVersion that a create-only apply sends.
	h.Create(rig.Set(config, "data.old", "x"))
	_, err = kit.Sync(t.Context(), h.Get(parent), kitrig.Objects(config), opts)
	rig.WantError(t, err, applyset.ErrNotMember.Error())

	opts.Apply = applyset.Options{Adopt: true, Takeover: applyset.Takeover{Managers: []string{"hands"}}}
	preview, err := kit.Preview(t.Context(), h.Get(parent), kitrig.Objects(config), opts)
	rig.Must(t, err)
	rig.WantText(t, preview.Entries[0].Diff[0], "- data.old")
	h.WantField(config, "data.old", "x")
	want(6, config, web, service, role, widget, kept)
	h.WantField(config, "data.old", nil)
	opts.Apply = applyset.Options{}
	want(0, config, web, service, role, widget, kept)

	h.Patch(web, `spec: {replicas: 9}`)
	want(3, config, web, service, role)
	h.WantField(web, "spec.replicas", 2)
	h.Want(rig.Gone, widget)

	stale := h.Get(parent)
	h.Delete(parent)
	res, err := kit.Sync(t.Context(), stale, kitrig.Objects(rig.ConfigMap("late")), opts)
	if err != nil || res.Done() || h.Find(rig.ConfigMap("late")) != nil {
		t.Fatalf("a stale parent gave %v, %v", res.Entries, err)
	}
	_, err = kit.Teardown(t.Context(), h.Get(parent), opts)
	rig.Must(t, err)
	h.Want(rig.Gone, parent, config, web, service, role)
	h.Want(rig.Intact, kept)
}
