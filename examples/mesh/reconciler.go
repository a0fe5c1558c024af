package main

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/examples/internal/operator"
	"github.com/reconcilekit/reconcilekit/examples/mesh/remote"
	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/report"
)

const (
	remoteFinalizer   = group + "/remote"
	contentsFinalizer = group + "/contents"

	// The external API has no watch, so it is polled.
	resync = time.Minute
	soon   = 2 * time.Second
)

// reconciler mirrors the resources of one kind.
type reconciler struct {
	client.Client
	live client.Reader
	api  remote.Client
	kind resource
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	obj := r.kind.DeepCopyObject().(resource)
	err := r.Get(ctx, req.NamespacedName, obj)
	if err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	read := operator.Copy(obj.status())
	var outcome report.Status
	if obj.GetDeletionTimestamp() == nil {
		outcome, err = r.mirror(ctx, obj)
	} else if err = operator.Confirm(ctx, r.live, obj); err == nil {
		// Only a Mesh has the first finalizer; the others skip that step.
		outcome, err = finalizer.Run(ctx, r, obj,
			finalizer.Step{Name: contentsFinalizer, Run: func(ctx context.Context) (report.Status, error) {
				return deleteContents(ctx, r, obj)
			}},
			finalizer.Step{Name: remoteFinalizer, Run: func(ctx context.Context) (report.Status, error) {
				return r.deleteRemote(ctx, obj)
			}},
		)
	}
	active := operator.Condition("Active", obj, outcome, err)
	if err != nil && !errors.Is(err, remote.ErrInvalid) {
		active.Status = metav1.ConditionUnknown // with no answer, the remote object may or may not be there
	}
	meta.SetStatusCondition(&obj.status().Conditions, active)
	return operator.Finish(ctx, r, obj, read, obj.status(), outcome, err)
}

func (r *reconciler) mirror(ctx context.Context, obj resource) (report.Status, error) {
	names := []string{remoteFinalizer}
	if _, isMesh := obj.(*Mesh); isMesh {
		names = append(names, contentsFinalizer)
	} else {
		mesh := &Mesh{}
		err := r.Get(ctx, client.ObjectKey{Namespace: obj.GetNamespace(), Name: obj.mesh()}, mesh)
		if err != nil || mesh.DeletionTimestamp != nil {
			return report.Status{Message: "Mesh " + obj.mesh() + " is missing or being deleted"}, client.IgnoreNotFound(err)
		}
	}
	// The finalizer comes first: a Put that fails may still have gone through.
	if err := finalizer.Add(ctx, r, obj, names...); err != nil {
		return report.Status{}, err
	}
	path, content := obj.remote()
	err := r.api.Put(ctx, path, content)
	if errors.Is(err, remote.ErrNotFound) {
		return report.Status{Message: err.Error(), RetryAfter: soon}, nil
	}
	return report.Status{Done: err == nil, RetryAfter: resync}, err
}

func (r *reconciler) deleteRemote(ctx context.Context, obj resource) (report.Status, error) {
	path, _ := obj.remote()
	switch err := r.api.Delete(ctx, path); {
	case err == nil, errors.Is(err, remote.ErrNotFound): // gone already, or never made
		return report.Status{Done: true}, nil
	case errors.Is(err, remote.ErrNotEmpty): // what no resource stands for is not ours to delete
		return report.Status{Message: err.Error(), RetryAfter: soon}, nil
	default:
		return report.Status{}, err
	}
}
