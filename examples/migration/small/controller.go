// Package small is the operator with packages apply, waves and prune. It takes over from package before, and can be rolled back to it.
package small

import (
	"context"
	"errors"
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/reconcilekit/reconcilekit/examples/migration/api"
	"github.com/reconcilekit/reconcilekit/examples/migration/render"

	"github.com/reconcilekit/reconcilekit/apply"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// Reconciler reconciles Databases.
type Reconciler struct {
	client.Client
}

// Setup adds the controller to mgr.
func Setup(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).For(&api.Database{}).
		Owns(&appsv1.StatefulSet{}).Owns(&corev1.Service{}).Owns(&corev1.ConfigMap{}).Owns(&corev1.Secret{}).
		Complete(&Reconciler{Client: mgr.GetClient()})
}

// Reconcile brings a Database's children in line with its spec.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	db := &api.Database{}
	if err := r.Get(ctx, req.NamespacedName, db); err != nil || !db.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	read := db.DeepCopy()
	entries, err := r.reconcileChildren(ctx, db)
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, ObservedGeneration: db.Generation}
	switch {
	case errors.Is(err, report.ErrStale):
		return ctrl.Result{RequeueAfter: time.Second}, nil
	case err != nil:
		ready.Reason, ready.Message = "Failed", err.Error()
	case !entries.Done():
		ready.Reason, ready.Message = "Progressing", entries.Status().Message
	default:
		ready.Status, ready.Reason = metav1.ConditionTrue, "Ready"
	}
	meta.SetStatusCondition(&db.Status.Conditions, ready)
	db.Status.ObservedGeneration = db.Generation
	if !equality.Semantic.DeepEqual(read.Status, db.Status) {
		err = errors.Join(err, r.Status().Patch(ctx, db, client.MergeFrom(read)))
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: entries.Status().RetryAfter}, nil
}

var options = apply.Options{Manager: "database-operator", OldManagers: []string{"manager"}}

func (r *Reconciler) reconcileChildren(ctx context.Context, db *api.Database) (report.Entries, error) {
	desired, kinds, err := r.children(db)
	if err != nil {
		return nil, err
	}
	plan, err := waves.Sort(r.Scheme(), desired, waves.Options{})
	if err != nil {
		return nil, err
	}
	applied, err := plan.Apply(ctx, nil, func(ctx context.Context, obj client.Object) (controllerutil.OperationResult, error) {
		if config, ok := obj.(*corev1.ConfigMap); ok {
			return r.applyConfig(ctx, db, config)
		}
		return apply.Object(ctx, r.Client, db, obj, options)
	})
	if err != nil {
		return applied, err
	}
	// Like the earlier version, it does not wait for the Pods before it deletes.
	pruned, err := prune.Owned(ctx, r.Client, db, desired, kinds, prune.Options{})
	return append(applied, pruned...), err
}

// children also returns each kind that a child can have on this cluster.
func (r *Reconciler) children(db *api.Database) (desired []client.Object, kinds []client.ObjectList, _ error) {
	secret := render.Secret(db)
	secret.Data = render.Credentials()
	secret.Annotations = map[string]string{"reconcilekit.io/ignore-fields": "data"} // only the first password is stored
	desired = []client.Object{secret, render.ConfigMap(db), render.PeerService(db), render.ClientService(db), render.StatefulSet(db)}
	kinds = []client.ObjectList{&appsv1.StatefulSetList{}, &corev1.ServiceList{}, &corev1.ConfigMapList{}, &corev1.SecretList{}}
	if db.Spec.Metrics {
		desired = append(desired, render.MetricsService(db))
	}

	monitor := render.ServiceMonitorKind
	if _, err := r.RESTMapper().RESTMapping(monitor.GroupKind(), monitor.Version); meta.IsNoMatchError(err) {
		return desired, kinds, nil // the Prometheus operator is not installed
	} else if err != nil {
		return nil, nil, err
	}
	monitors := &unstructured.UnstructuredList{}
	monitors.SetGroupVersionKind(monitor.GroupVersion().WithKind(monitor.Kind + "List"))
	if db.Spec.Metrics {
		desired = append(desired, render.ServiceMonitor(db))
	}
	return desired, append(kinds, monitors), nil
}

// applyConfig keeps the earlier version's restart. It compares the data, because
// apply.Object also reports an update when it only takes the ConfigMap over.
func (r *Reconciler) applyConfig(ctx context.Context, db *api.Database, config *corev1.ConfigMap) (controllerutil.OperationResult, error) {
	old := &corev1.ConfigMap{}
	if err := r.Get(ctx, client.ObjectKeyFromObject(config), old); client.IgnoreNotFound(err) != nil {
		return controllerutil.OperationResultNone, err
	}
	op, err := apply.Object(ctx, r.Client, db, config, options)
	if err != nil || op != controllerutil.OperationResultUpdated || maps.Equal(old.Data, config.Data) {
		return op, err
	}
	set := render.StatefulSet(db)
	unstamped := client.MergeFrom(set.DeepCopy())
	metav1.SetMetaDataAnnotation(&set.Spec.Template.ObjectMeta, "migration.example.com/restarted-at", time.Now().Format(time.RFC3339Nano))
	// Under the name "manager", the stamp would be taken for a leftover.
	return op, client.IgnoreNotFound(r.Patch(ctx, set, unstamped, client.FieldOwner("database-operator-restart")))
}
