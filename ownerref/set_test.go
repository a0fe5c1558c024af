package ownerref_test

import (
	"errors"
	"maps"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/ownerref"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestTheCollectorTakesNativeChildrenWithTheirOwnerAndNoOthers(t *testing.T) {
	f := newFixture(t)
	near := f.child(f.owner, rig.ConfigMap("near"))
	far := f.child(f.owner, f.farConfigMap("far"))
	global := f.child(f.owner, rig.ClusterRole(f.NS))
	f.wantForm(native, f.owner, near)
	f.wantForm(byLabel, f.owner, far, global)

	// A native reference across namespaces is read as one to a missing owner.
	// The end of this later object also shows that the collector has seen far.
	naive := f.farConfigMap("naive")
	naive.SetOwnerReferences(near.GetOwnerReferences())
	f.Create(naive)
	rig.Eventually(t, func() error { return f.Are(rig.Gone, naive) })
	f.Want(rig.Intact, f.owner, near, far, global)

	f.Delete(f.owner)
	rig.Eventually(t, func() error { return f.Are(rig.Gone, near) })
	f.Want(rig.Intact, far, global)
}

func TestAClusterScopedOwnerIsNativeEverywhere(t *testing.T) {
	f := newFixture(t)
	owner := f.Create(rig.ClusterRole(f.NS))
	children := objects(f.child(owner, rig.ConfigMap("near")), f.child(owner, f.farConfigMap("far")), f.child(owner, rig.ClusterRole(f.far)))
	f.wantForm(native, owner, children...)
	f.Delete(owner)
	rig.Eventually(t, func() error { return f.Are(rig.Gone, children...) })
}

func TestAnEventOwnsByLabelAsTheServerRefusesAReferenceToIt(t *testing.T) {
	f := newFixture(t)
	event := f.Create(rig.YAML(`{apiVersion: v1, kind: Event, metadata: {name: started}, involvedObject: {namespace: %s}}`, f.NS))
	f.wantForm(byLabel, event, f.child(event, rig.ConfigMap("near")))
}

func TestAnOwnerInAnotherClusterIsNeverNative(t *testing.T) {
	f := newFixture(t)
	local := f.owners
	f.owners.Origin = "hub"
	// The hub's owner has a namesake here, but its UID means nothing to this collector.
	owner := rig.Set(f.owner, "metadata.uid", "uid-on-the-hub")
	near := f.child(owner, rig.ConfigMap("near"))
	f.wantForm(byLabel, owner, near)
	f.wantChildren(owner, &corev1.ConfigMapList{}, objects(near))

	naive := f.Placed(rig.ConfigMap("naive"))
	rig.Must(t, local.Set(owner, naive))
	f.Create(naive)
	rig.Eventually(t, func() error { return f.Are(rig.Gone, naive) })
	f.Want(rig.Intact, near)

	for _, other := range []ownerref.Owners{local, {Client: f.Client, Origin: "other-hub"}} {
		if other.Has(f.owner, near) || other.Remove(f.owner, near) || !errors.Is(other.Set(f.owner, near), ownerref.ErrOwned) {
			t.Errorf("the namesake with the origin %q has a hold on the hub's child", other.Origin)
		}
	}

	unknownKind := rig.Set(rig.In("hub-only", rig.Gadget("hub.example.com", "shop")), "metadata.uid", "another-uid")
	f.wantForm(byLabel, unknownKind, f.child(unknownKind, rig.ConfigMap("other")))
}

