package applyset_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/applyset"
)

// applyAndTrack takes the place of a Reconcile's own applies. It returns what is left to delete.
func applyAndTrack(ctx context.Context, tracker *applyset.Tracker, parent client.Object, desired []client.Object) ([]client.Object, error) {
	set, err := tracker.Open(ctx, parent, desired, applyset.Options{})
	if err != nil {
		return nil, err
	}
	if _, err := set.Apply(ctx, desired); err != nil {
		return nil, err
	}
	return set.Dropped(ctx)
}

// A controller gains server-side apply, drift repair and a record of its
// children, whatever their kinds.
func Example() {
	var (
		mgr    ctrl.Manager                            // the program's
		render func(*corev1.ConfigMap) []client.Object // the controller's own
	)
	tracker, err := applyset.New(mgr, "my-operator", applyset.Config{})
	if err != nil {
		log.Fatal(err)
	}
	err = ctrl.NewControllerManagedBy(mgr).
		For(&corev1.ConfigMap{}).
		WatchesRawSource(tracker.Source(&corev1.ConfigMap{})).
		Complete(reconcile.AsReconciler(mgr.GetClient(), reconciler(func(ctx context.Context, parent *corev1.ConfigMap) error {
			dropped, err := applyAndTrack(ctx, tracker, parent, render(parent))
			fmt.Println(len(dropped), "members are no longer desired")
			return err
		})))
	if err != nil {
		log.Fatal(err)
	}
}

type reconciler func(context.Context, *corev1.ConfigMap) error

func (r reconciler) Reconcile(ctx context.Context, parent *corev1.ConfigMap) (reconcile.Result, error) {
	return reconcile.Result{}, r(ctx, parent)
}
