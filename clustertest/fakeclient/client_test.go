package fakeclient_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/reconcilekit/reconcilekit/clustertest/fakeclient"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func builder(t *testing.T) *fake.ClientBuilder {
	scheme := runtime.NewScheme()
	rig.Must(t, clientgoscheme.AddToScheme(scheme))
	for _, obj := range []*rig.Object{rig.App(""), rig.Widget("")} {
		scheme.AddKnownTypeWithName(obj.GroupVersionKind(), &rig.Object{})
	}
	return fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(rig.App(""))
}

// story sends each kind of write to obj, whose field is a map or holds one, and tells what came of it.
func story(h *rig.Hands, obj *rig.Object, field string) (told []string) {
	ctx, c := h.T.Context(), h.Client
	obj = h.Placed(obj)
	with := func(values map[string]any) *rig.Object { return rig.Set(obj, field, values) }
	pinned := func(obj *rig.Object, uid types.UID, version string) *rig.Object {
		obj.SetUID(uid)
		obj.SetResourceVersion(version)
		return obj
	}
	var live *rig.Object
	step := func(name string, sent *rig.Object, send func(*rig.Object) error) {
		before := live
		err := send(sent)
		line := fmt.Sprintf("%s: %q", name, apierrors.ReasonForError(err))
		if err == nil {
			line += fmt.Sprint(", reply ", rig.Field(sent, field))
		}
		if live = h.Find(obj); live != nil {
			mine := fields.Applied(live.Object, "me")
			line += fmt.Sprint(", stored ", rig.Field(live, field), ", mine ", rig.Field(&rig.Object{Object: mine}, field), ", my spec has ", len(fmt.Sprint(mine["spec"])),
				", same UID ", before != nil && before.GetUID() == live.GetUID(), ", written ", before == nil || before.GetUID() != live.GetUID() || before.GetResourceVersion() != live.GetResourceVersion())
			if obj.GetKind() == "Deployment" {
				line += fmt.Sprint(", generation ", live.GetGeneration())
			}
		}
		told = append(told, line)
	}
	apply := func(opts ...client.PatchOption) func(*rig.Object) error {
		return func(sent *rig.Object) error {
			data, err := sent.MarshalJSON()
			rig.Must(h.T, err)
			return c.Patch(ctx, sent, client.RawPatch(types.ApplyPatchType, data), append(opts, client.FieldOwner("me"))...)
		}
	}
	remove := func(uid types.UID) func(*rig.Object) error {
		return func(sent *rig.Object) error { return c.Delete(ctx, sent, client.Preconditions{UID: &uid}) }
	}
	ab := map[string]any{"a": "1", "b": "1"}
	step("dry create", with(ab), apply(client.DryRunAll))
	step("apply to a missing UID", pinned(with(ab), "gone", ""), apply())
	step("create only", pinned(with(ab), "", "1"), apply())
	step("create only, again", pinned(with(ab), "", "1"), apply())
	step("dry create, again", with(ab), func(sent *rig.Object) error { return c.Create(ctx, sent, client.DryRunAll) })
	first := live
	step("no change", pinned(with(ab), live.GetUID(), live.GetResourceVersion()), apply())
	step("dry change", with(map[string]any{"a": "2"}), apply(client.DryRunAll))
	step("another's update", rig.Set(live, field, map[string]any{"a": "x", "b": "1", "c": "x"}), func(sent *rig.Object) error {
		return c.Update(ctx, sent, client.FieldOwner("other"))
	})
	step("stale", pinned(with(ab), first.GetUID(), first.GetResourceVersion()), apply(client.ForceOwnership))
	step("conflict", with(ab), apply())
	step("force, and drop a key", with(map[string]any{"a": "1"}), apply(client.ForceOwnership))
	step("merge patch", rig.Set(live, field+".d", "x"), func(sent *rig.Object) error {
		return c.Patch(ctx, sent, client.MergeFrom(live), client.FieldOwner("other"))
	})
	step("fold", obj.DeepCopy(), func(sent *rig.Object) error {
		data, err := fields.Fold(live, []string{"other"}, "me")
		rig.Must(h.T, err)
		return c.Patch(ctx, sent, client.RawPatch(types.JSONPatchType, data))
	})
	step("drop the folded keys", with(map[string]any{"a": "1"}), apply())
	step("delete another UID", obj.DeepCopy(), remove("other"))
	step("delete", obj.DeepCopy(), remove(live.GetUID()))
	live = first
	step("create anew", with(ab), apply())
	return told
}

func TestWritesEndAsOnARealServer(t *testing.T) {
	for field, obj := range map[string]*rig.Object{
		"data":                               rig.ConfigMap("a"),
		"spec.template.metadata.annotations": rig.Deployment("a"),
		"metadata.labels":                    rig.Set(rig.Service("a"), "spec.ports", []any{map[string]any{"port": int64(80), "protocol": "TCP"}}), // the fake has no defaults
		"spec":                               rig.Widget("a"),
	} {
		t.Run(obj.GetKind(), func(t *testing.T) {
			want := story(rig.NewHands(t), obj, field)
			got := story(&rig.Hands{T: t, NS: "test", Client: fakeclient.Wrap(builder(t).Build())}, obj, field)
			for i := range want {
				if got[i] != want[i] {
					t.Errorf("\n fake: %s\n real: %s", got[i], want[i])
				}
			}
		})
	}
}

