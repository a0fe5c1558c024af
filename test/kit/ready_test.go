package kit_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

var later = rig.ConfigMap("later", "wave=1")

func failJob(c *kitrig.Case, job *rig.Object) {
	const now = "2026-01-01T00:00:00Z"
	c.PatchStatus(job, `status: {startTime: %q, failed: 1, conditions: [{type: FailureTarget, status: "True", reason: BackoffLimitExceeded, lastTransitionTime: %[1]q},
  {type: Failed, status: "True", reason: BackoffLimitExceeded, lastTransitionTime: %[1]q}]}`, now)
}

func TestAStatusOfAnOldGenerationIsNotReady(t *testing.T) {
	c := kitrig.New(t)
	widget := rig.Widget("widget")
	pass(t, c.Syncing(widget, later))
	c.PatchStatus(widget, `status: {observedGeneration: 1}`)
	c.Converge(widget, later)

	desired := []*rig.Object{rig.Set(widget, "spec.size", int64(2)), rig.Set(later, "data.key", "new")}
	rig.WantText(t, pass(t, c.Syncing(desired...)).Condition().Message, "/widget", "generation")
	c.WantField(later, "data.key", "value")
	c.PatchStatus(widget, `status: {observedGeneration: 2}`)
	c.Converge(desired...)
}

func TestTheCallersCheckGatesAndIsRunAgainAfterItsDelay(t *testing.T) {
	var healthy atomic.Bool
	c := kitrig.New(t, func(c *kitrig.Case) {
		c.Config.Checks = waves.Checks{rig.Widget("").GroupVersionKind().GroupKind(): func(context.Context, *rig.Object) (report.Status, error) {
			return report.Status{Done: healthy.Load(), Message: "it does not answer", RetryAfter: 200 * time.Millisecond}, nil
		}}
	})
	res := pass(t, c.Syncing(rig.Widget("widget"), later))
	if after := res.Requeue().RequeueAfter; after <= 0 || after > 200*time.Millisecond {
		t.Fatalf("it looks again after %v", after)
	}
	rig.WantText(t, res.Condition().Message, "it does not answer")
	c.Want(rig.Gone, later)
	healthy.Store(true)
	c.Converge(rig.Widget("widget"), later)
}

