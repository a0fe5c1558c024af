// Package before is the operator as it first shipped: CreateOrUpdate and ownerRefs, with no reconcilekit.
package before

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/reconcilekit/reconcilekit/examples/migration/api"
	"github.com/reconcilekit/reconcilekit/examples/migration/render"
)

// Reconciler reconciles Databases.
type Reconciler struct {
	client.Client
}

// Setup adds the controller to mgr.
func Setup(mgr ctrl.Manager) error {
	// A kubebuilder project writes as "manager", which is the name of its binary.
	r := &Reconciler{Client: client.WithFieldOwner(mgr.GetClient(), "manager")}
	return ctrl.NewControllerManagedBy(mgr).For(&api.Database{}).
		Owns(&appsv1.StatefulSet{}).Owns(&corev1.Service{}).Owns(&corev1.ConfigMap{}).Owns(&corev1.Secret{}).
		Complete(r)
}

// Reconcile brings a Database's children in line with its spec.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	db := &api.Database{}
	if err := r.Get(ctx, req.NamespacedName, db); err != nil || !db.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	read := db.DeepCopy()
	set, err := r.reconcileChildren(ctx, db)
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, ObservedGeneration: db.Generation}
	switch {
	case err != nil:
		ready.Reason, ready.Message = "Failed", err.Error()
	case set.Status.ObservedGeneration < set.Generation || set.Status.ReadyReplicas < db.Spec.Replicas:
		ready.Reason, ready.Message = "Progressing", fmt.Sprintf("%d of %d replicas are ready", set.Status.ReadyReplicas, db.Spec.Replicas)
	default:
		ready.Status, ready.Reason = metav1.ConditionTrue, "Ready"
	}
	meta.SetStatusCondition(&db.Status.Conditions, ready)
	db.Status.ObservedGeneration = db.Generation
	if !equality.Semantic.DeepEqual(read.Status, db.Status) {
		err = errors.Join(err, r.Status().Patch(ctx, db, client.MergeFrom(read)))
	}
	return ctrl.Result{}, err
}

func (r *Reconciler) reconcileChildren(ctx context.Context, db *api.Database) (*appsv1.StatefulSet, error) {
	secret := render.Secret(db)
	err := r.ensure(ctx, db, secret, func() {
		if len(secret.Data) == 0 {
			secret.Data = render.Credentials()
		}
	})
	if err != nil {
		return nil, err
	}
	config, restart := render.ConfigMap(db), false
	err = r.ensure(ctx, db, config, func() {
		want := render.ConfigMap(db).Data
		restart, config.Data = !maps.Equal(config.Data, want), want
	})
	if err != nil {
		return nil, err
	}
	for _, service := range []*corev1.Service{render.PeerService(db), render.ClientService(db)} {
		if err := r.reconcileService(ctx, db, service); err != nil {
			return nil, err
		}
	}
	set, err := r.reconcileStatefulSet(ctx, db, restart)
	if err != nil {
		return nil, err
	}
	return set, r.reconcileMetrics(ctx, db)
}

func (r *Reconciler) reconcileService(ctx context.Context, db *api.Database, service *corev1.Service) error {
	want := service.DeepCopy()
	return r.ensure(ctx, db, service, func() {
		service.Spec.Selector, service.Spec.Ports = want.Spec.Selector, want.Spec.Ports
	})
}

func (r *Reconciler) reconcileStatefulSet(ctx context.Context, db *api.Database, restart bool) (*appsv1.StatefulSet, error) {
	set, want := render.StatefulSet(db), render.StatefulSet(db)
	return set, r.ensure(ctx, db, set, func() {
		set.Spec.Replicas = want.Spec.Replicas
		// The server adds defaults, so a plain comparison would update on every pass.
		if !equality.Semantic.DeepDerivative(want.Spec.Template.Spec, set.Spec.Template.Spec) {
			set.Spec.Template.Spec = want.Spec.Template.Spec
		}
		if restart {
			now := time.Now().Format(time.RFC3339Nano)
			metav1.SetMetaDataAnnotation(&set.Spec.Template.ObjectMeta, "migration.example.com/restarted-at", now)
		}
	})
}

func (r *Reconciler) reconcileMetrics(ctx context.Context, db *api.Database) error {
	service, monitor := render.MetricsService(db), render.ServiceMonitor(db)
	if !db.Spec.Metrics {
		return errors.Join(r.remove(ctx, db, monitor), r.remove(ctx, db, service))
	}
	if err := r.reconcileService(ctx, db, service); err != nil {
		return err
	}
	err := r.ensure(ctx, db, monitor, func() { monitor.Object["spec"] = render.ServiceMonitor(db).Object["spec"] })
	if meta.IsNoMatchError(err) {
		return nil // the Prometheus operator is not installed
	}
	return err
}

// ensure creates obj as it is, or reads it and updates what mutate changes.
func (r *Reconciler) ensure(ctx context.Context, db *api.Database, obj client.Object, mutate func()) error {
	want := maps.Clone(obj.GetLabels())
	_, err := controllerutil.CreateOrUpdate(ctx, r.Client, obj, func() error {
		mutate()
		obj.SetLabels(labels.Merge(obj.GetLabels(), want))
		return ctrl.SetControllerReference(db, obj, r.Scheme())
	})
	if err != nil {
		return fmt.Errorf("reconciling %T %s: %w", obj, obj.GetName(), err)
	}
	return nil
}

// remove deletes obj if db controls it.
func (r *Reconciler) remove(ctx context.Context, db *api.Database, obj client.Object) error {
	err := r.Get(ctx, client.ObjectKeyFromObject(obj), obj)
	if err == nil && metav1.IsControlledBy(obj, db) {
		err = r.Delete(ctx, obj)
	}
	if meta.IsNoMatchError(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}
