package workloads_test

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/workloads"
)

// A controller that has just created or updated its Deployment and ConfigMap.
func ExampleRestarter() {
	_ = func(ctx context.Context, uncached client.Client, tracked client.Reader, live *appsv1.Deployment) (reconcile.Result, error) {
		entry, err := workloads.Restarter{Client: uncached, Inputs: tracked, Name: "shop-operator"}.Sync(ctx, live)
		return reconcile.Result{RequeueAfter: entry.RetryAfter}, err
	}
}

// A controller that is about to update its StatefulSet.
func ExampleGrower() {
	_ = func(ctx context.Context, grower *workloads.Grower, db client.Object, desired *appsv1.StatefulSet) (reconcile.Result, error) {
		if entries, err := grower.Resume(ctx, db); err != nil || !entries.Done() {
			return reconcile.Result{RequeueAfter: entries.Status().RetryAfter}, err
		}
		live := &appsv1.StatefulSet{}
		if err := grower.Client.Get(ctx, client.ObjectKeyFromObject(desired), live); err != nil {
			return reconcile.Result{}, err
		}
		if entry, err := grower.Grow(ctx, db, live, desired, workloads.GrowOptions{}); entry.Action != report.Unchanged {
			return reconcile.Result{RequeueAfter: entry.RetryAfter}, err
		}
		return reconcile.Result{}, grower.Client.Patch(ctx, desired, client.Merge)
	}
}
