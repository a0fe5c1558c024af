package kit_test

import (
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

const teardownFinalizer = "reconcilekit.io/teardown"

func collecting(c *kitrig.Case) { c.Options.Collect = true }

// owned is the check that each of objs is controlled by the parent, or that none is.
func owned(c *kitrig.Case, want bool, objs ...*rig.Object) func(kitResult) error {
	return func(kitResult) error {
		for _, obj := range objs {
			if live := c.Get(obj); metav1.IsControlledBy(live, c.Parent) != want {
				return fmt.Errorf("%s has the owners %v", obj.GetName(), live.GetOwnerReferences())
			}
		}
		return nil
	}
}

func wantHeld(t *testing.T, c *kitrig.Case, want bool) {
	t.Helper()
	if got := c.Get(c.Parent).GetFinalizers(); slices.Contains(got, teardownFinalizer) != want {
		t.Fatalf("the parent has the finalizers %v", got)
	}
}

// collect deletes the parent with no Kit at work, and waits for objs to follow.
func collect(t *testing.T, c *kitrig.Case, objs ...*rig.Object) {
	t.Helper()
	c.Delete(c.Parent)
	c.Want(rig.Gone, c.Parent)
	rig.Eventually(t, func() error { return c.Are(rig.Gone, objs...) })
}

func TestACollectedSetGoesWithItsParentWhileTheOperatorIsDown(t *testing.T) {
	c := kitrig.New(t, collecting)
	web, late, dropped := rig.Deployment("web"), rig.ConfigMap("late", "wave=1"), rig.ConfigMap("dropped")
	entry(t, pass(t, c.Syncing(web, late, dropped)), report.Held, late)
	wantHeld(t, c, false)
	c.MarkReady(web)
	c.Converge(web, late)
	c.Want(rig.Gone, dropped)
	c.Patch(late, `{data: {key: edited}, metadata: {ownerReferences: null}}`)
	c.Until(c.Syncing(web, late), owned(c, true, web, late))
	c.WantField(late, "data.key", "value")
	wantIdle(t, c, web, late)
	collect(t, c, web, late)
}

func TestOptionsThatCannotMeanWhatTheySayAreRefused(t *testing.T) {
	for want, opts := range map[string]applyset.Options{
		"use Options.Collect":  {OwnerRefIf: func(client.Object) bool { return true }},
		"needs Takeover.Kinds": {Takeover: applyset.Takeover{AllChildren: true}},
	} {
		t.Run(want, func(t *testing.T) {
			c := kitrig.New(t)
			c.Options.Apply = opts
			_, err := c.Sync(rig.ConfigMap("a"))
			rig.WantError(t, err, want)
			c.Want(rig.Gone, rig.ConfigMap("a"))
		})
	}
}

func TestTheCollectorGetsJustWhatATeardownWouldDelete(t *testing.T) {
	for name, opts := range map[string]prune.Options{
		"default": {}, "claims": {DeletePVCs: true}, "orphan": {Orphan: true},
		"keep on prune": {Keep: prune.KeepOnPrune}, "keep on teardown": {Keep: prune.KeepOnTeardown},
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, collecting, noWait, unwatched)
			c.Options.Prune = opts
			desired := []*rig.Object{rig.ConfigMap("plain"), rig.PVC("claim"), rig.ConfigMap("frozen", "update=false"), rig.ConfigMap("helm", "helm.sh/resource-policy=keep")}
			for _, policy := range []string{"never", "prune", "teardown", "always"} {
				desired = append(desired, rig.ConfigMap(policy, "keep="+policy))
			}
			c.Converge(desired...)
			teardown, err := c.Kit.PreviewTeardown(t.Context(), c.Get(c.Parent), c.Options)
			rig.Must(t, err)
			for _, obj := range desired {
				action := report.Kept
				if metav1.IsControlledBy(c.Get(obj), c.Parent) {
					action = report.Deleted
				}
				entry(t, teardown, action, obj)
			}
		})
	}
}

