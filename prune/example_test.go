package prune_test

import (
	"context"
	"log"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/prune"
)

// pruneConfigMaps is the end of a Reconcile that has applied desired in its own way.
func pruneConfigMaps(ctx context.Context, c client.Client, parent client.Object, desired []client.Object) (reconcile.Result, error) {
	var all corev1.ConfigMapList
	if err := c.List(ctx, &all, client.InNamespace(parent.GetNamespace()), client.MatchingLabels{"app": parent.GetName()}); err != nil {
		return reconcile.Result{}, err
	}
	var live []client.Object
	for i := range all.Items {
		live = append(live, &all.Items[i])
	}
	entries, err := prune.Run(ctx, c, parent, desired, live, prune.Options{MaxDeletes: 10})
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: entries.Status().RetryAfter}, nil
}

// pruneChildren is the same for children that have a controller reference.
func pruneChildren(ctx context.Context, c client.Client, parent client.Object, desired []client.Object) (reconcile.Result, error) {
	kinds := []client.ObjectList{&corev1.ConfigMapList{}, &corev1.SecretList{}}
	entries, err := prune.Owned(ctx, c, parent, desired, kinds, prune.Options{})
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: entries.Status().RetryAfter}, nil
}

// A controller gains a safe delete of the children that it no longer wants.
func Example() {
	var (
		c       client.Client   // the manager's
		parent  client.Object   // the object being reconciled
		desired []client.Object // all that was rendered from it
	)
	if _, err := pruneChildren(context.Background(), c, parent, desired); err != nil {
		log.Fatal(err)
	}
}

// The same for children that are known by a label.
func ExampleRun() {
	var (
		c       client.Client   // the manager's
		parent  client.Object   // the object being reconciled
		desired []client.Object // all that was rendered from it
	)
	if _, err := pruneConfigMaps(context.Background(), c, parent, desired); err != nil {
		log.Fatal(err)
	}
}
