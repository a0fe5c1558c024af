package prune_test

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/prune"
)

const ours = "example.com/ours"

func withFinalizers(obj *rig.Object, names ...string) *rig.Object {
	obj.SetFinalizers(names)
	return obj
}

func TestAChangeAfterTheListStopsTheWrite(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*family, *rig.Object){
		"replaced":   func(f *family, obj *rig.Object) { f.Delete(obj); f.child(obj) },
		"relabelled": func(f *family, obj *rig.Object) { f.Patch(obj, `metadata: {labels: {app: other}}`) },
		"marked": func(f *family, obj *rig.Object) {
			f.Patch(obj, `metadata: {annotations: {helm.sh/resource-policy: keep}}`)
		},
		"disowned": func(f *family, obj *rig.Object) { f.Patch(obj, `metadata: {ownerReferences: null}`) },
		"edited":   func(f *family, obj *rig.Object) { f.Patch(obj, `{data: {key: bmV3}, spec: {size: 2}}`) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFamily(t)
			// A Widget has a generation and a ConfigMap has none; a kept object is patched, not deleted.
			for _, obj := range []*rig.Object{cm("it"), rig.Widget("it"), rig.Secret("it", "keep=always")} {
				listed := f.child(obj)
				change(f, obj)
				version := f.Get(obj).GetResourceVersion()
				entries := f.want("pending it?", prune.Options{}, listed)
				rig.Equal(t, "asks for a retry", entries.Status().RetryAfter > 0, true)
				f.WantField(obj, "metadata.resourceVersion", version)
			}
		})
	}
}

func TestAChildThatIsGoneAlreadyCountsAsDeleted(t *testing.T) {
	f := newFamily(t)
	listed := f.child(cm("a"))
	f.Delete(listed)
	f.want("deleted a", prune.Options{}, listed)
}

// After a restore of etcd, another object can have the resourceVersion that was listed.
func TestAnotherObjectAtTheSameVersionIsSpared(t *testing.T) {
	f := newFamily(t)
	listed := f.child(cm("a"))
	listed.SetUID("its-predecessor")
	f.want("pending a?", prune.Options{}, listed)
	f.Want(rig.Intact, listed)
}

func TestAnotherOwnersChildIsKeptThoughItIsListed(t *testing.T) {
	f := newFamily(t)
	ours := f.parent
	f.parent = f.Create(rig.App("rival"))
	native, far := f.child(cm("native")), f.child(rig.In(f.Cluster.Namespace(t), cm("far")))
	f.parent = ours
	f.want("kept native", prune.Options{}, native)
	f.want("kept far", prune.Options{}, far)
	f.wantNoWrites()
}

func TestAGateTakesADeletedParentForATeardown(t *testing.T) {
	f := newFamily(t)
	child := f.child(cm("a"))
	f.Hold(f.parent)
	f.Delete(f.parent)
	f.parent = f.Get(f.parent)
	_, err := f.gate(prune.Options{Orphan: true}, child).Delete(t.Context(), rig.List(child))
	rig.Must(t, err)
	f.Want(rig.Intact, child)
}

func TestABusyStatusDoesNotStarveTheDelete(t *testing.T) {
	f := newFamily(t)
	listed := f.child(rig.Widget("busy"))
	f.PatchStatus(listed, `status: {tick: 1}`)
	f.before = func(req clustertest.Request) error {
		// The status changes again between the second look and the delete.
		if req.Verb == "delete" && len(f.Writes()) == 2 {
			return f.Client.Status().Patch(t.Context(), listed.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"status":{"tick":2}}`)))
		}
		return nil
	}
	f.want("deleted busy", prune.Options{}, listed)
	f.Want(rig.Gone, listed)
	rig.Equal(t, "deletes sent", len(f.Writes()), 3)
}

func TestOwnFinalizers(t *testing.T) {
	f := newFamily(t)
	for i, c := range []struct {
		annotation  string
		skip        bool
		have        []string
		terminating bool
		left        []string
	}{
		{have: []string{ours}, left: []string{ours}},
		{skip: true, have: []string{ours}},
		{skip: true, have: []string{rig.HoldFinalizer, ours}, left: []string{rig.HoldFinalizer}},
		{skip: true, have: []string{ours}, terminating: true},
		{skip: true, annotation: "false", have: []string{ours}, left: []string{ours}},
		{annotation: "true", have: []string{ours}},
	} {
		obj := f.child(withFinalizers(cm(fmt.Sprint("case-", i), "skip-finalizers="+c.annotation), c.have...))
		if c.terminating {
			f.Delete(obj)
		}
		entries, err := f.run(prune.Options{OwnFinalizers: []string{ours}, SkipFinalizers: c.skip}, f.Get(obj))
		rig.Must(t, err)
		if c.left == nil {
			f.Want(rig.Gone, obj)
			continue
		}
		f.Want(rig.Terminating, obj)
		f.WantField(obj, "metadata.finalizers", c.left)
		rig.Equal(t, "done", entries.Done(), false)
	}

	typo := f.child(withFinalizers(cm("typo", "skip-finalizers=yes"), ours))
	_, err := f.run(prune.Options{OwnFinalizers: []string{ours}}, typo)
	rig.WantError(t, err, "typo", prune.SkipFinalizersAnnotation)
	f.Want(rig.Intact, typo)
}

func TestPropagation(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		child        *rig.Object
		policy       metav1.DeletionPropagation
		entry, state string
	}{
		"a workload waits for its dependents": {rig.Deployment("it"), "", "deleted it?", rig.Terminating},
		"another kind does not":               {cm("it"), "", "deleted it", rig.Gone},
		"background":                          {rig.Deployment("it"), metav1.DeletePropagationBackground, "deleted it", rig.Gone},
		"foreground":                          {cm("it"), metav1.DeletePropagationForeground, "deleted it?", rig.Terminating},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFamily(t)
			child := f.child(c.child)
			dependent := withFinalizers(cm("dependent"), rig.HoldFinalizer)
			dependent.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(child, child.GroupVersionKind())})
			f.Create(dependent)
			// The collector waits only for dependents that it knows. It sees
			// ConfigMaps in order, so it knows this one once it has taken a later one.
			sentinel := cm("sentinel")
			sentinel.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "missing", UID: "missing"}})
			f.Create(sentinel)
			rig.Eventually(t, func() error { return f.Are(rig.Gone, sentinel) })

			f.want(c.entry, prune.Options{Propagation: c.policy}, child)
			rig.Eventually(t, func() error { return f.Are(rig.Terminating, dependent) })
			f.Want(c.state, child)
		})
	}
}