func TestAnyLegalNamesWorkWithoutCollision(t *testing.T) {
	f := newFixture(t)
	stem := strings.Repeat("a", 252)
	one, two := f.Create(rig.App(stem+"1")), f.Create(rig.App(stem+"2"))
	var children []*rig.Object
	for _, odd := range []string{` "quoted" \ <&>`, ",a=b", ":system:x", strings.Repeat("x", 1000), "é名🙂\u2028"} {
		children = append(children, f.child(one, rig.ClusterRole(f.NS+odd)))
	}
	other := f.child(two, rig.ClusterRole(f.far))
	f.wantForm(byLabel, one, children...)
	f.wantChildren(one, &rbacv1.ClusterRoleList{}, children)
	f.wantChildren(two, &rbacv1.ClusterRoleList{}, objects(other))
	if other.GetLabels()[key] == children[0].GetLabels()[key] {
		t.Error("two owners that differ in their last character share a label")
	}
	f.wantForm(native, one, f.child(one, rig.ConfigMap(stem+"c")))
	f.wantForm(byLabel, one, f.child(one, f.farConfigMap(stem+"c")))
}

func TestAGarbledOrCopiedAnnotationCountsForNothing(t *testing.T) {
	f := newFixture(t)
	genuine := f.child(f.owner, f.farConfigMap("genuine"))
	link := genuine.GetAnnotations()[key]
	rival := f.Create(rig.App("rival"))
	own := func(name string) string { return strings.Replace(link, "genuine", name, 1) }

	widget, elsewhere := rig.In(f.far, rig.Widget("genuine")), rig.In(rig.Cluster().Namespace(t), rig.ConfigMap("genuine"))
	for obj, annotation := range map[*rig.Object]string{
		f.farConfigMap("copy"):      link,
		widget:                      link,
		elsewhere:                   link,
		f.farConfigMap("blank"):     "",
		f.farConfigMap("text"):      "shop",
		f.farConfigMap("null"):      "null",
		f.farConfigMap("list"):      "[]",
		f.farConfigMap("cut"):       strings.TrimSuffix(own("cut"), "}"),
		f.farConfigMap("mistyped"):  strings.Replace(own("mistyped"), `"shop"`, "7", 1),
		f.farConfigMap("anonymous"): strings.Replace(own("anonymous"), `"shop"`, `""`, 1),
	} {
		obj.SetLabels(genuine.GetLabels())
		obj.SetAnnotations(map[string]string{key: annotation})
		live := f.Create(obj)
		if f.owners.Has(f.owner, live) || f.owners.Remove(f.owner, live) {
			t.Errorf("%s counts as a child with %q", live.GetName(), annotation)
		}
		if err := f.owners.Set(rival, live); err != nil || !f.owners.Has(rival, live) {
			t.Errorf("%s cannot be claimed with %q: %v", live.GetName(), annotation, err)
		}
	}
	f.wantChildren(f.owner, &corev1.ConfigMapList{}, objects(genuine))
}

func TestOnlyTheLabelFormOutlastsItsOwnersUID(t *testing.T) {
	f := newFixture(t)
	near, far := f.child(f.owner, rig.ConfigMap("near")), f.child(f.owner, f.farConfigMap("far"))
	f.Delete(f.owner)
	restored := f.Create(rig.App("shop"))
	f.wantForm(byLabel, restored, far)
	if f.owners.Has(restored, near) {
		t.Error("a native child passed to a new object of its owner's name")
	}
}

func TestAChildChangesHandsOnlyAfterRemove(t *testing.T) {
	f := newFixture(t)
	farOwner, rival := f.Create(rig.In(f.far, rig.App("shop"))), f.Create(rig.App("rival"))
	bystander := f.Create(rig.ConfigMap("bystander"))
	child := f.Placed(rig.Set(rig.ConfigMap("child", "example.com/note=kept"), "metadata.labels.app", "web"))
	rig.Must(t, controllerutil.SetOwnerReference(bystander, child, f.Client.Scheme()))
	plain := f.Create(child)

	child = plain.DeepCopy()
	for _, owner := range objects(f.owner, farOwner) {
		rig.Must(t, f.owners.Set(owner, child))
		rig.Must(t, f.Client.Update(t.Context(), child))
		before := child.DeepCopy()
		rig.Must(t, f.owners.Set(owner, child))
		err := f.owners.Set(rival, child)
		rig.WantError(t, err, "/child", "shop")
		if !errors.Is(err, ownerref.ErrOwned) || f.owners.Remove(rival, child) || !reflect.DeepEqual(child, before) {
			t.Fatalf("got %v and %v, want ErrOwned and no change", err, child)
		}

		if !f.owners.Remove(owner, child) || f.owners.Remove(owner, child) {
			t.Fatal("Remove must report one change")
		}
		rig.Must(t, f.Client.Update(t.Context(), child))
		for _, path := range []string{"metadata.labels", "metadata.annotations", "metadata.ownerReferences"} {
			f.WantField(child, path, rig.Field(plain, path))
		}
	}
}

