// Command appset is an operator that makes one App for each entry of an AppSet.
// It shows packages prune and ownerref beside a plain CreateOrUpdate.
package main

import (
	"errors"
	"flag"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/reconcilekit/reconcilekit/examples/internal/operator"
	"github.com/reconcilekit/reconcilekit/ownerref"
)

func main() {
	flag.Parse()
	operator.Main(addTypes, ctrl.Options{}, setup)
}

func setup(mgr ctrl.Manager) error {
	sets := &setReconciler{Client: mgr.GetClient(), owners: ownerref.Owners{Client: mgr.GetClient()}}
	return errors.Join(
		ctrl.NewControllerManagedBy(mgr).For(&AppSet{}).
			Watches(&App{}, sets.owners.Handler(&AppSet{})).
			Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(sets.readersOf)).
			Complete(sets),
		ctrl.NewControllerManagedBy(mgr).For(&App{}).
			Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(appOf)).
			Complete(&appReconciler{Client: mgr.GetClient(), live: mgr.GetAPIReader()}),
	)
}