func TestAKeepMarkerTakesOneSyncToHideAMemberFromTheCollector(t *testing.T) {
	c := kitrig.New(t, collecting, unwatched)
	byHand, byRender, frozen, gone := rig.ConfigMap("by-hand", "wave=1"), rig.ConfigMap("by-render", "wave=1"), rig.ConfigMap("frozen", "update=false"), rig.ConfigMap("gone")
	dropped, unmarked := rig.ConfigMap("dropped"), rig.ConfigMap("unmarked")
	c.Converge(byHand, byRender, frozen, gone, dropped, rig.With(unmarked, "keep=always"))
	for _, obj := range []*rig.Object{byHand, frozen, dropped} {
		c.Patch(obj, `metadata: {annotations: {reconcilekit.io/keep: always}}`)
	}
	// The Deployment holds back the next wave and the prune.
	pass(t, c.Syncing(rig.Deployment("unready"), rig.Set(byHand, "data.key", "new"), rig.With(byRender, "keep=teardown"), frozen, gone, unmarked))
	rig.Must(t, owned(c, false, byHand, byRender, frozen, dropped)(kitResult{}))
	c.WantField(byHand, "data.key", "value")
	collect(t, c, gone, unmarked)
	c.Want(rig.Intact, byHand, byRender, frozen, dropped)
}

func TestAKeptMemberLosesTheOwnerRefThatSomebodyElseWrote(t *testing.T) {
	c := kitrig.New(t, collecting, noWait)
	claim := rig.PVC("data")
	c.Create(controlledBy(c.Parent, claim))
	c.Options.Apply.Adopt = true
	c.Converge(claim)
	c.WantField(claim, "metadata.ownerReferences", nil)
}

func TestAMemberThatTheCollectorWouldMissIsRefused(t *testing.T) {
	c := kitrig.New(t, collecting)
	near, far, role := rig.ConfigMap("near"), rig.In(c.Cluster.Namespace(t), rig.ConfigMap("far")), rig.ClusterRole(c.NS)
	_, err := c.Sync(near, far, role)
	rig.WantError(t, err, "/far", "ClusterRole", "left behind", prune.KeepAnnotation)
	if !report.IsPermanent(err) {
		t.Errorf("%v is not permanent", err)
	}
	wantNone(t, c.Recorder.Writes())

	far, role = rig.With(far, "keep=teardown"), rig.With(role, "ownership=shared")
	c.Converge(near, far, role)
	collect(t, c, near)
	c.Want(rig.Intact, far, role)
}

func TestTheCollectorIsNeverGivenANamespace(t *testing.T) {
	c := kitrig.New(t, collecting, func(c *kitrig.Case) {
		c.Parent, c.Unwatched = rig.ClusterRole(c.NS), true
	})
	space := rig.Namespace(c.NS + "-own")
	inside := rig.In(space.GetName(), rig.ConfigMap("inside"))
	c.Options.Prune.DeleteNamespaces = true
	_, err := c.Sync(space, inside)
	rig.WantError(t, err, "Namespace "+space.GetName(), "in use")
	c.Options.Prune.DeleteNamespaces = false
	c.Converge(space, inside)
	collect(t, c, inside)
	c.Want(rig.Intact, space)
}

