package apply_test

import (
	"context"
	"crypto/rand"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/apply"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// Shop stands for your API type.
type Shop = corev1.ConfigMap

type Reconciler struct{ client.Client }

func render(shop *Shop) []client.Object {
	return []client.Object{&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: shop.Name}}}
}

func ExampleObject() {
	_ = func(ctx context.Context, r *Reconciler, shop *Shop, deployment *appsv1.Deployment) error {
		op, err := apply.Object(ctx, r.Client, shop, deployment, apply.Options{Manager: "shop-operator", OldManagers: []string{"manager"}})
		if err != nil {
			return err
		}
		log.FromContext(ctx).Info("Applied", "result", op, "ready", deployment.Status.ReadyReplicas)
		return nil
	}
}

// A password is generated on each pass, and stored only on the first.
func ExampleObject_setOnlyAtCreation() {
	_ = func(ctx context.Context, r *Reconciler, shop *Shop) error {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: shop.Name}, StringData: map[string]string{"password": rand.Text()}}
		opts := apply.Options{Manager: "shop-operator", OldManagers: []string{"manager"}, IgnoreFields: []string{"data.password"}}
		_, err := apply.Object(ctx, r.Client, shop, secret, opts)
		return err
	}
}

// With waves and prune, that is an ordered Reconcile with no record and no finalizer.
func ExampleObject_withWavesAndPrune() {
	_ = func(ctx context.Context, r *Reconciler, shop *Shop) (ctrl.Result, error) {
		desired, opts := render(shop), apply.Options{Manager: "shop-operator", OldManagers: []string{"manager"}}
		plan, err := waves.Sort(r.Client.Scheme(), desired, waves.Options{})
		if err != nil {
			return ctrl.Result{}, err
		}
		entries, err := plan.Apply(ctx, nil, func(ctx context.Context, obj client.Object) (controllerutil.OperationResult, error) {
			return apply.Object(ctx, r.Client, shop, obj, opts)
		})
		if err == nil && entries.Done() {
			kinds := []client.ObjectList{&appsv1.DeploymentList{}, &corev1.SecretList{}}
			var pruned report.Entries
			pruned, err = prune.Owned(ctx, r.Client, shop, desired, kinds, prune.Options{})
			entries = append(entries, pruned...)
		}
		if err != nil {
			return ctrl.Result{}, err
		}
		return ctrl.Result{RequeueAfter: entries.Status().RetryAfter}, nil
	}
}
