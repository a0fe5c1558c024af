// Package after is the operator with a Kit. It takes over from package before or small, and can be rolled back to either.
package after

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/examples/migration/api"
	"github.com/reconcilekit/reconcilekit/examples/migration/render"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/workloads"
)

// Reconciler reconciles Databases.
type Reconciler struct {
	client.Client
	Kit *reconcilekit.Kit
}

// Setup adds the controller to mgr.
func Setup(mgr ctrl.Manager) error {
	kit, err := reconcilekit.New(mgr, "database-operator", reconcilekit.Config{Checks: workloads.Explain(mgr.GetAPIReader())})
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
	RestartOnChange:  true,
	GrowVolumes:      true,
	Apply: applyset.Options{
		OptionalKinds: []schema.GroupKind{monitors},
		Takeover: applyset.Takeover{
			Managers: []string{"manager"},
			Kinds: []schema.GroupKind{
				{Group: "apps", Kind: "StatefulSet"}, {Kind: "Service"}, {Kind: "ConfigMap"}, {Kind: "Secret"}, monitors,
			},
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
	ca := &corev1.Secret{}
	if db.Spec.CASecret != "" { // its creation or rotation brings another Reconcile
		key := client.ObjectKey{Namespace: db.Namespace, Name: db.Spec.CASecret}
		if err := r.Kit.Inputs(db).Get(ctx, key, ca); client.IgnoreNotFound(err) != nil {
			return r.Kit.Finish(ctx, read, db, reconcilekit.Result{}, err)
		}
	}
	opts := options
	opts.Apply.BeforeChange = func(_ context.Context, change report.Change) (report.Status, error) {
		allowed := change.RestartReason == "" || !db.Spec.HoldRestarts
		return report.Status{Done: allowed, Message: "spec.holdRestarts is set, and " + change.RestartReason}, nil
	}
	res, err := r.Kit.Sync(ctx, db, children(db, ca.Data["ca.crt"]), opts)
	return r.Kit.Finish(ctx, read, db, res, err)
}

func children(db *api.Database, ca []byte) []client.Object {
	secret := render.Secret(db)
	secret.Annotations = map[string]string{reconcilekit.GenerateAnnotation: "1", reconcilekit.ManagedKeysAnnotation: "host,ca.crt"}
	secret.StringData = map[string]string{"host": db.Name + "." + db.Namespace + ".svc", "ca.crt": string(ca)}
	all := []client.Object{secret, render.ConfigMap(db), render.PeerService(db), render.ClientService(db), render.StatefulSet(db)}
	if db.Spec.Metrics {
		all = append(all, render.MetricsService(db), render.ServiceMonitor(db))
	}
	return all
}
