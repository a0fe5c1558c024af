package prune_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestKeepMarkersAndPolicies(t *testing.T) {
	f := newFamily(t)
	const argo = "argocd.argoproj.io/sync-options="
	for i, c := range []struct {
		marker              string
		opts                prune.Options
		onPrune, onTeardown bool
	}{
		{marker: "keep=always", onPrune: true, onTeardown: true},
		{marker: "keep=prune", onPrune: true},
		{marker: "keep=teardown", onTeardown: true},
		{marker: "keep=never"},
		{marker: "keep=yes", onPrune: true, onTeardown: true},
		{marker: "helm.sh/resource-policy=keep", onPrune: true, onTeardown: true},
		{marker: argo + "Replace=true, Prune=false", onPrune: true, onTeardown: true},
		{marker: argo + "Delete=false", onPrune: true, onTeardown: true},
		{marker: argo + "Prune=confirm", onPrune: true, onTeardown: true},
		{marker: argo + "Delete=confirm", onPrune: true, onTeardown: true},
		{marker: argo + "PruneLast=true"},
		{marker: "kustomize.toolkit.fluxcd.io/prune=Disabled", onPrune: true, onTeardown: true},
		{marker: "kustomize.toolkit.fluxcd.io/prune=enabled"},
		{marker: "kustomize.toolkit.fluxcd.io/reconcile=disabled", onPrune: true, onTeardown: true},
		{marker: "cli-utils.sigs.k8s.io/on-remove=keep", onPrune: true, onTeardown: true},
		{marker: "client.lifecycle.config.k8s.io/deletion=detach", onPrune: true, onTeardown: true},
		{marker: "keep=", opts: prune.Options{Keep: prune.KeepAlways}, onPrune: true, onTeardown: true},
		{marker: "keep=", opts: prune.Options{Keep: prune.KeepOnPrune}, onPrune: true},
		{marker: "keep=", opts: prune.Options{Keep: prune.KeepOnTeardown}, onTeardown: true},
		{marker: "keep=never", opts: prune.Options{Keep: prune.KeepAlways}},
		{marker: "keep=never", opts: prune.Options{Orphan: true}, onTeardown: true},
		{marker: "helm.sh/resource-policy=keep", opts: prune.Options{Keep: prune.KeepNever}, onPrune: true, onTeardown: true},
	} {
		for teardown, want := range map[bool]bool{false: c.onPrune, true: c.onTeardown} {
			obj := f.child(cm(fmt.Sprint("case-", i, "-", teardown), c.marker))
			gate := f.gate(c.opts, obj)
			gate.Teardown = teardown
			entries, err := gate.Delete(t.Context(), rig.List(obj))
			rig.Must(t, err)
			e, there := entries[0], f.Find(obj) != nil
			if there != want || (e.Action == report.Kept) != want || want && (e.Message == "" || f.owns(obj)) {
				t.Errorf("%s with %+v, teardown %v: got %q, exists: %v; want kept and released: %v", c.marker, c.opts, teardown, e, there, want)
			}
		}
	}
}

func TestReleaseCutsOnlyTheParentsTies(t *testing.T) {
	f := newFamily(t)
	other := f.Create(cm("other"))
	shared := cm("shared", "keep=always")
	shared.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "other", UID: other.GetUID()}})
	role := f.child(rig.Set(rig.ClusterRole(f.NS, "keep=always"), "metadata.labels.app", "shop"))

	f.want("kept "+f.NS+", kept shared", prune.Options{}, f.child(shared), role)
	if refs := f.Get(shared).GetOwnerReferences(); len(refs) != 1 || refs[0].UID != other.GetUID() {
		t.Errorf("got the owners %v, want only the other one", refs)
	}
	f.WantField(role, "metadata.labels", "map[app:shop]")
	f.WantField(role, "metadata.annotations", "map[reconcilekit.io/keep:always]")
}

func (f *family) crd(group string) *rig.Object {
	crd := f.child(rig.CRD(group))
	rig.Eventually(f.T, func() error {
		return f.Client.Create(f.T.Context(), f.Placed(rig.Gadget(group, "probe")), client.DryRunAll)
	})
	return f.Get(crd)
}

