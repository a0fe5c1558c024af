package kit_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestTheFourSyncPolicies(t *testing.T) {
	for name, policy := range map[string]struct{ update, remove bool }{
		"create-only": {false, false}, "create-update": {true, false}, "create-delete": {false, true}, "sync": {true, true},
	} {
		keep := map[bool]prune.KeepPolicy{false: prune.KeepOnPrune, true: prune.KeepNever}
		for _, level := range []string{"set", "object"} {
			t.Run(name+" for the "+level, func(t *testing.T) {
				c := kitrig.New(t)
				obj := rig.ConfigMap("a")
				c.Converge(obj)
				c.Options.Apply.NoUpdate, c.Options.Prune.Keep = !policy.update, keep[policy.remove]
				if level == "object" {
					c.Options.Apply.NoUpdate, c.Options.Prune.Keep = policy.update, keep[!policy.remove]
					obj = rig.With(obj, fmt.Sprint("update=", policy.update), "keep="+string(keep[policy.remove]))
				}
				obj = rig.Set(obj, "data.key", "new")
				c.Converge(obj)
				c.WantField(obj, "data.key", map[bool]string{false: "value", true: "new"}[policy.update])
				wantIdle(t, c, obj)
				c.Converge(rig.ConfigMap("b"))
				c.Want(map[bool]string{false: rig.Intact, true: rig.Gone}[policy.remove], obj)
			})
		}
	}
}

func TestAMarkerSetUnderCreateOnlyGoesWithThePolicy(t *testing.T) {
	c := kitrig.New(t)
	obj := rig.ConfigMap("a")
	c.Converge(obj)
	c.Converge(rig.With(obj, "update=false", "keep=always"))
	c.Converge(obj)
	c.Finish()
	c.Want(rig.Gone, obj)
}

func TestAMemberThatIsNotUpdatedLosesItsOwnerRefOnceItIsKept(t *testing.T) {
	c := kitrig.New(t)
	c.Options.Apply.OwnerRefs, c.Options.Apply.NoUpdate = true, true
	a, b := rig.ConfigMap("a"), rig.ConfigMap("b")
	c.Converge(a, b)
	c.Converge(rig.With(a, "keep=always"), b)
	c.WantField(a, "metadata.ownerReferences", nil)
	if !metav1.IsControlledBy(c.Get(b), c.Parent) {
		t.Fatal("a member that is not kept has lost its ownerRef")
	}
	wantIdle(t, c, rig.With(a, "keep=always"), b)
}

func TestKeepOnPruneAndOnTeardownAreSeparate(t *testing.T) {
	c := kitrig.New(t)
	a, b := rig.ConfigMap("dropped-a", "keep=prune"), rig.ConfigMap("dropped-b", "keep=teardown")
	d, e := rig.ConfigMap("torn-d", "keep=prune"), rig.ConfigMap("torn-e", "keep=teardown")
	c.Converge(a, b, d, e)
	c.Converge(d, e)
	c.Finish()
	c.Want(rig.Gone, b, d)
	wantReleased(t, c, a)
	wantReleased(t, c, e)
}

func TestTheOrphanPolicyWorksWithNoWatch(t *testing.T) {
	c := kitrig.New(t, unwatched)
	c.Options.Apply.OwnerRefs = true
	obj := rig.ConfigMap("a")
	c.Converge(obj)
	c.Options.Prune.Orphan = true
	c.Finish()
	wantReleased(t, c, obj)
}

func TestOnlyTheCallersOwnFinalizerIsSkipped(t *testing.T) {
	c := kitrig.New(t)
	c.Options.Prune.OwnFinalizers = []string{"example.com/own"}
	own := func(obj *rig.Object) *rig.Object {
		return rig.Set(obj, "metadata.finalizers", []any{"example.com/own"})
	}
	skipped, run := own(rig.ConfigMap("skipped", "skip-finalizers=true")), own(rig.ConfigMap("run"))
	c.Converge(skipped, run)
	c.Hold(skipped)
	c.Delete(c.Parent)
	c.Until(c.Teardown, state(c, rig.Terminating, skipped, run))
	c.WantField(skipped, "metadata.finalizers", []string{rig.HoldFinalizer})
	c.WantField(run, "metadata.finalizers", []string{"example.com/own"})
}

