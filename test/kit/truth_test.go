package kit_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestGatewaysAndRoutesAreReadyOnceAccepted(t *testing.T) {
	c := kitrig.New(t, unwatched)
	var desired []*rig.Object
	for _, kind := range []string{"Gateway", "HTTPRoute"} {
		crd := rig.CRD("gateway.networking.k8s.io")
		crd.SetAnnotations(map[string]string{"reconcilekit.io/ownership": "shared", "api-approved.kubernetes.io": "unapproved, for a test"})
		plural := strings.ToLower(kind) + "s"
		crd.SetName(plural + ".gateway.networking.k8s.io")
		desired = append(desired, rig.Set(crd, "spec.names", map[string]any{"kind": kind, "plural": plural}),
			rig.YAML(`{apiVersion: gateway.networking.k8s.io/v1, kind: %s, metadata: {name: shop}, spec: {}}`, kind))
	}
	gateway, route := desired[1], desired[3]
	c.Converge(desired...)
	for _, step := range []struct {
		obj          *rig.Object
		status, want string
	}{
		{gateway, `conditions: [{type: Accepted, status: "False", reason: InvalidParameters}]`, "not Accepted: InvalidParameters"},
		{gateway, `conditions: [{type: Accepted, status: "True"}, {type: Programmed, status: "False", reason: AddressNotAssigned}]`, "not Programmed: AddressNotAssigned"},
		{gateway, `conditions: [{type: Accepted, status: "True"}, {type: Programmed, status: "True"}]`, "all objects are ready"},
		{route, `parents: [{parentRef: {name: edge}, conditions: [{type: Accepted, status: "False", reason: NotAllowedByListeners}]}]`, "not Accepted by edge: NotAllowedByListeners"},
		{route, `parents: [{parentRef: {name: edge}, conditions: [{type: Accepted, status: "True"}]}]`, "all objects are ready"},
	} {
		c.Patch(step.obj, `status: {%s}`, step.status)
		rig.WantText(t, pass(t, c.Syncing(desired...)).Condition().Message, step.want)
	}
}

func TestAnObservedGenerationMayBeAString(t *testing.T) {
	c := kitrig.New(t, unwatched)
	widget := rig.Set(rig.Widget("widget"), "spec.size", int64(2))
	c.Converge(rig.Widget("widget"))
	c.Converge(widget)
	for observed, ready := range map[string]bool{"1": false, "2": true, "5d8f7c9b6": true, "5867462985": true} {
		c.PatchStatus(widget, `status: {observedGeneration: %q}`, observed)
		if res := pass(t, c.Syncing(widget)); res.Done() != ready {
			t.Errorf("with %q: got %+v", observed, res.Condition())
		}
	}
}

func TestASuspendedJobAndAPausedDeploymentSaySo(t *testing.T) {
	c := kitrig.New(t, unwatched)
	job, web := rig.Set(rig.Job("job", "migrate"), "spec.suspend", true), rig.Set(rig.Deployment("web"), "spec.paused", true)
	res := pass(t, c.Syncing(job, web))
	rig.WantText(t, entry(t, res, report.Created, job).Message, "suspended")
	rig.WantText(t, entry(t, res, report.Created, web).Message, "paused")
}

func TestWhatIsNotWaitedForIsNotCalledReady(t *testing.T) {
	c := kitrig.New(t, unwatched)
	for web, skip := range map[*rig.Object]bool{rig.Deployment("web"): true, rig.Deployment("web", "wait=false"): false} {
		c.Options.Order.NoWait = skip
		res := pass(t, c.Syncing(web))
		if got := res.Condition(); !res.Done() || got.Status != metav1.ConditionTrue || got.Reason != "Ready" || got.Message != "all objects are applied" {
			t.Fatalf("got %+v", got)
		}
	}
}

func TestPruneWhenAppliedWaitsOnlyForTheApply(t *testing.T) {
	c := kitrig.New(t, unwatched)
	c.Options.PruneWhenApplied = true
	old, older, web, job := rig.ConfigMap("old"), rig.ConfigMap("older"), rig.Deployment("web"), rig.Job("job", "migrate")
	c.Converge(old, older)

	res := pass(t, c.Syncing(web, later))
	rig.WantText(t, entry(t, res, report.Held, old).Message, "are applied")
	_, err := c.Sync(web, rig.ConfigMap("Not_A_Name"))
	rig.WantError(t, err, "Not_A_Name")
	c.Want(rig.Intact, old, older)

	if res = pass(t, c.Syncing(web, job, old)); res.Done() || res.Condition().Reason != "Progressing" {
		t.Fatalf("got %+v", res.Condition())
	}
	c.Want(rig.Gone, older)

	failJob(c, job)
	_, err = c.Sync(web, job)
	rig.WantError(t, err, "BackoffLimitExceeded")
	c.Want(rig.Gone, old)
}
