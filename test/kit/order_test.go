package kit_test

import (
	"errors"
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestEachWaveWaitsForTheOneBefore(t *testing.T) {
	c := kitrig.New(t)
	first, web, last := rig.ConfigMap("first", "wave=-1"), rig.Deployment("web"), rig.Service("last", "argocd.argoproj.io/sync-wave=1")

	res := pass(t, c.Syncing(last, web, first))
	wantNames(t, names(c, "apply"), "first", "web")
	if cond := res.Condition(); cond.Status != metav1.ConditionFalse || cond.Reason != "Progressing" || cond.ObservedGeneration != 1 || res.Requeue().RequeueAfter == 0 {
		t.Fatalf("got %+v and %+v", cond, res.Requeue())
	}
	rig.WantText(t, res.Condition().Message, "Deployment.apps "+c.NS+"/web")
	rig.WantText(t, entry(t, res, report.Held, last).Message, "wave 0")

	c.MarkReady(web)
	res = c.Converge(last, web, first)
	c.Want(rig.Intact, last)
	if res.Condition().Status != metav1.ConditionTrue || res.Requeue().RequeueAfter != 0 {
		t.Fatalf("got %+v and %+v", res.Condition(), res.Requeue())
	}
}

func TestDeletionGoesInReverseAndWaitsAcrossARestart(t *testing.T) {
	for _, how := range []string{"prune", "teardown", "foreground"} {
		t.Run(how, func(t *testing.T) {
			c := kitrig.New(t)
			one, two, three := rig.ConfigMap("one", "wave=1"), rig.ConfigMap("two", "wave=2"), rig.ConfigMap("three", "wave=3")
			c.Converge(one, two, three)
			c.Hold(two)
			next := c.Teardown
			switch how {
			case "prune":
				c.Options.Prune.AllowEmpty, next = true, c.Syncing()
			case "teardown":
				c.Delete(c.Parent)
			case "foreground":
				c.Delete(c.Parent, client.PropagationPolicy(metav1.DeletePropagationForeground))
			}
			for range 2 {
				res := c.Until(next, says(rig.HoldFinalizer))
				rig.WantText(t, res.Condition().Message, "/two", "terminating since")
				c.Want(rig.Gone, three)
				c.Want(rig.Terminating, two)
				c.Want(rig.Intact, one)
				c.Restart()
			}
			c.Unhold(two)
			c.Until(next, kitrig.Done)
			wantNames(t, names(c, "delete"), "three", "two", "one")
		})
	}
}

func TestWithoutWavesACustomResourceGoesBeforeWhatServesIt(t *testing.T) {
	c := kitrig.New(t, noWait)
	c.Options.Prune.DeleteCRDs, c.Options.Prune.DeleteNamespaces = true, true
	group, ns := c.NS+".example.com", c.NS+"-own"
	gadget := rig.In(ns, rig.Gadget(group, "gadget"))
	others := []*rig.Object{rig.In(ns, rig.Deployment("operator")), rig.ClusterRole(c.NS), rig.CRD(group), rig.Namespace(ns)}
	c.Converge(append(others, gadget)...)
	c.Hold(gadget)
	c.Delete(c.Parent)
	c.Until(c.Teardown, says(rig.HoldFinalizer))
	c.Want(rig.Intact, others...)

	c.Unhold(gadget)
	c.Finish()
	c.Want(rig.Gone, others...)
	wantNames(t, names(c, "delete")[:3], "gadget", "operator", c.NS)
}

func TestAWorkloadIsNotGoneWhileItsPodsRun(t *testing.T) {
	c := kitrig.New(t, noWait)
	config, web := rig.ConfigMap("config"), rig.Deployment("web")
	c.Converge(config, web)
	pod := rig.YAML(`{apiVersion: v1, kind: Pod, metadata: {name: pod, finalizers: [%s], ownerReferences: [{apiVersion: apps/v1,
  kind: Deployment, name: web, uid: %s, blockOwnerDeletion: true}]}, spec: {containers: [{name: app, image: web}]}}`, rig.HoldFinalizer, c.Get(web).GetUID())
	c.Create(pod)
	c.Delete(c.Parent)
	c.Until(c.Teardown, state(c, rig.Terminating, pod))
	pass(t, c.Teardown)
	c.Want(rig.Intact, config)
	c.Unhold(pod)
	c.Finish()
	c.Want(rig.Gone, config, web)
}

func TestStuckTimeoutLetsLowerWavesGoOnButKeepsTheFinalizer(t *testing.T) {
	c := kitrig.New(t)
	low, stuck := rig.ConfigMap("low"), rig.ConfigMap("stuck", "wave=1")
	c.Converge(low, stuck)
	c.Hold(stuck)
	c.Delete(c.Parent)
	c.Options.Order.StuckTimeout = time.Hour
	c.Until(c.Teardown, says(rig.HoldFinalizer))
	c.Want(rig.Intact, low)

	c.Restart() // the time counts from the object's timestamp, not from the process
	c.Options.Order.StuckTimeout = time.Second
	res := c.Until(c.Teardown, state(c, rig.Gone, low))
	rig.WantText(t, entry(t, res, report.Stuck, stuck).String(), rig.HoldFinalizer, "(for ")
	if res.Done() || res.Condition().Reason != "DeletionStuck" {
		t.Fatalf("got %+v", res.Condition())
	}
	c.Want(rig.Terminating, c.Parent, stuck)
	c.Unhold(stuck)
	c.Finish()
}

func TestTeardownFollowsTheStagesAfterTheyChangeInMidRollout(t *testing.T) {
	c := kitrig.New(t)
	db, app, old := rig.ConfigMap("db", "stage=db"), rig.ConfigMap("app", "stage=app"), rig.ConfigMap("old", "stage=old")
	c.Options.Order.Stages = []string{"db", "old", "app"}
	c.Converge(db, old, app)

	net, stall := rig.ConfigMap("net", "stage=net"), rig.Deployment("stall", "stage=dns")
	c.Options.Order.Stages = []string{"net", "dns", "db", "app"}
	c.Until(c.Syncing(net, stall, db, app), says("stall"))

	c.Restart()
	c.Options.Order.Stages = nil // the parent knows them
	c.Finish()
	wantNames(t, names(c, "delete"), "app", "old", "db", "stall", "net")
}

func TestARetiredStageIsForgottenOnceItsMembersAreGone(t *testing.T) {
	c := kitrig.New(t)
	c.Options.Order.Stages = []string{"a", "retired"}
	c.Converge(rig.ConfigMap("a", "stage=a"), rig.ConfigMap("b", "stage=retired"))
	c.Options.Order.Stages = []string{"a"}
	c.Converge(rig.ConfigMap("a", "stage=a"))
	if got := c.Get(c.Parent).GetAnnotations()["reconcilekit.io/progress"]; got != `{"stages":["a"]}` {
		t.Fatalf("the parent has %s", got)
	}
}

func TestAComputedWaveStillOrdersDeletion(t *testing.T) {
	c := kitrig.New(t)
	c.Options.Order.Wave = func(obj client.Object) (int, error) { return strconv.Atoi(obj.GetName()) }
	nine := rig.ConfigMap("9")
	c.Converge(rig.ConfigMap("10"), nine, rig.ConfigMap("11"))
	wantNames(t, names(c, "apply"), "9", "10", "11")
	if nine.GetAnnotations() != nil || nine.GetNamespace() != "" {
		t.Fatalf("the caller's object was changed: %v", nine)
	}
	c.Restart()
	c.Options.Order.Wave = nil
	c.Finish()
	wantNames(t, names(c, "delete"), "11", "10", "9")
}

func TestDependsOnGatesApplyAndReversesDeletion(t *testing.T) {
	c := kitrig.New(t)
	db := rig.Deployment("db")
	seed := rig.ConfigMap("seed", "config.kubernetes.io/depends-on=apps/namespaces/"+c.NS+"/Deployment/db")
	free := rig.Widget("free")
	pass(t, c.Syncing(seed, db, free))
	c.Want(rig.Gone, seed)
	c.Want(rig.Intact, free)
	c.MarkReady(db)
	c.Converge(seed, db, free)
	c.Finish()
	wantNames(t, names(c, "delete"), "free", "seed", "db")
}

func TestAnOrderThatCannotHoldIsRefusedBeforeAnyWrite(t *testing.T) {
	c := kitrig.New(t)
	on := func(name string) string {
		return "config.kubernetes.io/depends-on=/namespaces/" + c.NS + "/ConfigMap/" + name
	}
	for want, desired := range map[string][]*rig.Object{
		"whole number":  {rig.ConfigMap("a", "wave=first")},
		"cycle":         {rig.ConfigMap("a", on("b")), rig.ConfigMap("b", on("a"))},
		"later wave 1":  {rig.ConfigMap("a", on("b")), rig.ConfigMap("b", "wave=1")},
		"pre-delete":    {rig.Job("a", "uninstall", "helm.sh/hook=pre-delete")},
		"PostDelete":    {rig.Job("a", "uninstall", "argocd.argoproj.io/hook=PostDelete")},
		"list twice":    {rig.ConfigMap("a"), rig.In(c.NS, rig.ConfigMap("a"))},
		"of the stages": {rig.ConfigMap("a", "stage=nowhere")},
	} {
		_, err := c.Sync(append(desired, rig.ConfigMap("good"))...)
		rig.WantError(t, err, want, c.NS+"/a")
		if !report.IsPermanent(err) {
			t.Errorf("%v is not permanent", err)
		}
	}
	wantNone(t, c.Recorder.Writes())
}

func TestTheOldWorkloadStaysUntilItsSuccessorIsReady(t *testing.T) {
	c := kitrig.New(t)
	old, successor := rig.Deployment("old"), rig.Deployment("successor")
	pass(t, c.Syncing(old))
	res := pass(t, c.Syncing(successor))
	rig.WantText(t, res.Condition().Message, "prune held back: Deployment.apps "+c.NS+"/old")
	c.Want(rig.Intact, old)
	c.MarkReady(successor)
	c.Converge(successor)
	c.Want(rig.Gone, old)
}

func TestPruneWaitsForReadinessUnlessItGoesFirst(t *testing.T) {
	c := kitrig.New(t)
	old := rig.Set(rig.Service("old"), "spec.type", "NodePort")
	c.Converge(old)
	port := rig.Field(c.Get(old), "spec.ports")
	renamed := rig.Set(rig.Set(old, "metadata.name", "new"), "spec.ports", port)

	res, err := c.Sync(renamed)
	rig.WantError(t, err, "/new", "already allocated")
	if report.IsPermanent(err) {
		t.Errorf("%v would never be tried again", err)
	}
	rig.WantText(t, res.Condition().Message, "prune held back: Service "+c.NS+"/old")
	c.Want(rig.Intact, old)

	c.Options.PruneFirst = true
	rig.Eventually(t, func() error {
		res, err := c.Sync(renamed)
		return errors.Join(err, kitrig.Done(res))
	})
	c.Want(rig.Gone, old)
	c.Want(rig.Intact, renamed)
}

func TestDriftIsRepairedBehindAnUnreadyWaveButChangesWait(t *testing.T) {
	c := kitrig.New(t)
	web, service, config, secret := rig.Deployment("web", "wave=1"), rig.Service("service", "wave=2"), rig.ConfigMap("config", "wave=2"), rig.Secret("secret", "wave=2")
	desired := []*rig.Object{web, service, config, secret}
	pass(t, c.Syncing(desired...))
	c.MarkReady(web)
	c.Converge(desired...)
	c.PatchStatus(web, `status: {readyReplicas: 0, availableReplicas: 0}`)
	c.Until(c.Syncing(desired...), says("/web"))

	for range 2 {
		c.Delete(service)
		c.Patch(config, `data: {key: edited}`)
		c.Patch(secret, `stringData: {key: edited}`)
		c.Until(c.Syncing(desired...), func(res reconcilekit.Result) error {
			return errors.Join(c.Are(rig.Intact, service), field(c, config, "data.key", "value")(res), field(c, secret, "data.key", "dmFsdWU=")(res))
		})
		c.Restart()
	}
	for range 2 {
		added := rig.ConfigMap("added", "wave=2")
		pass(t, c.Syncing(web, service, added, rig.Set(config, "data.key", "new"), rig.Set(secret, "stringData.key", "new")))
		c.WantField(config, "data.key", "value")
		c.WantField(secret, "data.key", "dmFsdWU=")
		c.Want(rig.Gone, added)
	}
}

func TestAnIncompleteListIsAppliedButPrunesNothing(t *testing.T) {
	c := kitrig.New(t)
	service, config := rig.Service("db"), rig.ConfigMap("config")
	staged := func() (reconcilekit.Result, error) {
		c.Options.Incomplete = true
		res := pass(t, c.Syncing(service))
		if res.Done() || !res.Entries.Done() || res.Condition().Status != metav1.ConditionFalse {
			t.Fatalf("an incomplete list gave %+v", res.Condition())
		}
		live := service.DeepCopy()
		rig.Must(t, res.Get(t.Context(), live))
		c.Options.Incomplete = false
		return c.Sync(service, rig.Set(config, "data.key", rig.Field(live, "spec.clusterIP")))
	}
	c.Until(staged, kitrig.Done)
	c.WantField(config, "data.key", rig.Field(c.Get(service), "spec.clusterIP"))
	c.Recorder.Reset()
	pass(t, staged)
	wantNone(t, c.Recorder.Requests())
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