func TestBeforeDeleteSeesTheWholeObjectAndDecides(t *testing.T) {
	c := kitrig.New(t)
	verdicts := map[any]prune.Verdict{"go": prune.VerdictDelete, "wait": prune.VerdictWait, "keep": prune.VerdictKeep}
	c.Options.Prune.BeforeDelete = func(_ context.Context, live client.Object) (prune.Verdict, error) {
		return verdicts[rig.Field(live.(*rig.Object), "data.key")], nil
	}
	named := func(name string) *rig.Object { return rig.Set(rig.ConfigMap(name, "wave=1"), "data.key", name) }
	low := rig.Set(rig.ConfigMap("low"), "data.key", "go")
	c.Converge(low, named("go"), named("wait"), named("keep"))
	c.Delete(c.Parent)
	c.Until(c.Teardown, says("said to wait"))
	c.Want(rig.Gone, named("go"))
	c.Want(rig.Intact, named("wait"), low)
	verdicts["wait"] = prune.VerdictDelete
	c.Finish()
	wantReleased(t, c, named("keep"))
}

func TestPauseStopsWritesAndShowsInTheCondition(t *testing.T) {
	c := kitrig.New(t)
	a := rig.ConfigMap("a")
	changed := rig.Set(a, "data.key", "new")
	paused := func(res kitResult) error {
		if res.Condition().Reason != "Paused" || res.Done() {
			return errors.New("not paused")
		}
		return nil
	}
	c.Converge(a)
	c.Recorder.Reset()
	rig.Must(t, paused(pass(t, c.Syncing(rig.With(changed, "paused=true")))))
	c.Patch(a, `metadata: {annotations: {reconcilekit.io/paused: "true"}}`)
	rig.Must(t, paused(pass(t, c.Syncing(rig.With(changed, "paused=true")))))
	c.Until(c.Syncing(a), paused)
	rig.Must(t, paused(pass(t, c.Syncing(changed))))
	c.Delete(c.Parent)
	c.Until(c.Teardown, paused)

	c.Patch(a, `metadata: {annotations: {reconcilekit.io/paused: null}}`)
	c.Options.Paused = true
	rig.Must(t, paused(pass(t, c.Syncing(changed))))
	rig.Must(t, paused(pass(t, c.Teardown)))
	wantNone(t, c.Recorder.Writes())
	c.Options.Paused = false
	c.Finish()
}

// Nobody could lift such a pause once the parent is being deleted.
func TestAPauseOnTheDesiredObjectDoesNotHoldATeardown(t *testing.T) {
	c := kitrig.New(t)
	a := rig.ConfigMap("a")
	c.Converge(a)
	entry(t, pass(t, c.Syncing(rig.With(a, "paused=true"))), report.Paused, a)
	c.Finish()
	c.Want(rig.Gone, a)
}

func TestAGeneratedSecretIsMadeOnceAndNeverSilentlyAgain(t *testing.T) {
	c := kitrig.New(t)
	calls := 0
	c.Options.Generate = func(_ context.Context, ref client.Object) (map[string][]byte, error) {
		calls++
		return map[string][]byte{"password": fmt.Append(nil, ref.GetName(), calls)}, nil
	}
	secret := rig.Secret("db", "generate=1")
	c.Converge(secret)
	data := c.Get(secret).Object["data"]
	c.WantField(secret, "data", map[string]any{"key": "dmFsdWU=", "password": "ZGIx"})
	wantIdle(t, c, secret)
	c.Restart()
	c.Converge(rig.Set(secret, "metadata.labels.new", "label"))
	c.WantField(secret, "data", data)

	c.Delete(secret)
	c.Restart()
	_, err := c.Sync(secret)
	rig.WantError(t, err, "/db", "generated once")
	if calls != 1 {
		t.Fatalf("it was generated %d times", calls)
	}
	c.Converge(rig.With(secret, "generate=2"))
	c.WantField(secret, "data.password", "ZGIy")
}

func TestAPrunedSecretIsGeneratedAnewWhileThePruneStillWaits(t *testing.T) {
	c := kitrig.New(t)
	c.Options.Generate = func(context.Context, client.Object) (map[string][]byte, error) {
		return map[string][]byte{"password": []byte("new")}, nil
	}
	stays, slow, secret := rig.ConfigMap("stays"), rig.ConfigMap("slow"), rig.Secret("db", "generate=1")
	c.Converge(stays, slow, secret)
	c.Hold(slow)
	c.Until(c.Syncing(stays), state(c, rig.Gone, secret))
	c.Until(c.Syncing(stays, secret), state(c, rig.Intact, secret))
	c.Want(rig.Terminating, slow)
}

