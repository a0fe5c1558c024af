package prune_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/ownerref"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestDiff(t *testing.T) {
	event := func(apiVersion string) client.Object {
		return rig.YAML(`{apiVersion: %s, kind: Event, metadata: {name: e, uid: same}}`, apiVersion)
	}
	for name, c := range map[string]struct {
		desired, live []client.Object
		want          string
	}{
		"sorted":               {nil, list(rig.Secret("a"), cm("c"), cm("b")), "/b /c /a"},
		"by kind":              {list(cm("a")), list(cm("a"), rig.Secret("a")), "/a"},
		"by group":             {list(rig.Gadget("x.io", "a")), list(rig.Gadget("y.io", "a")), "/a"},
		"by namespace":         {list(rig.In("x", cm("a"))), list(rig.In("x", cm("a")), rig.In("y", cm("a"))), "y/a"},
		"not by version":       {list(rig.Widget("a")), list(rig.Set(rig.Widget("a"), "apiVersion", "test.reconcilekit.io/v2")), ""},
		"typed":                {list(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}), list(cm("a"), cm("b")), "/b"},
		"no namespace":         {list(cm("a")), list(rig.In("x", cm("a")), rig.In("y", cm("a"))), ""},
		"a needless namespace": {list(rig.In("x", rig.ClusterRole("a"))), list(rig.ClusterRole("a")), ""},
		"desired in one group": {list(event("v1")), list(event("events.k8s.io/v1"), event("v1")), ""},
		"listed in two groups": {nil, list(event("events.k8s.io/v1"), event("v1")), "/e"},
	} {
		extra, err := prune.Diff(nil, c.desired, c.live)
		rig.Must(t, err)
		var got []string
		for _, obj := range extra {
			got = append(got, client.ObjectKeyFromObject(obj).String())
		}
		equal(t, name, strings.Join(got, " "), c.want)
	}

	for _, unknown := range list(nil, cm(""), &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: "a"}}) {
		if extra, err := prune.Diff(nil, list(unknown), list(cm("a"))); err == nil || extra != nil {
			t.Errorf("with %v desired: got %v and %v, want only an error", unknown, extra, err)
		}
	}
}

func TestRunTakesChildrenInAnyForm(t *testing.T) {
	t.Parallel()
	kind := metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}
	for form, empty := range map[string]client.ObjectList{
		"typed":        &corev1.ConfigMapList{},
		"unstructured": &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": kind.APIVersion, "kind": kind.Kind}},
		"metadata":     &metav1.PartialObjectMetadataList{TypeMeta: kind},
	} {
		for _, by := range []string{"owner", "label"} {
			t.Run(form+" by "+by, func(t *testing.T) {
				f := newFamily(t)
				for _, obj := range []*rig.Object{cm("wanted"), cm("old"), cm("precious", "keep=always")} {
					if by == "owner" {
						f.child(obj)
					} else {
						f.Create(rig.Set(obj, "metadata.labels.app", "shop"))
					}
				}
				f.Create(cm("stranger"))

				var live []client.Object
				var err error
				if all := empty.DeepCopyObject().(client.ObjectList); by == "owner" {
					live, err = ownerref.Owners{Client: f.Client}.List(t.Context(), f.Client, f.parent, all, client.InNamespace(f.NS))
				} else {
					rig.Must(t, f.Client.List(t.Context(), all, client.InNamespace(f.NS), client.MatchingLabels{"app": "shop"}))
					err = meta.EachListItem(all, func(obj runtime.Object) error {
						live = append(live, obj.(client.Object))
						return nil
					})
				}
				rig.Must(t, err)
				before := fmt.Sprint(live)

				f.want("deleted old, kept precious", prune.Options{}, live...)
				f.Want(rig.Gone, cm("old"))
				f.Want(rig.Intact, cm("wanted"), cm("precious"), cm("stranger"))
				f.WantField(cm("precious"), "data.key", "value")
				equal(t, "still owned", f.owns(cm("precious")), false)
				equal(t, "the caller's objects", fmt.Sprint(live), before)
			})
		}
	}
}