func TestKindsThatHoldDataNeedAnOptIn(t *testing.T) {
	f := newFamily(t)
	objs := []*rig.Object{f.crd(f.NS + ".example.com"), f.child(rig.Namespace(f.NS + "-child")), f.child(rig.PVC("data"))}
	entries, err := f.run(prune.Options{}, objs[0], objs[1], objs[2])
	rig.Must(t, err)
	rig.Equal(t, "kept", strings.Count(fmt.Sprint(entries), "is not enabled"), 3)
	f.Want(rig.Intact, objs...)

	for i, opts := range []prune.Options{{DeleteCRDs: true}, {DeleteNamespaces: true}, {DeletePVCs: true}} {
		var live []client.Object
		for _, obj := range objs[i:] {
			live = append(live, f.Get(obj))
		}
		entries, err := f.run(opts, live...)
		rig.Must(t, err)
		rig.Equal(t, "action", entries[0].Action, report.Deleted)
		rig.Equal(t, "still intact", f.Are(rig.Intact, objs[i]) == nil, false)
		f.Want(rig.Intact, objs[i+1:]...)
	}
}

func TestNamespacesAndCRDsOutliveTheirContents(t *testing.T) {
	f := newFamily(t)
	group, opts := f.NS+".example.com", prune.Options{DeleteCRDs: true, DeleteNamespaces: true}
	crd, ns := f.crd(group), f.child(rig.Namespace(f.NS+"-child"))
	gadget := rig.In(ns.GetName(), rig.Gadget(group, "g", "keep=always"))

	entries, err := prune.Run(t.Context(), f.client, f.parent, rig.List(gadget), rig.List(crd, ns), opts)
	rig.Must(t, err)
	rig.Equal(t, "while desired", rig.Outcomes(entries), "in-use "+crd.GetName()+", in-use "+ns.GetName())
	f.wantNoWrites()

	f.want("kept "+crd.GetName()+", kept g, held "+ns.GetName()+"?", opts, crd, ns, f.child(gadget))
	// The Gadget is no child any more, so only the Namespace itself can tell.
	rig.WantText(t, f.want("kept "+ns.GetName(), opts, f.Get(ns))[0].Message, "Gadget g")
	rig.WantText(t, f.want("kept "+f.NS, opts, f.Get(rig.Namespace(f.NS)))[0].Message, "holds the parent")
	f.Want(rig.Intact, crd, ns, gadget)
}

func TestANamespaceStaysForAChildThatIsDesiredWithoutOne(t *testing.T) {
	f := newFamily(t)
	ns := f.child(rig.Namespace(f.NS + "-child"))
	tenant := f.child(rig.In(ns.GetName(), cm("wanted")))
	f.want("in-use "+ns.GetName(), prune.Options{DeleteNamespaces: true}, ns, tenant)
	f.wantNoWrites()
}

func TestACRDDoesNotWaitForAnInstanceThatBeforeDeleteKeeps(t *testing.T) {
	f := newFamily(t)
	group := f.NS + ".example.com"
	crd := f.crd(group)
	opts := prune.Options{DeleteCRDs: true, BeforeDelete: func(context.Context, client.Object) (prune.Verdict, error) { return prune.VerdictKeep, nil }}
	entries := f.want("kept "+crd.GetName()+", kept g", opts, crd, f.child(rig.Gadget(group, "g")))
	rig.WantText(t, entries[0].Message, "still has the instance")
}

func TestAParentDeletedWithTheOrphanPolicyReleasesItsChildren(t *testing.T) {
	f := newFamily(t)
	far := f.child(rig.In(f.Cluster.Namespace(t), cm("far")))
	out, err := f.Cluster.Kubectl(t.Context(), "delete", "--raw", "/apis/test.reconcilekit.io/v1/namespaces/"+f.NS+"/apps/parent?propagationPolicy=Orphan").Output()
	rig.Must(t, err)
	// The reply is the only reading that is sure to have the finalizer.
	rig.Must(t, f.parent.UnmarshalJSON(out))
	f.want("kept far", prune.Options{}, far)
	f.Want(rig.Intact, far)
}

