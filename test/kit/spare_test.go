package kit_test

// These tests are about deleting too much.

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

func deleteEverything(c *kitrig.Case) {
	c.Options.Order.NoWait = true
	c.Options.Prune = prune.Options{DeleteNamespaces: true, DeleteCRDs: true, DeletePVCs: true, AllowEmpty: true}
}

func TestAnEmptyListIsRefusedAndDeletionsCanBeCapped(t *testing.T) {
	c := kitrig.New(t)
	a, b, d := rig.ConfigMap("a"), rig.ConfigMap("b", "wave=1"), rig.ConfigMap("d", "wave=2")
	c.Converge(a, b, d)
	_, err := c.Kit.Sync(t.Context(), c.Get(c.Parent), nil, c.Options)
	rig.WantError(t, err, "AllowEmpty")
	if _, err = c.Sync(); !errors.Is(err, prune.ErrEmpty) {
		t.Fatal(err)
	}
	c.Options.Prune.MaxDeletes = 1
	_, err = c.Sync(a)
	rig.WantError(t, err, "2 objects", "MaxDeletes")
	c.Want(rig.Intact, a, b, d)

	c.Options.Prune = prune.Options{AllowEmpty: true, MaxDeletes: 3}
	c.Converge()
	c.Want(rig.Gone, a, b, d)
}

func TestNamespacesCRDsAndClaimsAreKeptUnlessAskedFor(t *testing.T) {
	c := kitrig.New(t, noWait)
	precious := []*rig.Object{rig.Namespace(c.NS + "-own"), rig.CRD(c.NS + ".example.com"), rig.PVC("data")}
	c.Converge(precious...)
	res := c.Finish()
	for _, obj := range precious {
		rig.WantText(t, entry(t, res, report.Kept, obj).Message, "not enabled")
		wantReleased(t, c, obj)
	}
}

func TestADroppedNamespaceStaysWhileItHoldsADesiredMember(t *testing.T) {
	c := kitrig.New(t, deleteEverything)
	ns := rig.Namespace(c.NS + "-own")
	inside := rig.In(ns.GetName(), rig.ConfigMap("inside"))
	c.Converge(ns, inside)
	res := c.Converge(inside)
	rig.WantText(t, entry(t, res, report.InUse, ns).Message, "inside")
	rig.WantText(t, res.Condition().Message, "Namespace "+ns.GetName())
	c.Want(rig.Intact, ns, inside)
	wantIdle(t, c, inside)

	c.Restart()
	c.Until(c.Syncing(), state(c, rig.Gone, inside, ns))
}

func TestANamespaceStaysIfItHoldsWhatMustOutliveIt(t *testing.T) {
	t.Run("a kept claim", func(t *testing.T) {
		c := kitrig.New(t, deleteEverything)
		c.Options.Prune.DeletePVCs = false
		ns := rig.Namespace(c.NS + "-own")
		claim := rig.In(ns.GetName(), rig.PVC("data"))
		c.Converge(ns, claim)
		c.Converge(ns)
		c.Restart()
		c.Converge(rig.With(ns, "example.com/changed=yes"))
		rig.WantText(t, entry(t, c.Finish(), report.Kept, ns).Message, "PersistentVolumeClaim data")
		c.Want(rig.Intact, ns, claim)
	})
	t.Run("a member held past the timeout", func(t *testing.T) {
		c := kitrig.New(t, deleteEverything)
		c.Options.Order.StuckTimeout = 1
		ns, low := rig.Namespace(c.NS+"-own"), rig.ConfigMap("low", "wave=-1")
		held := rig.In(ns.GetName(), rig.ConfigMap("held"))
		c.Converge(low, ns, held)
		c.Hold(held)
		c.Delete(c.Parent)
		for range 2 {
			c.Until(c.Teardown, state(c, rig.Gone, low))
			c.Want(rig.Intact, ns)
			c.Restart()
		}
		c.Unhold(held)
		c.Finish()
		c.Want(rig.Gone, ns)
	})
	t.Run("it was there before", func(t *testing.T) {
		c := kitrig.New(t, deleteEverything)
		ns := rig.Namespace(c.NS + "-old")
		c.Create(ns)
		c.Converge(ns)
		c.Converge(rig.With(ns, "example.com/changed=yes"))
		c.Restart()
		rig.WantText(t, entry(t, c.Finish(), report.Kept, ns).Message, "did not create")
		wantReleased(t, c, ns)
	})
	t.Run("the parent", func(t *testing.T) {
		c := kitrig.New(t, deleteEverything)
		c.Converge(rig.Namespace(c.NS))
		rig.WantText(t, entry(t, c.Finish(), report.Kept, rig.Namespace(c.NS)).Message, "holds the parent")
		c.Want(rig.Intact, rig.Namespace(c.NS))
	})
}

