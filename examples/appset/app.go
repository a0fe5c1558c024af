package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/reconcilekit/reconcilekit/examples/internal/operator"
	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/report"
)

const (
	// undeploy is the finalizer that makes an App's deletion cascade to its
	// ConfigMap. An owner reference would too, but could not be skipped.
	undeploy = group + "/undeploy"
	// deployedBy is the annotation that names a ConfigMap's App.
	deployedBy = group + "/app"
)

// appReconciler gives the children's finalizer something to do.
type appReconciler struct {
	client.Client
	live client.Reader
}

func (r *appReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	app := &App{}
	if err := r.Get(ctx, req.NamespacedName, app); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if app.DeletionTimestamp == nil {
		return ctrl.Result{}, r.deploy(ctx, app)
	}
	_, err := finalizer.Run(ctx, r, app, finalizer.Step{Name: undeploy, Run: func(ctx context.Context) (report.Status, error) {
		return report.Status{Done: true}, r.undeploy(ctx, app)
	}})
	if errors.Is(err, report.ErrStale) {
		err = nil // the newer version brings an event of its own
	}
	return ctrl.Result{}, err
}

// appOf wakes the App that a ConfigMap is named after, so that an edit or a deletion is undone.
func appOf(_ context.Context, configMap client.Object) []ctrl.Request {
	return []ctrl.Request{{NamespacedName: client.ObjectKeyFromObject(configMap)}}
}

func (r *appReconciler) deploy(ctx context.Context, app *App) error {
	deployed := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Name}}
	action, err := controllerutil.CreateOrUpdate(ctx, r, deployed, func() error {
		if deployed.UID != "" && deployed.Annotations[deployedBy] != app.Name {
			return fmt.Errorf("ConfigMap %s exists and was not deployed by this App", client.ObjectKeyFromObject(deployed))
		}
		metav1.SetMetaDataAnnotation(&deployed.ObjectMeta, deployedBy, app.Name)
		deployed.Data = app.Spec.Data
		return nil
	})
	logWrite(ctx, action, "ConfigMap", deployed)
	return err
}

func (r *appReconciler) undeploy(ctx context.Context, app *App) error {
	if err := operator.Confirm(ctx, r.live, app); err != nil {
		return err
	}
	deployed := &corev1.ConfigMap{}
	// The cache may not have seen the ConfigMap yet, and there is no second chance.
	err := r.live.Get(ctx, client.ObjectKeyFromObject(app), deployed)
	if err == nil && deployed.Annotations[deployedBy] == app.Name {
		err = r.Delete(ctx, deployed, client.Preconditions{UID: &deployed.UID})
	}
	return client.IgnoreNotFound(err)
}