func TestJobsStatefulSetsAndClaimsGateAsExpected(t *testing.T) {
	t.Run("a running Job waits and a failed one fails", func(t *testing.T) {
		c := kitrig.New(t)
		job := rig.Job("job", "migrate")
		pass(t, c.Syncing(job, later))
		c.PatchStatus(job, `status: {active: 1, startTime: "2026-01-01T00:00:00Z"}`)
		rig.WantText(t, c.Until(c.Syncing(job, later), sent(c, "get")).Condition().Message, "/job")
		c.PatchStatus(job, `status: {active: 0}`)
		failJob(c, job)
		res, err := c.Fails(c.Syncing(job, later))
		rig.WantError(t, err, "/job", "BackoffLimitExceeded")
		if !report.IsPermanent(err) || res.Condition().Reason != "Failed" {
			t.Fatalf("got %+v", res.Condition())
		}
		c.Want(rig.Gone, later)
	})
	t.Run("an OnDelete StatefulSet waits", func(t *testing.T) {
		c := kitrig.New(t)
		set := rig.Set(rig.StatefulSet("set"), "spec.updateStrategy.type", "OnDelete")
		pass(t, c.Syncing(set, later))
		c.PatchStatus(set, `status: {observedGeneration: 1, replicas: 1}`)
		c.Until(c.Syncing(set, later), says("0/1"))
		c.Want(rig.Gone, later)
		c.MarkReady(set)
		c.Converge(set, later)
	})
	for mode, blocks := range map[string]bool{"WaitForFirstConsumer": false, "Immediate": true} {
		t.Run("a claim that binds by "+mode, func(t *testing.T) {
			c := kitrig.New(t)
			c.Create(rig.YAML(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, provisioner: example.com/none, volumeBindingMode: %s}`, c.NS, mode))
			if res := pass(t, c.Syncing(rig.Set(rig.PVC("data"), "spec.storageClassName", c.NS), later)); res.Done() == blocks {
				t.Fatalf("got %+v", res.Condition())
			}
		})
	}
	t.Run("one object is not waited for", func(t *testing.T) {
		c := kitrig.New(t)
		rig.Must(t, kitrig.Done(pass(t, c.Syncing(rig.Deployment("web", "wait=false"), later))))
	})
}

func TestATerminatingMemberIsAwaitedAndThenCreatedAgain(t *testing.T) {
	c := kitrig.New(t)
	config := rig.ConfigMap("config")
	c.Converge(config)
	c.Hold(config)
	c.Delete(config)
	entry(t, c.Until(c.Syncing(config), says(rig.HoldFinalizer)), report.Pending, config)
	c.Unhold(config)
	entry(t, c.Converge(config), report.Created, config)
	c.Want(rig.Intact, config)
}

func TestAJobRunsOnceForEachSpecEvenWithATTLOfZero(t *testing.T) {
	c := kitrig.New(t)
	hook := func(image string) *rig.Object {
		return rig.Set(rig.Job("hook", image), "spec.ttlSecondsAfterFinished", int64(0))
	}
	runs := func() (count int) {
		for _, r := range c.Recorder.Writes() {
			if r.Resource == "jobs" && r.Code == 201 {
				count++
			}
		}
		return count
	}
	pass(t, c.Syncing(hook("v1"), later))
	c.MarkReady(hook("v1"))
	c.WantField(hook("v1"), "spec.ttlSecondsAfterFinished", nil) // so it waits for us, however long we are down
	c.Restart()
	c.Until(c.Syncing(hook("v1"), later), func(res kitResult) error { return errors.Join(kitrig.Done(res), c.Are(rig.Gone, hook("v1"))) })
	c.Restart()
	c.Converge(hook("v1"), later)
	if runs() != 1 {
		t.Fatalf("the first spec ran %d times", runs())
	}
	wantIdle(t, c, hook("v1"), later)

	pass(t, c.Syncing(hook("v2"), later))
	failJob(c, hook("v2"))
	rig.Eventually(t, func() error {
		_, _ = c.Sync(hook("v2"), later) // its error is looked at below
		return c.Are(rig.Gone, hook("v2"))
	})
	c.Restart()
	_, err := c.Sync(hook("v2"), later)
	rig.WantError(t, err, "/hook", "BackoffLimitExceeded")
	if runs() != 1 {
		t.Fatalf("the second spec ran %d times", runs())
	}

	c.Converge(later)
	if left := c.Get(c.Parent).GetAnnotations()["reconcilekit.io/progress"]; left != "" {
		t.Fatalf("the parent still has %s", left)
	}
}

func TestARunOnceJobIsReplacedEvenForAMutableChange(t *testing.T) {
	c := kitrig.New(t)
	job := rig.Job("job", "migrate", "run-once=true")
	pass(t, c.Syncing(job))
	c.MarkReady(job)
	c.Converge(job)
	first := c.Get(job).GetUID()
	c.Until(c.Syncing(rig.Set(job, "spec.backoffLimit", int64(1))), func(res kitResult) error {
		if live := c.Find(job); live == nil || live.GetUID() == first || res.Done() {
			return errors.New("it is not running again")
		}
		return nil
	})
}

func TestAVersionThatItsCRDWillNotServeIsAnError(t *testing.T) {
	c := kitrig.New(t)
	group := c.NS + ".example.com"
	_, err := c.Fails(c.Syncing(rig.CRD(group), rig.Set(rig.Gadget(group, "gadget"), "apiVersion", group+"/v1beta1")))
	rig.WantError(t, err, "gadget", "v1beta1")
}

func TestAVersionThatASharedCRDLacksIsAnError(t *testing.T) {
	c := kitrig.New(t)
	group := c.NS + ".example.com"
	crd := rig.CRD(group, "ownership=shared")
	c.Converge(crd)
	rig.Field(crd, "spec.versions").([]any)[0].(map[string]any)["name"] = "v2"
	_, err := c.Fails(c.Syncing(crd, rig.Set(rig.Gadget(group, "gadget"), "apiVersion", group+"/v2")))
	rig.WantError(t, err, "gadget", "v2")
}

func TestARunOnceJobThatMayNotBeUpdatedIsRefused(t *testing.T) {
	c := kitrig.New(t)
	c.Options.Apply.NoUpdate = true
	job := rig.Job("migrate", "migrate:1", "run-once=true")
	_, err := c.Sync(job)
	rig.WantError(t, err, "migrate", "reconcilekit.io/update")
	wantNone(t, c.Recorder.Writes())
	entry(t, pass(t, c.Syncing(rig.With(job, "update=true"))), report.Created, job)
}

func TestErasingAReceiptRunsTheJobAgain(t *testing.T) {
	c := kitrig.New(t)
	job := rig.Job("migrate", "migrate:1", "run-once=true")
	pass(t, c.Syncing(job))
	c.MarkReady(job)
	c.Converge(job)
	c.Delete(job, client.PropagationPolicy(metav1.DeletePropagationBackground))
	c.Until(c.Syncing(job), func(kitResult) error {
		if !slices.ContainsFunc(c.Recorder.Requests(), func(r clustertest.Request) bool { return r.Resource == "jobs" && r.Code == http.StatusNotFound }) {
			return errors.New("the Job has not been missed yet")
		}
		return nil
	})
	c.Patch(c.Parent, `metadata: {annotations: {reconcilekit.io/progress: '{"receipts": {}}'}}`)
	entry(t, pass(t, c.Syncing(job)), report.Created, job)
}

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

func TestAHookThatIsAlsoForRollbacksRunsOnce(t *testing.T) {
	c := kitrig.New(t, unwatched)
	job := rig.Job("migrate", "migrate:1", "helm.sh/hook=pre-install,pre-upgrade,pre-rollback")
	entry(t, pass(t, c.Syncing(job)), report.Created, job)
	runAndRemove(c, job)
	c.Restart()
	c.Converge(job)
	c.Want(rig.Gone, job)
}