func TestACRDStaysWhileItHasAnInstance(t *testing.T) {
	c := kitrig.New(t, deleteEverything)
	group := c.NS + ".example.com"
	crd, ours, theirs := rig.CRD(group), rig.Gadget(group, "ours"), rig.Gadget(group, "theirs")
	c.Converge(crd, ours)
	entry(t, c.Converge(ours), report.InUse, crd)
	c.Want(rig.Intact, crd, ours)

	c.Create(theirs)
	rig.WantText(t, entry(t, c.Converge(), report.Kept, crd).Message, "/theirs")
	c.Want(rig.Intact, crd, theirs)
	c.Want(rig.Gone, ours)
}

func TestAKeepMarkerOnTheLiveObjectHoldsOnEveryPath(t *testing.T) {
	markers := []string{"keep=always", "helm.sh/resource-policy=keep", "argocd.argoproj.io/sync-options=Validate=false, Prune=false",
		"kustomize.toolkit.fluxcd.io/prune=disabled", "cli-utils.sigs.k8s.io/on-remove=keep", "client.lifecycle.config.k8s.io/deletion=detach"}
	for _, path := range []string{"prune", "teardown", "recreate"} {
		t.Run(path, func(t *testing.T) {
			c := kitrig.New(t)
			c.Options.Apply.OwnerRefs, c.Options.Recreate = true, true
			var desired, changed []*rig.Object
			for i := range markers {
				obj := rig.Set(rig.ConfigMap(string(rune('a'+i))), "immutable", true)
				desired, changed = append(desired, obj), append(changed, rig.Set(obj, "data.key", "changed"))
			}
			c.Converge(desired...)
			if !metav1.IsControlledBy(c.Get(desired[0]), c.Parent) {
				t.Fatal("the member has no ownerRef to lose")
			}
			for i, obj := range desired {
				c.Edit(obj, func(live *rig.Object) { live.Object = rig.With(live, markers[i]).Object })
			}
			switch path {
			case "prune":
				c.Converge(rig.ConfigMap("other"))
			case "teardown":
				c.Finish()
			case "recreate":
				_, err := c.Sync(changed...)
				rig.WantError(t, err, "cannot be recreated", "marked")
			}
			wantNone(t, deletesOf(c))
			for _, obj := range desired {
				if c.WantField(obj, "metadata.ownerReferences", nil); path != "recreate" {
					wantReleased(t, c, obj)
				}
			}
			if path != "teardown" {
				c.Converge(desired...) // taken back without adoption
				c.WantField(desired[0], "metadata.ownerReferences", nil)
			}
		})
	}
}

func deletesOf(c *kitrig.Case) []clustertest.Request {
	var deletes []clustertest.Request
	for _, r := range c.Recorder.Writes() {
		if r.Verb == "delete" {
			deletes = append(deletes, r)
		}
	}
	return deletes
}

func TestAnObjectThatChangesBetweenListAndDeleteIsSpared(t *testing.T) {
	victim := rig.Widget("victim")
	for name, race := range map[string]func(*kitrig.Case){
		"replaced":       func(c *kitrig.Case) { c.Delete(victim); c.Create(victim) },
		"moved":          func(c *kitrig.Case) { c.Patch(victim, `metadata: {labels: {%s: another-set}}`, partOf) },
		"marked to keep": func(c *kitrig.Case) { c.Patch(victim, `metadata: {annotations: {helm.sh/resource-policy: keep}}`) },
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t)
			c.Converge(victim)
			var once sync.Once
			c.Inject(func(req clustertest.Request, _ func() error) error {
				if req.Verb == "delete" {
					once.Do(func() { race(c) })
				}
				return nil
			})
			c.Finish()
			c.Want(rig.Intact, victim)
		})
	}
}

func TestAnObjectWithCopiedMarksIsNeitherDeletedNorAwaited(t *testing.T) {
	c := kitrig.New(t)
	member := rig.ConfigMap("member")
	c.Converge(member)
	live := c.Get(member)
	plain, owned := rig.ConfigMap("plain"), rig.ConfigMap("owned")
	owned.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(c.Create(rig.Widget("owner")), rig.Widget("").GroupVersionKind())})
	for _, twin := range []*rig.Object{plain, owned} {
		twin.SetLabels(live.GetLabels())
		twin.SetAnnotations(live.GetAnnotations())
		twin.SetFinalizers([]string{rig.HoldFinalizer})
		c.Create(twin)
	}
	_, err := c.Sync(member, rig.ConfigMap("plain"))
	rig.WantError(t, err, "/plain", "outside this set")
	c.Converge(rig.Secret("other"))
	c.Finish()
	c.Want(rig.Intact, plain, owned)
}

func TestAMemberThatAnotherControllerClaimsIsNotPruned(t *testing.T) {
	c := kitrig.New(t)
	owner := *metav1.NewControllerRef(c.Create(rig.Widget("owner")), rig.Widget("").GroupVersionKind())
	claimed, declared := rig.ConfigMap("claimed"), rig.ConfigMap("declared")
	declared.SetOwnerReferences([]metav1.OwnerReference{owner})
	c.Converge(claimed, declared)
	c.Edit(claimed, func(live *rig.Object) { live.SetOwnerReferences([]metav1.OwnerReference{owner}) })
	rig.WantText(t, entry(t, c.Finish(), report.Kept, claimed).Message, "Widget owner")
	c.Want(rig.Intact, claimed)
	c.Want(rig.Gone, declared)
}

