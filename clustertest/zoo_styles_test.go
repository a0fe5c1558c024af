package clustertest_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// These controllers are correct, and written as most are: they read from the cache, and take no care to save a write.

type penFunc func(ctx context.Context, c client.Client, pen *Pen) (reconcile.Result, error)

func (f penFunc) on(mgr manager.Manager) reconcile.Reconciler {
	return reconcile.AsReconciler(mgr.GetClient(), penReconciler{mgr.GetClient(), f})
}

type penReconciler struct {
	client client.Client
	do     penFunc
}

func (r penReconciler) Reconcile(ctx context.Context, pen *Pen) (reconcile.Result, error) {
	return r.do(ctx, r.client, pen)
}

func ensureMenu(ctx context.Context, c client.Client, pen *Pen) (controllerutil.OperationResult, error) {
	menu := configMap(pen.Namespace, pen.Name)
	return controllerutil.CreateOrUpdate(ctx, c, menu, func() error {
		menu.Data = map[string]string{"food": pen.Spec.Food, "animals": strings.Join(pen.Spec.Animals, ",")}
		return controllerutil.SetControllerReference(pen, menu, c.Scheme())
	})
}

// tutorial sets the controller reference in each mutate, and updates the status on every pass.
func tutorial(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).For(&Pen{}).Owns(&appsv1.Deployment{}).Owns(&corev1.ConfigMap{}).
		Complete(penFunc(func(ctx context.Context, c client.Client, pen *Pen) (reconcile.Result, error) {
			if _, err := ensureMenu(ctx, c, pen); err != nil {
				return reconcile.Result{}, err
			}
			web, labels := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: pen.Namespace, Name: pen.Name}}, map[string]string{penLabel: pen.Name}
			_, err := controllerutil.CreateOrUpdate(ctx, c, web, func() error {
				web.Spec.Replicas, web.Spec.Selector = ptr.To(int32(len(pen.Spec.Animals))), &metav1.LabelSelector{MatchLabels: labels}
				web.Spec.Template.Labels = labels
				web.Spec.Template.Spec.Containers = []corev1.Container{{Name: "main", Image: "feeder:" + pen.Spec.Food}}
				return controllerutil.SetControllerReference(pen, web, c.Scheme())
			})
			if err != nil {
				return reconcile.Result{}, err
			}
			pen.Status = PenStatus{ObservedGeneration: pen.Generation, Note: strconv.Itoa(int(web.Status.ReadyReplicas)) + " ready"}
			return reconcile.Result{}, c.Status().Update(ctx, pen)
		}).on(mgr))
}

// applier sends a server-side apply for each child on every pass.
func applier(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).For(&Pen{}).Owns(&corev1.ConfigMap{}).
		Complete(penFunc(func(ctx context.Context, c client.Client, pen *Pen) (reconcile.Result, error) {
			owner := metav1ac.OwnerReference().WithAPIVersion("zoo.reconcilekit.io/v1").WithKind("Pen").WithName(pen.Name).WithUID(pen.UID).WithController(true)
			for _, animal := range pen.Spec.Animals {
				child := corev1ac.ConfigMap(pen.Name+"-"+animal, pen.Namespace).WithOwnerReferences(owner).
					WithLabels(map[string]string{animalLabel: animal}).WithData(map[string]string{"food": pen.Spec.Food})
				if err := c.Apply(ctx, child, client.FieldOwner("applier"), client.ForceOwnership); err != nil {
					return reconcile.Result{}, err
				}
			}
			var children corev1.ConfigMapList
			err := c.List(ctx, &children, client.InNamespace(pen.Namespace))
			for _, child := range children.Items {
				if err == nil && metav1.IsControlledBy(&child, pen) && !slices.Contains(pen.Spec.Animals, child.Labels[animalLabel]) {
					err = client.IgnoreNotFound(c.Delete(ctx, &child))
				}
			}
			return reconcile.Result{}, err
		}).on(mgr))
}

// clockwatcher looks every minute, and stores when it did.
func clockwatcher(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).For(&Pen{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).Owns(&corev1.ConfigMap{}).
		Complete(penFunc(func(ctx context.Context, c client.Client, pen *Pen) (reconcile.Result, error) {
			if _, err := ensureMenu(ctx, c, pen); err != nil {
				return reconcile.Result{}, err
			}
			pen.Status = PenStatus{ObservedGeneration: pen.Generation, Note: strconv.FormatInt(time.Now().UnixNano(), 10)}
			return reconcile.Result{RequeueAfter: time.Minute}, c.Status().Update(ctx, pen)
		}).on(mgr))
}

// migrator runs a Job once for each food, and leaves the Jobs that have finished.
func migrator(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).For(&Pen{}).Owns(&batchv1.Job{}).Owns(&corev1.ConfigMap{}).
		Complete(penFunc(func(ctx context.Context, c client.Client, pen *Pen) (reconcile.Result, error) {
			if pen.Status.Note != pen.Spec.Food {
				job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: pen.Namespace, Name: pen.Name + "-" + pen.Spec.Food}}
				err := c.Get(ctx, client.ObjectKeyFromObject(job), job)
				if apierrors.IsNotFound(err) {
					job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
					runs(&job.Spec.Template.Spec, "migrate:"+pen.Spec.Food)
					if err = controllerutil.SetControllerReference(pen, job, c.Scheme()); err == nil {
						err = c.Create(ctx, job)
					}
				}
				if err != nil || job.Status.Succeeded == 0 {
					return reconcile.Result{}, err
				}
				pen.Status.Note = pen.Spec.Food
				if err := c.Status().Update(ctx, pen); err != nil {
					return reconcile.Result{}, err
				}
			}
			_, err := ensureMenu(ctx, c, pen)
			return reconcile.Result{}, err
		}).on(mgr))
}

// restarter stamps the time on the Pod template when the food changes, as kubectl rollout restart does.
func restarter(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).For(&Pen{}).Owns(&appsv1.Deployment{}).Owns(&corev1.ConfigMap{}).
		Complete(penFunc(func(ctx context.Context, c client.Client, pen *Pen) (reconcile.Result, error) {
			if _, err := ensureMenu(ctx, c, pen); err != nil {
				return reconcile.Result{}, err
			}
			web, labels := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: pen.Namespace, Name: pen.Name}}, map[string]string{penLabel: pen.Name}
			_, err := controllerutil.CreateOrPatch(ctx, c, web, func() error {
				if web.UID != "" && web.Annotations["food"] != pen.Spec.Food {
					web.Spec.Template.Annotations = map[string]string{"kubectl.kubernetes.io/restartedAt": time.Now().Format(time.RFC3339)}
				}
				web.Annotations = map[string]string{"food": pen.Spec.Food}
				web.Spec.Selector, web.Spec.Template.Labels = &metav1.LabelSelector{MatchLabels: labels}, labels
				runs(&web.Spec.Template.Spec, "feeder:1")
				return controllerutil.SetControllerReference(pen, web, c.Scheme())
			})
			return reconcile.Result{}, err
		}).on(mgr))
}
