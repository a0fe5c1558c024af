package finalizer_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
)

// A controller that makes a bucket for each object gains a clean-up.
func Example() {
	ctx, c := context.Background(), rig.Cluster().Client()
	deleteBucket := func(context.Context) (report.Status, error) {
		fmt.Println("bucket deleted")
		return report.Status{Done: true}, nil
	}

	reconciler := func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		obj := &corev1.ConfigMap{}
		if err := c.Get(ctx, req.NamespacedName, obj); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}

		if obj.DeletionTimestamp != nil {
			status, err := finalizer.Run(ctx, c, obj, finalizer.Step{Name: "example.com/bucket", Run: deleteBucket})
			return reconcile.Result{RequeueAfter: status.RetryAfter}, err
		}
		if err := finalizer.Add(ctx, c, obj, "example.com/bucket"); err != nil {
			return reconcile.Result{}, err
		}

		fmt.Println("bucket made under", obj.Finalizers)
		return reconcile.Result{}, nil
	}

	photos := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "photos"}}
	req := reconcile.Request{NamespacedName: client.ObjectKeyFromObject(photos)}
	for _, change := range []func() error{
		func() error { return c.Create(ctx, photos) },
		func() error { return c.Delete(ctx, photos) },
	} {
		if err := change(); err != nil {
			fmt.Println(err)
		}
		if _, err := reconciler(ctx, req); err != nil {
			fmt.Println(err)
		}
	}
	fmt.Println(c.Get(ctx, req.NamespacedName, photos))
	// Output:
	// bucket made under [example.com/bucket]
	// bucket deleted
	// configmaps "photos" not found
}
