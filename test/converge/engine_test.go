package converge_test

import (
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestTheEngineNeedsOnlyAClient(t *testing.T) {
	t.Parallel()
	h := rig.NewHands(t)
	engine := &converge.Engine{Server: converge.ForClient(h.Cluster.Client()), Manager: "shop", Hasher: body.NewHasher()}
	run := func(desired *rig.Object, want report.Action) {
		t.Helper()
		desired = h.Placed(desired)
		gvk := desired.GroupVersionKind()
		form, err := engine.Prepare(object.RefOf(gvk.GroupKind(), desired), gvk, desired, nil)
		rig.Must(t, err)
		out, err := engine.Run(t.Context(), converge.Request{Form: form, ReadFirst: true})
		rig.Must(t, err)
		rig.Equal(t, "the action", out.Entry.Action, want)
	}
	web := rig.Set(rig.Deployment("web"), "spec.minReadySeconds", int64(5))
	run(web, report.Created)
	uid := h.Get(web).GetUID()
	run(web, report.Unchanged)

	h.Patch(web, `spec: {replicas: 9}`)
	run(web, report.Configured)
	h.WantField(web, "spec.replicas", 2)

	// This drops a field, and takes a repair in place.
	run(rig.Set(rig.Deployment("web"), "spec.strategy.type", "Recreate"), report.Configured)
	h.WantField(web, "spec.minReadySeconds", nil)
	h.WantField(web, "spec.strategy.type", "Recreate")
	rig.Equal(t, "the UID", h.Get(web).GetUID(), uid)
	rig.Equal(t, "the labels", len(h.Get(web).GetLabels()), 0)
}