func TestSetLeavesASharedLabelMapAlone(t *testing.T) {
	f := newFixture(t)
	selector := map[string]string{"app": "web"}
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: f.far, Name: "web", Labels: selector}}
	rig.Must(t, f.owners.Set(f.owner, service))
	if !maps.Equal(selector, map[string]string{"app": "web"}) || !f.owners.Has(f.owner, service) {
		t.Errorf("got the selector %v and the labels %v", selector, service.Labels)
	}
}

func TestSetRefusesWhatItCannotPlace(t *testing.T) {
	f := newFixture(t)
	child := f.Placed(rig.ConfigMap("child"))
	strayOwner := rig.In(f.far, f.Create(rig.ClusterRole(f.NS)))
	for _, test := range []struct {
		owner, child client.Object
		why          string
	}{
		{f.Placed(rig.App("unread")), child, "no UID"},
		{f.owner, f.owner, "cannot own itself"},
		{f.owner, rig.ConfigMap("child"), "has no namespace"},
		{f.owner, rig.In(f.NS, rig.ClusterRole("child")), "cluster-scoped"},
		{strayOwner, child, "cluster-scoped"},
		{rig.In("", f.owner), child, "has no namespace"},
		{f.owner, f.Placed(rig.ConfigMap("")), "no metadata.name"},
		{f.owner, (*corev1.ConfigMap)(nil), "nil"},
		{nil, child, "nil"},
	} {
		if err := f.owners.Set(test.owner, test.child); !report.IsPermanent(err) || !strings.Contains(err.Error(), test.why) {
			t.Errorf("got %v, want a permanent error with %q", err, test.why)
		}
	}
}

func TestFewRightsAreEnoughUnderPermissionEnforcement(t *testing.T) {
	f := newFixture(t)
	for _, namespace := range []string{f.NS, f.far} {
		f.Create(rig.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {namespace: %s, name: few},
  rules: [{apiGroups: [""], resources: [configmaps], verbs: [create, list]}]}`, namespace))
		f.Create(rig.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: %s, name: few},
  roleRef: {kind: Role, name: few}, subjects: [{kind: User, name: %s}]}`, namespace, f.NS))
	}
	cfg := rig.Cluster().Config()
	cfg.Impersonate.UserName = f.NS
	limited, err := client.New(cfg, client.Options{})
	rig.Must(t, err)
	f.owners.Client = limited

	for _, child := range objects(f.Placed(rig.ConfigMap("near")), f.farConfigMap("far")) {
		rig.Must(t, f.owners.Set(f.owner, child))
		rig.Eventually(t, func() error { return limited.Create(t.Context(), child) })
		f.wantChildren(f.owner, &corev1.ConfigMapList{}, objects(child), client.InNamespace(child.GetNamespace()))
	}

	// This shows that enforcement is on: the usual reference needs a right on the owner.
	usual := f.Placed(rig.ConfigMap("usual"))
	rig.Must(t, controllerutil.SetControllerReference(f.owner, usual, limited.Scheme()))
	rig.WantError(t, limited.Create(t.Context(), usual), "blockOwnerDeletion")

	children, err := f.owners.List(t.Context(), limited, f.owner, &corev1.ConfigMapList{})
	rig.WantError(t, err, "/shop", `cannot list resource "configmaps"`)
	if children != nil {
		t.Errorf("a list that was partly refused gave %q", names(children))
	}
}
