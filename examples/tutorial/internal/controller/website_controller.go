package controller

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit"
	webv1 "github.com/reconcilekit/reconcilekit/examples/tutorial/api/v1"
)

// WebsiteReconciler keeps each Website's objects as render describes them.
type WebsiteReconciler struct {
	client.Client
	Scheme *runtime.Scheme
	kit    *reconcilekit.Kit
}

// +kubebuilder:rbac:groups=web.example.com,resources=websites,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=web.example.com,resources=websites/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=configmaps;services,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=get;list;watch;create;patch;delete

// Reconcile does what can be done now, and never waits.
func (r *WebsiteReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	site := &webv1.Website{}
	if err := r.Get(ctx, req.NamespacedName, site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	read := site.DeepCopy()
	if !site.DeletionTimestamp.IsZero() {
		res, err := r.kit.Teardown(ctx, site, reconcilekit.Options{})
		return r.kit.Finish(ctx, read, site, res, err)
	}
	res, err := r.kit.Sync(ctx, site, render(site), reconcilekit.Options{})
	return r.kit.Finish(ctx, read, site, res, err)
}

// SetupWithManager makes the Kit, and has it watch the objects that it applies.
func (r *WebsiteReconciler) SetupWithManager(mgr ctrl.Manager) (err error) {
	if r.kit, err = reconcilekit.New(mgr, "website-operator", reconcilekit.Config{}); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).
		For(&webv1.Website{}).
		WatchesRawSource(r.kit.Source(&webv1.Website{})).
		Complete(r)
}
