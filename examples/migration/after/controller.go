// Package after is the operator with reconcilekit. It takes over from package before, and can be rolled back to it.
package after

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/examples/migration/api"
	"github.com/reconcilekit/reconcilekit/examples/migration/render"
)

// Reconciler reconciles Databases.
type Reconciler struct {
	client.Client
	Kit *reconcilekit.Kit
}

// Setup adds the controller to mgr.
func Setup(mgr ctrl.Manager) error {
	kit, err := reconcilekit.New(mgr, "database-operator", reconcilekit.Config{})
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&api.Database{}).WatchesRawSource(kit.Source(&api.Database{})).
		Complete(&Reconciler{Client: mgr.GetClient(), Kit: kit})
}

var monitors = render.ServiceMonitorKind.GroupKind()

var options = reconcilekit.Options{
	Collect:          true, // no finalizer, so the earlier version can still delete a Database
	PruneWhenApplied: true,
	Apply: applyset.Options{
		OptionalKinds: []schema.GroupKind{monitors},
		Takeover: applyset.Takeover{
			Managers:         []string{"manager"},
			Kinds:            []schema.GroupKind{{Group: "apps", Kind: "StatefulSet"}, {Kind: "Service"}, {Kind: "ConfigMap"}, {Kind: "Secret"}, monitors},
			AllChildren:      true,
			KeepPodTemplates: true,
		},
	},
	Generate: func(context.Context, client.Object) (map[string][]byte, error) { return render.Credentials(), nil },
}

// Reconcile brings a Database's children in line with its spec.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	db := &api.Database{}
	if err := r.Get(ctx, req.NamespacedName, db); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	read := db.DeepCopy()
	if !db.DeletionTimestamp.IsZero() {
		res, err := r.Kit.Teardown(ctx, db, options)
		return r.Kit.Finish(ctx, read, db, res, err)
	}
	res, err := r.Kit.Sync(ctx, db, children(db), options)
	return r.Kit.Finish(ctx, read, db, res, err)
}

func children(db *api.Database) []client.Object {
	secret := render.Secret(db)
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, reconcilekit.GenerateAnnotation, "1")
	all := []client.Object{secret, render.ConfigMap(db), render.PeerService(db), render.ClientService(db), render.StatefulSet(db)}
	if db.Spec.Metrics {
		all = append(all, render.MetricsService(db), render.ServiceMonitor(db))
	}
	return all
}
