package kit_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

// boundVolume syncs a static volume and its claim, and binds them as the volume controller would.
func boundVolume(c *kitrig.Case) (volume, claim *rig.Object) {
	volume = rig.YAML(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s},
  spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}}}`, c.NS)
	claim = rig.Set(rig.PVC("data"), "spec.volumeName", c.NS)
	c.Options.Order.NoWait = true
	c.Converge(volume, claim)
	c.Patch(volume, `spec: {claimRef: {namespace: %s, name: data, uid: %s}}`, c.NS, c.Get(claim).GetUID())
	c.PatchStatus(volume, `status: {phase: Bound}`)
	return volume, claim
}

func TestAVolumeSharesTheFateOfItsClaim(t *testing.T) {
	t.Run("kept with it", func(t *testing.T) {
		c := kitrig.New(t, unwatched)
		volume, claim := boundVolume(c)
		rig.WantText(t, entry(t, c.Finish(), report.Kept, volume).Message, "bound to PersistentVolumeClaim "+c.NS+"/data")
		wantReleased(t, c, volume)
		wantReleased(t, c, claim)
	})
	t.Run("released if it is terminating already", func(t *testing.T) {
		c := kitrig.New(t, unwatched)
		volume, _ := boundVolume(c)
		c.Delete(volume)
		entry(t, c.Finish(), report.Kept, volume)
	})
	t.Run("neither recreated nor pruned while it is desired", func(t *testing.T) {
		c := kitrig.New(t, unwatched)
		volume, claim := boundVolume(c)
		c.Options.Recreate = true
		_, err := c.Sync(rig.Set(volume, "spec.hostPath.path", "/other"), claim)
		rig.WantError(t, err, "cannot be recreated", "bound to")
		entry(t, c.Converge(claim), report.InUse, volume)
		c.Want(rig.Intact, volume)
	})
	t.Run("deleted after it", func(t *testing.T) {
		c := kitrig.New(t, unwatched)
		volume, claim := boundVolume(c)
		c.Options.Prune.DeletePVCs = true
		c.Patch(volume, `metadata: {finalizers: null}`) // no controller here would remove it
		c.Hold(claim)
		c.Delete(c.Parent)
		entry(t, c.Until(c.Teardown, says(rig.HoldFinalizer)), report.Held, volume)
		c.Want(rig.Intact, volume)
		c.Unhold(claim)
		c.Finish()
		c.Want(rig.Gone, volume, claim)
	})
}

func TestWhatFluxIgnoresIsKept(t *testing.T) {
	c := kitrig.New(t, unwatched)
	config := rig.ConfigMap("config")
	c.Converge(config)
	c.Patch(config, `metadata: {annotations: {kustomize.toolkit.fluxcd.io/ssa: Ignore}}`)
	rig.WantText(t, entry(t, c.Converge(rig.ConfigMap("other")), report.Kept, config).Message, "ssa: Ignore")
	wantReleased(t, c, config)
}

func deleteEverything(c *kitrig.Case) {
	c.Options.Order.NoWait = true
	c.Options.Prune = prune.Options{DeleteNamespaces: true, DeleteCRDs: true, DeletePVCs: true, AllowEmpty: true}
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