func TestTheCollectorIsNeverGivenAVolume(t *testing.T) {
	c := kitrig.New(t, collecting, func(c *kitrig.Case) {
		c.Parent, c.Unwatched = rig.ClusterRole(c.NS), true
		c.Options.Prune.DeletePVCs, c.Options.Order.NoWait = true, true
	})
	volume := rig.YAML(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s},
  spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}}}`, c.NS)
	_, err := c.Sync(volume)
	rig.WantError(t, err, "PersistentVolume "+c.NS, "in use")
	c.Converge(rig.With(volume, "keep=teardown"))
	c.WantField(volume, "metadata.ownerReferences", nil)
}

func TestTheFinalizerGoesOnlyWhenEveryMemberHasItsOwnerRef(t *testing.T) {
	c := kitrig.New(t)
	stays, frozen, kept, dropped := rig.ConfigMap("stays"), rig.ConfigMap("frozen", "update=false"), rig.ConfigMap("kept", "keep=always"), rig.Secret("dropped")
	c.Converge(stays, frozen, kept, dropped)
	// This reference is to an earlier parent of the same name, and the second one keeps the collector away.
	c.Patch(dropped, `metadata: {ownerReferences: [{apiVersion: test.reconcilekit.io/v1, kind: App, name: parent, uid: earlier}, {apiVersion: v1, kind: ConfigMap, name: kept, uid: %s}]}`, c.Get(kept).GetUID())

	c.Options.Collect, c.Options.Incomplete = true, true
	c.Until(c.Syncing(stays, frozen, kept), owned(c, true, stays, frozen))
	wantHeld(t, c, true)

	c.Options.Incomplete = false
	unready := rig.Deployment("unready")
	res := c.Until(c.Syncing(stays, frozen, kept, unready), owned(c, true, unready))
	rig.WantText(t, res.Condition().Message, "dropped")
	wantHeld(t, c, true)

	c.Inject(refuse("delete", "secrets"))
	_, _ = c.Fails(c.Syncing(stays, frozen, kept))
	wantHeld(t, c, true)
	c.Inject(nil)
	c.Converge(stays, frozen, kept)
	wantHeld(t, c, false)
	collect(t, c, stays, frozen, dropped)
	c.Want(rig.Intact, kept)
}

func TestTheFinalizerStaysIfTheMembersCannotBeListed(t *testing.T) {
	c := kitrig.New(t)
	member := rig.ConfigMap("member")
	c.Options.Apply.OwnerRefs = true
	c.Converge(member)
	c.Options.Collect = true
	c.Inject(refuse("list", "configmaps"))
	_, _ = c.Fails(c.Syncing(member))
	wantHeld(t, c, true)
}

func TestTheFinalizerComesBackBeforeAnyOwnerRefGoes(t *testing.T) {
	c := kitrig.New(t, collecting)
	member, frozen := rig.ConfigMap("member"), rig.ConfigMap("frozen", "update=false")
	c.Converge(member, frozen)
	c.Options.Collect = false
	c.Inject(func(req clustertest.Request, _ func() error) error {
		if req.IsWrite() && req.Resource == "configmaps" && len(c.Get(c.Parent).GetFinalizers()) == 0 {
			t.Errorf("%s came before the finalizer", req)
		}
		return nil
	})
	c.Until(c.Syncing(member, frozen), owned(c, false, member, frozen))
	wantHeld(t, c, true)
}

func TestATeardownThatIsTheCollectorsSendsNothing(t *testing.T) {
	c := kitrig.New(t, collecting)
	member := rig.ConfigMap("member")
	c.Converge(member)
	c.Hold(c.Parent)
	c.Delete(c.Parent)
	c.Recorder.Reset()
	res := pass(t, c.Teardown)
	rig.Must(t, kitrig.Done(res))
	rig.WantText(t, res.Condition().Message, "garbage collector")
	wantNone(t, c.Recorder.Requests())
}

func TestAParentThatStillHasTheFinalizerIsTornDown(t *testing.T) {
	c := kitrig.New(t)
	member := rig.ConfigMap("member")
	c.Converge(member)
	c.Options.Collect = true
	c.Finish()
	c.Want(rig.Gone, member)
}

func TestATakeoverFromKubectlHoldsACollectedParentOnlyWhileItLasts(t *testing.T) {
	c := kitrig.New(t, configMapParent, unwatched, collecting)
	stays, dropped := rig.ConfigMap("stays"), rig.Secret("dropped")
	if out, err := kubectlApply(t, c, nil, stays, dropped); err != nil {
		t.Fatal(out)
	}
	c.Options.Apply.Takeover.Tool, c.Options.Incomplete = "kubectl", true
	pass(t, c.Syncing(stays))
	wantHeld(t, c, true)
	c.Options.Incomplete = false
	c.Converge(stays)
	wantHeld(t, c, false)
	c.Recorder.Reset()
	c.Converge(stays)
	wantNone(t, c.Recorder.Writes())
	collect(t, c, stays, dropped)
}
