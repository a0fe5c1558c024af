package keys_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/report"
)

type pairs = map[string]string

var web = report.Ref{Group: "apps", Kind: "Deployment", Namespace: "ns", Name: "web"}

func with(labels, annotations pairs) client.Object {
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: annotations}}
}

// Clusters hold these, so a change would lose track of their objects.
func TestStoredFormsStayTheSame(t *testing.T) {
	for _, c := range [][2]string{
		{keys.Finalizer(""), "reconcilekit.io/teardown"},
		{keys.Finalizer("db"), "teardown.reconcilekit.io/db"},
		{keys.OnParent("set", ""), "reconcilekit.io/set"},
		{keys.OnParent("set", "db"), "set.reconcilekit.io/db"},
		{keys.Path(web), "apps/Deployment/ns/web"},
		{keys.Marker{Set: "id", Self: web, Parent: report.Ref{Kind: "Namespace", Name: "p"}}.String(), "id/apps/Deployment/ns/web//Namespace//p"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestSetOfNeedsLabelAndMarkerToAgree(t *testing.T) {
	const marker = "id/apps/Deployment/ns/web//Secret/ns/p"
	for _, c := range []struct{ label, marker, want string }{
		{"id", marker, "id"}, {"", marker, ""}, {"other", marker, ""}, {"id", "", ""}, {"id", marker + "/", ""},
		{"id", "id/apps/ReplicaSet/ns/web//Secret/ns/p", ""}, {"id", "id/apps/Deployment/other/web//Secret/ns/p", ""},
	} {
		if got := keys.SetOf(web, with(pairs{"applyset.kubernetes.io/part-of": c.label}, pairs{"reconcilekit.io/member": c.marker})); got != c.want {
			t.Errorf("label %q and marker %q: got %q, want %q", c.label, c.marker, got, c.want)
		}
	}
}

func TestReadLink(t *testing.T) {
	for text, want := range map[string]report.Ref{
		`{"group":"x.io","kind":"App","namespace":"a","name":"p","child":"apps/Deployment/ns/web"}`: {Group: "x.io", Kind: "App", Namespace: "a", Name: "p"},
		`{"kind":"App","name":"p","child":"apps/ReplicaSet/ns/web"}`:                                {},
		`{"kind":"App","child":"apps/Deployment/ns/web"}`:                                           {},
		`{`: {},
		``:  {},
	} {
		if link, ok := keys.ReadLink(web, with(nil, pairs{"reconcilekit.io/owner": text})); link.Owner() != want || ok != (want.Name != "") {
			t.Errorf("%s: got %+v, %v", text, link, ok)
		}
	}
}

func TestKeepMarkers(t *testing.T) {
	const flux = "kustomize.toolkit.fluxcd.io/prune"
	for _, c := range []struct {
		obj     client.Object
		foreign string
		kept    bool
	}{
		{obj: with(nil, nil)},
		{obj: with(nil, pairs{keys.Keep: "never", flux: "enabled"})},
		{obj: with(nil, pairs{keys.Keep: "prune"}), kept: true},
		{with(pairs{flux: "disabled"}, nil), flux + ": disabled", true},
		{with(nil, pairs{keys.Keep: "never", "helm.sh/resource-policy": " KEEP "}), "helm.sh/resource-policy: keep", true},
	} {
		if foreign, kept := keys.ForeignKeep(c.obj, nil), keys.MayBeKept(c.obj); foreign != c.foreign || kept != c.kept {
			t.Errorf("%v, %v: got %q, %v", c.obj.GetLabels(), c.obj.GetAnnotations(), foreign, kept)
		}
	}
}
