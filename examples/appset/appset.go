package main

import (
	"context"
	"errors"
	"fmt"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/reconcilekit/reconcilekit/examples/internal/operator"
	"github.com/reconcilekit/reconcilekit/ownerref"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

type setReconciler struct {
	client.Client
	owners ownerref.Owners
}

func (r *setReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	set := &AppSet{}
	if err := r.Get(ctx, req.NamespacedName, set); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if set.DeletionTimestamp != nil {
		return ctrl.Result{}, nil // the Apps have native references, so the garbage collector removes them
	}
	read := operator.Copy(&set.Status)
	outcome, err := r.sync(ctx, set)
	set.Status.SetCondition("Ready", set, outcome, err)
	return operator.Finish(ctx, r, set, read, &set.Status, outcome, err)
}

func (r *setReconciler) sync(ctx context.Context, set *AppSet) (report.Status, error) {
	apps, err := generate(ctx, r, set)
	if err != nil {
		return report.Status{}, err // an App that is missing from a short list would be deleted
	}
	var desired []client.Object
	for _, app := range apps {
		desired = append(desired, app)
		err = errors.Join(err, r.write(ctx, set, app))
	}
	if err != nil {
		return report.Status{}, err
	}

	live, err := r.owners.List(ctx, r, set, &operator.List[App]{}, client.InNamespace(set.Namespace))
	if err != nil {
		return report.Status{}, err
	}
	pruned, err := prune.Run(ctx, r, set, desired, live, prune.Options{
		AllowEmpty:    set.Spec.AllowEmpty,
		OwnFinalizers: []string{undeploy},
	})
	return pruned.Status(), err
}

// write creates or updates one App.
func (r *setReconciler) write(ctx context.Context, set *AppSet, want *App) error {
	app := &App{ObjectMeta: want.ObjectMeta}
	action, err := controllerutil.CreateOrUpdate(ctx, r, app, func() error {
		switch {
		case app.UID != "" && !r.owners.Has(set, app):
			return errors.New("it exists and does not belong to this AppSet")
		case app.DeletionTimestamp != nil:
			return errors.New("it is being deleted, and will be made again once it is gone")
		}
		app.Spec = want.Spec
		controllerutil.AddFinalizer(app, undeploy)
		return r.owners.Set(set, app)
	})
	if err != nil {
		return fmt.Errorf("write App %s: %w", client.ObjectKeyFromObject(want), err)
	}
	logWrite(ctx, action, "App", app)
	return nil
}

// logWrite is silent about an object that was right already.
func logWrite(ctx context.Context, action controllerutil.OperationResult, kind string, obj client.Object) {
	if action != controllerutil.OperationResultNone {
		ctrl.LoggerFrom(ctx).Info("Wrote "+kind, "action", action, "object", client.ObjectKeyFromObject(obj).String())
	}
}

// readersOf finds the AppSets that take entries from a ConfigMap.
func (r *setReconciler) readersOf(ctx context.Context, configMap client.Object) []ctrl.Request {
	sets := &operator.List[AppSet]{}
	if err := r.List(ctx, sets, client.InNamespace(configMap.GetNamespace())); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list AppSets", "namespace", configMap.GetNamespace())
	}
	var requests []ctrl.Request
	for _, set := range sets.Items {
		if set.Spec.EntriesFrom == configMap.GetName() {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&set)})
		}
	}
	return requests
}