func TestBeforeDelete(t *testing.T) {
	f := newFamily(t)
	var live []client.Object
	for _, obj := range []*rig.Object{cm("fail"), cm("go"), cm("keep"), cm("marked", "keep=always"), cm("paused", "paused=true"), cm("wait")} {
		live = append(live, metadataOf(t, f.child(obj)))
	}
	var seen []string
	entries, err := f.run(prune.Options{BeforeDelete: func(_ context.Context, obj client.Object) (prune.Verdict, error) {
		name := obj.GetName()
		seen = append(seen, fmt.Sprint(name, "=", rig.Field(obj.(*rig.Object), "data.key")))
		obj.SetResourceVersion("1") // an edit must not reach the preconditions
		if name == "fail" {
			return prune.VerdictDelete, errors.New("cannot drain")
		}
		return map[string]prune.Verdict{"go": prune.VerdictDelete, "keep": prune.VerdictKeep}[name], nil
	}}, live...)

	rig.WantError(t, err, f.NS+"/fail", "cannot drain")
	rig.Equal(t, "seen", strings.Join(seen, " "), "fail=value go=value keep=value wait=value")
	rig.Equal(t, "entries", rig.Outcomes(entries), "failed fail, deleted go, kept keep, kept marked, paused paused?, pending wait?")
	rig.Equal(t, "asks again", entries.Status().RetryAfter > 0, true)
	f.Want(rig.Gone, cm("go"))
	for name, want := range map[string]bool{"fail": true, "keep": false, "paused": true, "wait": true} {
		rig.Equal(t, name+" is owned", f.owns(cm(name)), want)
	}
}

func metadataOf(t *testing.T, obj *rig.Object) client.Object {
	partial := &metav1.PartialObjectMetadata{}
	partial.SetGroupVersionKind(obj.GroupVersionKind())
	rig.Must(t, rig.Cluster().Client().Get(t.Context(), client.ObjectKeyFromObject(obj), partial))
	return partial
}

func TestPreviewWritesNothing(t *testing.T) {
	f := newFamily(t)
	ns := f.child(rig.Namespace(f.NS + "-child"))
	live := rig.List(f.child(withFinalizers(cm("a"), ours)), f.child(rig.In(ns.GetName(), cm("b", "keep=always"))), ns)
	gate := f.gate(prune.Options{DeleteNamespaces: true, OwnFinalizers: []string{ours}, SkipFinalizers: true,
		BeforeDelete: func(context.Context, client.Object) (prune.Verdict, error) {
			t.Error("BeforeDelete was called")
			return prune.VerdictDelete, nil
		}}, live...)

	entries, err := gate.Preview(t.Context(), live)
	rig.Must(t, err)
	rig.Equal(t, "entries", rig.Outcomes(entries), "deleted a, kept b, kept "+ns.GetName())
	rig.Equal(t, "a dry Replace", gate.Replace(t.Context(), live[0], true).Action, report.Deleted)
	f.wantNoWrites()
}

func TestReplace(t *testing.T) {
	f := newFamily(t)
	gate := f.gate(prune.Options{DeletePVCs: true})
	db := f.child(rig.Set(rig.StatefulSet("db"), "spec.persistentVolumeClaimRetentionPolicy.whenDeleted", "Delete"))
	for _, c := range []struct {
		obj  client.Object
		want string
	}{
		{f.child(rig.PVC("data")), "never recreated"},
		{f.child(cm("marked", "keep=teardown")), prune.KeepAnnotation},
		{db, "volume claims"},
		{metadataOf(t, db), "volume claims"},
	} {
		rig.WantError(t, gate.Replace(t.Context(), c.obj, false).Err, c.obj.GetName(), c.want)
	}
	f.Want(rig.Intact, rig.PVC("data"), cm("marked"), db)

	gate.Options.Keep = prune.KeepOnTeardown
	rig.Equal(t, "action", gate.Replace(t.Context(), f.child(cm("wanted")), false).Action, report.Deleted)
	f.Want(rig.Gone, cm("wanted"))
}