func TestASharedObjectIsCreatedButNeverClaimed(t *testing.T) {
	c := kitrig.New(t)
	common := rig.ConfigMap("common", "ownership=shared")
	c.Converge(common)
	wantReleased(t, c, common)
	wantIdle(t, c, common)
	c.Delete(common)
	c.Until(c.Syncing(common), state(c, rig.Intact, common))

	res, err := c.Kit.Sync(t.Context(), c.Create(rig.App("second")), kitrig.Objects(rig.Set(common, "data.key", "second")), c.Options)
	rig.Must(t, errors.Join(err, kitrig.Done(res)))
	c.WantField(common, "data.key", "value")

	former := rig.Secret("former")
	c.Converge(common, former)
	c.Converge(common, rig.With(former, "ownership=shared"))
	c.Finish()
	wantReleased(t, c, common)
	wantReleased(t, c, former)
}

func TestAnExternalObjectIsOnlyWaitedFor(t *testing.T) {
	c := kitrig.New(t)
	db := rig.YAML(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: db, annotations: {reconcilekit.io/ownership: external}}}`)
	c.Until(c.Syncing(db, later), says("does not exist"))
	c.Create(rig.Deployment("db"))
	c.Until(c.Syncing(db, later), says("Replicas"))
	c.Want(rig.Gone, later)
	c.MarkReady(db)
	c.Converge(db, later)
	wantIdle(t, c, db, later)
	c.Finish()
	c.Want(rig.Intact, db)
}

func TestAMemberIsKeptWithoutAWriteToItsExternalNamespace(t *testing.T) {
	c := kitrig.New(t)
	home, kept := rig.Namespace(c.NS, "ownership=external"), rig.ConfigMap("kept", "keep=always")
	before := c.Get(home)
	c.Converge(home, kept)
	c.Converge(home)
	wantReleased(t, c, kept)
	c.WantField(home, "metadata.resourceVersion", before.GetResourceVersion())
}

func TestRecreateNeedsAValidReplacement(t *testing.T) {
	c := kitrig.New(t, noWait)
	job, web, claim := rig.Job("job", "v1"), rig.Deployment("web"), rig.PVC("data")
	c.Options.Prune.DeletePVCs = true
	c.Converge(job, web, claim)
	old := []*rig.Object{c.Get(job), c.Get(web), c.Get(claim)}
	res, err := c.Sync(rig.Job("job", "v2"), web, claim)
	rig.WantError(t, err, "/job")
	rig.WantText(t, res.Condition().Message, "spec.template", "field is immutable", "reconcilekit.io/recreate")

	c.Options.Recreate = true
	_, err = c.Sync(job, rig.Set(web, "spec.template.spec.restartPolicy", "Alwys"), claim)
	rig.WantError(t, err, "/web", "Alwys")
	_, err = c.Sync(job, rig.Set(web, "spec.selector.matchLabels.app", "typo"), claim)
	rig.WantError(t, err, "/web", "does not match")
	_, err = c.Sync(job, web, rig.Set(claim, "spec.accessModes", []any{"ReadWriteMany"}))
	rig.WantError(t, err, "/data", "never recreated")
	wantNone(t, deletesOf(c))

	c.Converge(rig.Job("job", "v2"), web, claim)
	if c.Get(job).GetUID() == old[0].GetUID() {
		t.Fatal("the Job was not recreated")
	}
	wantSameUID(t, c, old[1])
	wantSameUID(t, c, old[2])
}

func TestAStatefulSetIsRecreatedWithItsPodsLeftRunning(t *testing.T) {
	c := kitrig.New(t, noWait)
	set := rig.Set(rig.StatefulSet("set"), "spec.persistentVolumeClaimRetentionPolicy.whenDeleted", "Delete")
	c.Converge(set)
	old := c.Get(set)
	pod := rig.YAML(`{apiVersion: v1, kind: Pod, metadata: {name: set-0}, spec: {containers: [{name: app, image: web}]}}`)
	pod.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(old, old.GroupVersionKind())})
	c.Create(pod)
	changed := rig.Set(set, "spec.serviceName", "other")
	_, err := c.Sync(rig.With(changed, "recreate=true"))
	rig.WantError(t, err, "/set", "volume claims")

	c.Converge(rig.With(changed, "recreate=orphan"))
	c.WantField(set, "spec.serviceName", "other")
	wantReleased(t, c, pod)
}
