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
		"sorted":               {nil, rig.List(rig.Secret("a"), cm("c"), cm("b")), "/b /c /a"},
		"by kind":              {rig.List(cm("a")), rig.List(cm("a"), rig.Secret("a")), "/a"},
		"by group":             {rig.List(rig.Gadget("x.io", "a")), rig.List(rig.Gadget("y.io", "a")), "/a"},
		"by namespace":         {rig.List(rig.In("x", cm("a"))), rig.List(rig.In("x", cm("a")), rig.In("y", cm("a"))), "y/a"},
		"not by version":       {rig.List(rig.Widget("a")), rig.List(rig.Set(rig.Widget("a"), "apiVersion", "test.reconcilekit.io/v2")), ""},
		"typed":                {rig.List(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}), rig.List(cm("a"), cm("b")), "/b"},
		"no namespace":         {rig.List(cm("a")), rig.List(rig.In("x", cm("a")), rig.In("y", cm("a"))), ""},
		"a needless namespace": {rig.List(rig.In("x", rig.ClusterRole("a"))), rig.List(rig.ClusterRole("a")), ""},
		"desired in one group": {rig.List(event("v1")), rig.List(event("events.k8s.io/v1"), event("v1")), ""},
		"listed in two groups": {nil, rig.List(event("events.k8s.io/v1"), event("v1")), "/e"},
	} {
		extra, err := prune.Diff(nil, c.desired, c.live)
		rig.Must(t, err)
		var got []string
		for _, obj := range extra {
			got = append(got, client.ObjectKeyFromObject(obj).String())
		}
		rig.Equal(t, name, strings.Join(got, " "), c.want)
	}

	for _, unknown := range rig.List(nil, cm(""), &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: "a"}}) {
		if extra, err := prune.Diff(nil, rig.List(unknown), rig.List(cm("a"))); err == nil || extra != nil {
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
				rig.Equal(t, "still owned", f.owns(cm("precious")), false)
				rig.Equal(t, "the caller's objects", fmt.Sprint(live), before)
			})
		}
	}
}

func TestRunRefusesAnEmptyList(t *testing.T) {
	f := newFamily(t)
	a, b := f.child(cm("a")), f.child(cm("b"))
	for _, desired := range [][]client.Object{nil, {}} {
		_, err := prune.Run(t.Context(), f.client, f.parent, desired, rig.List(a), prune.Options{})
		rig.WantError(t, err, f.NS+"/parent", "AllowEmpty")
		rig.Equal(t, "a permanent ErrEmpty", errors.Is(err, prune.ErrEmpty) && report.IsPermanent(err), true)
	}
	f.wantNoWrites()

	_, err := prune.Run(t.Context(), f.client, f.parent, nil, rig.List(a), prune.Options{AllowEmpty: true})
	rig.Must(t, err)
	f.deleteParent()
	_, err = prune.Run(t.Context(), f.client, f.parent, nil, rig.List(b), prune.Options{})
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
	live := rig.List(f.child(cm("old")), f.child(cm("paused", "paused=true")), ns)
	entries, err := prune.Run(t.Context(), f.client, f.parent, rig.List(rig.In(ns.GetName(), cm("wanted"))), live, prune.Options{MaxDeletes: 1, DeleteNamespaces: true})
	rig.Must(t, err)
	rig.Equal(t, "entries", rig.Outcomes(entries), "deleted old, paused paused?, in-use "+ns.GetName())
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
	rig.Equal(t, "entries", rig.Outcomes(entries), "deleted a, failed b, deleted c")
	rig.WantError(t, err, "ConfigMap "+f.NS+"/b", "try later")
	rig.Equal(t, "the cause, worth a retry", apierrors.IsServiceUnavailable(err) && !report.IsPermanent(err), true)
	f.Want(rig.Gone, cm("a"), cm("c"))
}

func TestGateRefusesMistakes(t *testing.T) {
	f := newFamily(t)
	wanted, old := f.child(cm("wanted")), f.child(cm("old"))
	for want, obj := range map[string]client.Object{"it is desired": wanted, "it is the parent": f.parent, "no resourceVersion": f.Placed(cm("old"))} {
		_, err := f.gate(prune.Options{}).Delete(t.Context(), rig.List(obj))
		rig.WantError(t, err, obj.GetName(), want)
	}
	_, err := f.run(prune.Options{Keep: "sometimes"}, old)
	rig.WantError(t, err, `"sometimes"`)
	_, err = prune.Run(t.Context(), f.client, nil, rig.List(wanted), rig.List(old), prune.Options{})
	rig.WantError(t, err, "nil")
	f.wantNoWrites()
}

func TestExample(t *testing.T) {
	f := newFamily(t)
	f.Create(cm("stranger"))
	for _, name := range []string{"wanted", "old"} {
		f.Create(rig.Set(cm(name), "metadata.labels.app", "parent"))
	}
	_, err := pruneConfigMaps(t.Context(), f.client, f.parent, rig.List(cm("wanted")))
	rig.Must(t, err)
	f.Want(rig.Gone, cm("old"))
	f.Want(rig.Intact, cm("wanted"), cm("stranger"))
}
