package converge_test

import (
	"context"
	"errors"
	"math"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/apply"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/waves"
)

var smallKinds = []client.ObjectList{&corev1.ConfigMapList{}, &corev1.SecretList{}, &appsv1.DeploymentList{}}

func TestApplyWavesAndPruneMakeAnOrderedReconcile(t *testing.T) {
	s := newSmall(t)
	pass := func(want string, desired ...*rig.Object) {
		t.Helper()
		entries, err := reconcileSmall(t.Context(), s.client, s.Parent, kitrig.Objects(desired...), smallKinds, s.opts)
		rig.Must(t, err)
		rig.Equal(t, "the entries", rig.Outcomes(entries), want)
	}
	pass("")
	web, old, next := rig.Deployment("web"), rig.ConfigMap("old"), rig.ConfigMap("next", "wave=1")
	pass("created old", old)
	s.Want(rig.Intact, old)
	pass("created web?, held next?", web, next)
	s.Want(rig.Intact, old)
	s.MarkReady(web)
	pass("unchanged web, created next, deleted old", web, next)
	s.Want(rig.Intact, web, next)
	s.WantField(s.Parent, "metadata.resourceVersion", s.Parent.GetResourceVersion())

	if _, err := reconcileSmall(t.Context(), s.client, s.Parent, nil, smallKinds, s.opts); !errors.Is(err, prune.ErrEmpty) {
		t.Errorf("got %v, want the refusal of an empty list", err)
	}
}

// It is not parallel, as its operator would reconcile the Apps of the other tests.
func TestConformOnApplyWavesAndPrune(t *testing.T) {
	op := clustertest.Operator{
		Setup:  setUpSmallOperator,
		Parent: rig.Set(rig.App("shop"), "spec", map[string]any{"image": "web:1", "token": true}),
		Changes: []clustertest.Change{
			{Name: "new image, and no token", Patch: `spec: {image: "web:2", token: null}`},
		},
		Strict:  true,
		Samples: math.MaxInt,
	}
	if !rig.Soak() {
		op.Samples, op.Skip = 1, []clustertest.Check{clustertest.Crash, clustertest.MissedEvents, clustertest.Reverts}
	}
	clustertest.Conform(t, rig.Cluster(), op)
}

func setUpSmallOperator(mgr ctrl.Manager) error {
	c := mgr.GetClient()
	return ctrl.NewControllerManagedBy(mgr).For(rig.App("")).
		Owns(&corev1.ConfigMap{}).Owns(&corev1.Secret{}).Owns(&appsv1.Deployment{}).
		Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			shop := rig.App("")
			if err := mgr.GetCache().Get(ctx, req.NamespacedName, shop); err != nil || shop.GetDeletionTimestamp() != nil {
				return ctrl.Result{}, client.IgnoreNotFound(err)
			}
			entries, err := reconcileSmall(ctx, c, shop, renderShop(shop), smallKinds, apply.Options{Manager: "shop-operator"})
			if err != nil {
				return ctrl.Result{}, err
			}
			return ctrl.Result{RequeueAfter: entries.Status().RetryAfter}, nil
		}))
}

func renderShop(shop *rig.Object) []client.Object {
	image, _ := rig.Field(shop, "spec.image").(string)
	selector := map[string]string{"app": shop.GetName()}
	children := []client.Object{
		&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: shop.GetName()}, Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: selector},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: selector},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: image}}},
			},
		}},
		&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: shop.GetName(), Annotations: map[string]string{waves.WaveAnnotation: "1"}},
			Data:       map[string]string{"serving": image},
		},
	}
	if rig.Field(shop, "spec.token") == true {
		children = append(children, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: shop.GetName()}, StringData: map[string]string{"a": "b"}})
	}
	return children
}