func TestRunRefusesAnEmptyList(t *testing.T) {
	f := newFamily(t)
	a, b := f.child(cm("a")), f.child(cm("b"))
	for _, desired := range [][]client.Object{nil, {}} {
		_, err := prune.Run(t.Context(), f.client, f.parent, desired, list(a), prune.Options{})
		rig.WantError(t, err, f.NS+"/parent", "AllowEmpty")
		equal(t, "a permanent ErrEmpty", errors.Is(err, prune.ErrEmpty) && report.IsPermanent(err), true)
	}
	f.wantNoWrites()

	_, err := prune.Run(t.Context(), f.client, f.parent, nil, list(a), prune.Options{AllowEmpty: true})
	rig.Must(t, err)
	f.deleteParent()
	_, err = prune.Run(t.Context(), f.client, f.parent, nil, list(b), prune.Options{})
	rig.Must(t, err)
	f.Want(rig.Gone, a, b)
}

func TestMaxDeletes(t *testing.T) {
	f := newFamily(t)
	for _, obj := range []*rig.Object{cm("a"), cm("b"), cm("c"), cm("d"), cm("e"), cm("kept", "keep=always"), cm("wanted")} {
		f.child(obj)
	}
	live := f.configMaps()
	_, err := f.run(prune.Options{MaxDeletes: 4}, live...)
	rig.WantError(t, err, "5 objects", "MaxDeletes is 4")
	_, err = f.gate(prune.Options{MaxDeletes: 4}, live...).Delete(t.Context(), live[:1])
	rig.WantError(t, err, "5 objects")
	f.wantNoWrites()

	f.Hold(cm("a"))
	f.Delete(cm("a"))
	live = f.configMaps()
	_, err = f.gate(prune.Options{MaxDeletes: 4}, live...).Delete(t.Context(), live[1:2])
	rig.Must(t, err)

	f.deleteParent()
	f.want("pending a?, deleted c, deleted d, deleted e, kept kept", prune.Options{MaxDeletes: 1}, f.configMaps()...)
}

func TestMaxDeletesCountsOnlyWhatWouldGo(t *testing.T) {
	f := newFamily(t)
	ns := f.child(rig.Namespace(f.NS + "-child"))
	live := list(f.child(cm("old")), f.child(cm("paused", "paused=true")), ns)
	entries, err := prune.Run(t.Context(), f.client, f.parent, list(rig.In(ns.GetName(), cm("wanted"))), live, prune.Options{MaxDeletes: 1, DeleteNamespaces: true})
	rig.Must(t, err)
	equal(t, "entries", outcomes(entries), "deleted old, paused paused?, in-use "+ns.GetName())
}

func TestOneFailureDoesNotStopTheRest(t *testing.T) {
	f := newFamily(t)
	f.before = func(req clustertest.Request) error {
		if req.Name == "b" {
			return apierrors.NewServiceUnavailable("try later")
		}
		return nil
	}
	entries, err := f.run(prune.Options{}, f.child(cm("a")), f.child(cm("b")), f.child(cm("c")))
	equal(t, "entries", outcomes(entries), "deleted a, failed b, deleted c")
	rig.WantError(t, err, "ConfigMap "+f.NS+"/b", "try later")
	equal(t, "the cause, worth a retry", apierrors.IsServiceUnavailable(err) && !report.IsPermanent(err), true)
	f.Want(rig.Gone, cm("a"), cm("c"))
}

func TestGateRefusesMistakes(t *testing.T) {
	f := newFamily(t)
	wanted, old := f.child(cm("wanted")), f.child(cm("old"))
	for want, obj := range map[string]client.Object{"it is desired": wanted, "it is the parent": f.parent, "no resourceVersion": f.Placed(cm("old"))} {
		_, err := f.gate(prune.Options{}).Delete(t.Context(), list(obj))
		rig.WantError(t, err, obj.GetName(), want)
	}
	_, err := f.run(prune.Options{Keep: "sometimes"}, old)
	rig.WantError(t, err, `"sometimes"`)
	_, err = prune.Run(t.Context(), f.client, nil, list(wanted), list(old), prune.Options{})
	rig.WantError(t, err, "nil")
	f.wantNoWrites()
}

func TestExample(t *testing.T) {
	f := newFamily(t)
	f.Create(cm("stranger"))
	for _, name := range []string{"wanted", "old"} {
		f.Create(rig.Set(cm(name), "metadata.labels.app", "parent"))
	}
	_, err := pruneConfigMaps(t.Context(), f.client, f.parent, list(cm("wanted")))
	rig.Must(t, err)
	f.Want(rig.Gone, cm("old"))
	f.Want(rig.Intact, cm("wanted"), cm("stranger"))
}