func TestAnotherVersionOrGroupIsTheSameObject(t *testing.T) {
	for _, pruneFirst := range []bool{false, true} {
		t.Run(map[bool]string{false: "prune last", true: "prune first"}[pruneFirst], func(t *testing.T) {
			c := kitrig.New(t)
			c.Options.PruneFirst = pruneFirst
			const common = `kind: Event, metadata: {name: event}, eventTime: "2026-01-01T00:00:00.000000Z", action: Test, reason: Test, type: Normal, reportingInstance: a`
			core := rig.YAML(`{apiVersion: v1, %s, reportingComponent: example.com/a, involvedObject: {namespace: %s}}`, common, c.NS)
			events := rig.YAML(`{apiVersion: events.k8s.io/v1, %s, reportingController: example.com/a, regarding: {namespace: %s}}`, common, c.NS)
			widget := rig.Widget("widget")
			c.Converge(widget, core)
			before := []*rig.Object{c.Get(widget), c.Get(core)}
			c.Restart()
			c.Converge(rig.Set(widget, "apiVersion", "test.reconcilekit.io/v2"), events)
			for _, obj := range before {
				wantSameUID(t, c, obj)
			}
			c.Finish()
			c.Want(rig.Gone, before...)
		})
	}
}

func TestAStaleParentWritesNoMember(t *testing.T) {
	a, b := rig.ConfigMap("a"), rig.ConfigMap("b")
	for name, change := range map[string]func(*kitrig.Case){
		"deleted":    func(c *kitrig.Case) { c.Finish() },
		"re-created": func(c *kitrig.Case) { c.Finish(); c.Parent = c.Create(rig.App("parent")); c.Converge(a) },
		"edited":     func(c *kitrig.Case) { c.Patch(c.Parent, `spec: {edited: true}`) },
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t)
			c.Converge(a)
			stale := c.Get(c.Parent)
			change(c)
			before := c.Find(c.Parent)
			c.Recorder.Reset()
			c.Options.Prune.AllowEmpty = true
			for _, desired := range [][]client.Object{{a, b}, {rig.Set(a, "data.key", "new")}, {rig.Secret("new-kind")}, nil} {
				if res, err := c.Kit.Sync(t.Context(), stale.DeepCopy(), desired, c.Options); err != nil || res.Done() || res.Requeue().RequeueAfter == 0 {
					t.Fatalf("got %+v, %v", res.Condition(), err)
				}
			}
			if res, err := c.Kit.Teardown(t.Context(), stale.DeepCopy(), c.Options); err != nil || res.Done() {
				t.Fatalf("got %+v, %v", res.Condition(), err)
			}
			for _, r := range c.Recorder.Writes() {
				if r.Resource != "apps" || r.Code < 400 {
					t.Errorf("it sent %v", r)
				}
			}
			if after := c.Find(c.Parent); (before == nil) != (after == nil) {
				t.Fatal("the parent was brought back")
			}
		})
	}
}

func TestAFailedApplyOrLookupStopsThePrune(t *testing.T) {
	for _, pruneFirst := range []bool{false, true} {
		t.Run(map[bool]string{false: "prune last", true: "prune first"}[pruneFirst], func(t *testing.T) {
			c := kitrig.New(t)
			c.Options.PruneFirst = pruneFirst
			old := rig.ConfigMap("old")
			c.Converge(old)
			_, err := c.Sync(rig.Set(old, "kind", "ConfigMpa"))
			rig.WantError(t, err, "ConfigMpa", "no such kind")
			if !pruneFirst {
				_, err = c.Sync(rig.ConfigMap("Not_A_Name"))
				rig.WantError(t, err, "Not_A_Name")
			}
			c.Want(rig.Intact, old)
		})
	}
}

func TestOrphanDeletionReleasesTheMembers(t *testing.T) {
	c := kitrig.New(t)
	a, b := rig.ConfigMap("a"), rig.ConfigMap("b", "wave=1", "keep=never")
	c.Converge(a, b)
	c.Delete(c.Parent, client.PropagationPolicy(metav1.DeletePropagationOrphan))
	rig.Eventually(t, func() error {
		if len(c.Get(c.Parent).GetFinalizers()) > 1 {
			return errors.New("the orphan finalizer is still there")
		}
		return nil
	})
	wantKept := func(res kitResult) error {
		if len(res.Entries) != 2 || res.Entries[0].Action != report.Kept || res.Entries[1].Action != report.Kept {
			return fmt.Errorf("the preview is %v", res.Entries)
		}
		return nil
	}
	preview := func() (kitResult, error) { return c.Kit.PreviewTeardown(t.Context(), c.Get(c.Parent), c.Options) }
	c.Until(preview, wantKept)
	// The first pass gets no further than recording it, and the next process has seen no event.
	c.Inject(refuse("patch", "configmaps"))
	_, _ = c.Fails(c.Teardown)
	c.Inject(nil)
	c.Restart()
	rig.Must(t, wantKept(pass(t, preview)))
	c.Finish()
	wantReleased(t, c, a)
	wantReleased(t, c, b)
}
