package inputs_test

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/inputs"
)

func setUp(mgr manager.Manager) error {
	tracker, err := inputs.New(mgr, inputs.Config{})
	if err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).
		For(&corev1.Service{}).
		WatchesRawSource(tracker.Source(&corev1.Service{})).
		Complete(reconcile.AsReconciler(mgr.GetClient(), &certificates{tracker}))
}

type certificates struct{ tracker *inputs.Tracker }

func (r *certificates) Reconcile(ctx context.Context, service *corev1.Service) (reconcile.Result, error) {
	defer r.tracker.Sweep(service)
	key := client.ObjectKey{Namespace: service.Namespace, Name: service.Name + "-tls"}
	err := r.tracker.Reader(service).Get(ctx, key, &corev1.Secret{})
	return reconcile.Result{}, client.IgnoreNotFound(err) // its creation wakes the Service
}

// A controller for Services runs again when a Service's certificate appears or changes.
func Example() { _ = setUp }