func TestEachBuiltInKindHasItsRealScope(t *testing.T) {
	c, compared := fakeclient.Wrap(builder(t).Build()), 0
	for gvk := range c.Scheme().AllKnownTypes() {
		obj, _ := c.Scheme().New(gvk)
		if _, stored := obj.(client.Object); !stored || gvk.Version != "v1" {
			continue
		}
		want, err := rig.Cluster().Client().RESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
		if meta.IsNoMatchError(err) {
			continue
		}
		rig.Must(t, err)
		got, err := c.RESTMapper().RESTMapping(gvk.GroupKind())
		rig.Must(t, err)
		if compared++; got.Scope.Name() != want.Scope.Name() {
			t.Errorf("%s has the scope %s, want %s", gvk, got.Scope.Name(), want.Scope.Name())
		}
	}
	if _, err := c.RESTMapper().RESTMapping(schema.GroupKind{Group: "example.com", Kind: "Unknown"}); !meta.IsNoMatchError(err) || compared < 40 {
		t.Errorf("an unknown kind gives %v, and %d kinds were compared", err, compared)
	}
}

// The test's API server does not serve these, so it cannot be asked.
func TestKindsOfAlphaAndBetaVersionsHaveTheirScopes(t *testing.T) {
	mapper := fakeclient.Wrap(builder(t).Build()).RESTMapper()
	for kind, want := range map[schema.GroupKind]meta.RESTScopeName{
		{Group: "storagemigration.k8s.io", Kind: "StorageVersionMigration"}: meta.RESTScopeNameRoot,
		{Group: "resource.k8s.io", Kind: "DeviceTaintRule"}:                 meta.RESTScopeNameRoot,
		{Group: "certificates.k8s.io", Kind: "ClusterTrustBundle"}:          meta.RESTScopeNameRoot,
		{Group: "coordination.k8s.io", Kind: "LeaseCandidate"}:              meta.RESTScopeNameNamespace,
	} {
		got, err := mapper.RESTMapping(kind)
		rig.Must(t, err)
		if got.Scope.Name() != want {
			t.Errorf("%s has the scope %s, want %s", kind, got.Scope.Name(), want)
		}
	}
}

func TestSeededObjectsGetUIDsThatMatchTheirReferences(t *testing.T) {
	parent := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "test", Name: "parent"}}
	child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "test", Name: "child"}}
	rig.Must(t, controllerutil.SetControllerReference(parent, child, clientgoscheme.Scheme))
	c := fakeclient.Wrap(builder(t).WithObjects(parent, child).Build())

	children := &metav1.PartialObjectMetadataList{}
	children.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMapList"))
	rig.Must(t, c.List(t.Context(), children))
	rig.Must(t, c.Status().Update(t.Context(), parent))
	if parent.UID == "" || len(children.Items) != 1 || !metav1.IsControlledBy(&children.Items[0], parent) || children.Items[0].ResourceVersion != "999" {
		t.Fatalf("the parent has the UID %q, and the children are %v", parent.UID, children.Items)
	}
}

func TestInterceptorsStillRun(t *testing.T) {
	refused := errors.New("refused")
	var c client.WithWatch
	var patched []string
	c = fakeclient.Wrap(builder(t).WithInterceptorFuncs(interceptor.Funcs{
		Create: func(ctx context.Context, next client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			if obj.GetName() == "bad" {
				return errors.Join(refused, c.List(ctx, &corev1.ConfigMapList{}))
			}
			return next.Create(ctx, obj, opts...)
		},
		Patch: func(ctx context.Context, next client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
			patched = append(patched, fmt.Sprintf("%T", obj))
			return next.Patch(ctx, obj, patch, opts...)
		},
	}).Build())
	if err := c.Apply(t.Context(), corev1ac.ConfigMap("bad", "test"), client.FieldOwner("me")); !errors.Is(err, refused) {
		t.Fatalf("got %v", err)
	}
	good := corev1ac.ConfigMap("good", "test")
	rig.Must(t, c.Apply(t.Context(), good, client.FieldOwner("me")))
	typed := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "test", Name: "good"}}
	rig.Must(t, c.Patch(t.Context(), typed, client.RawPatch(types.StrategicMergePatchType, []byte(`{"data": {"a": "1"}}`))))
	if typed.UID != ptr.Deref(good.UID, "none") || typed.Data["a"] != "1" || !slices.Equal(patched, []string{"*v1.ConfigMap"}) {
		t.Fatalf("got %+v after the patches %v", typed, patched)
	}
}
