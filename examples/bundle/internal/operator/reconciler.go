// Package operator holds the Bundle type and its controller, for the bundle
// program and the demo.
package operator

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/manifest"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// Setup adds the Bundle controller to mgr, whose scheme must have had [AddToScheme].
func Setup(mgr manager.Manager, config reconcilekit.Config) error {
	kit, err := reconcilekit.New(mgr, "bundle-operator", config)
	if err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).
		For(&Bundle{}).
		WatchesRawSource(kit.Source(&Bundle{})).
		Complete(&reconciler{client: mgr.GetClient(), kit: kit})
}

type reconciler struct {
	client client.Client
	kit    *reconcilekit.Kit
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	bundle := &Bundle{}
	if err := r.client.Get(ctx, req.NamespacedName, bundle); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}

	var res reconcilekit.Result
	var err error
	if bundle.DeletionTimestamp.IsZero() {
		var desired []client.Object
		if desired, err = resources(bundle); err != nil {
			return reconcile.Result{}, r.refuse(ctx, bundle, err)
		}
		res, err = r.kit.Sync(ctx, bundle, desired, options(bundle))
	} else {
		res, err = r.kit.Teardown(ctx, bundle, options(bundle))
	}

	if statusErr := r.setCondition(ctx, bundle, res.Condition()); statusErr != nil {
		return reconcile.Result{}, errors.Join(err, statusErr)
	}
	if report.IsPermanent(err) && res.Entries.Status().RetryAfter == 0 { // else another member needs the retry
		err = reconcile.TerminalError(err)
	}
	return res.Requeue(), err
}

// options serves Sync and Teardown alike, as the policies are not stored.
func options(bundle *Bundle) reconcilekit.Options {
	spec := bundle.Spec
	return reconcilekit.Options{
		Order:  waves.Options{Stages: spec.Stages, StuckTimeout: time.Duration(spec.StuckTimeoutSeconds) * time.Second},
		Prune:  prune.Options{AllowEmpty: spec.AllowEmpty, Orphan: spec.DeletionPolicy == "Orphan"},
		Paused: spec.Paused,
	}
}

// resources goes through package manifest, which turns a label or annotation
// such as "wave: 2" into text. Plain decoding would lose all its neighbours.
func resources(bundle *Bundle) ([]client.Object, error) {
	var all []client.Object
	for i, raw := range bundle.Spec.Resources {
		objs, err := manifest.Read(bytes.NewReader(raw.Raw), "")
		if err != nil {
			// Only the cause: a line number in the server's JSON would tell nothing.
			return nil, fmt.Errorf("spec.resources[%d]: %w", i, errors.Unwrap(err))
		}
		all = append(all, objs...)
	}
	if len(all) == 0 && !bundle.Spec.AllowEmpty {
		// Sync would refuse it too, but in the terms of its Go option.
		return nil, errors.New("spec.resources is empty, which would delete every member; set spec.allowEmpty if that is meant")
	}
	return all, nil
}

// refuse reports a spec that cannot be read. Only an edit can mend it.
func (r *reconciler) refuse(ctx context.Context, bundle *Bundle, cause error) error {
	err := r.setCondition(ctx, bundle, metav1.Condition{
		Type: "Ready", Status: metav1.ConditionFalse, ObservedGeneration: bundle.Generation,
		Reason: "Failed", Message: cause.Error(),
	})
	if err != nil {
		return err
	}
	return reconcile.TerminalError(cause)
}

// setCondition writes only a change, and only onto the version that it was worked out from.
func (r *reconciler) setCondition(ctx context.Context, bundle *Bundle, condition metav1.Condition) error {
	before := bundle.DeepCopy()
	if !meta.SetStatusCondition(&bundle.Status.Conditions, condition) {
		return nil
	}
	err := r.client.Status().Patch(ctx, bundle, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	// A conflict means a newer version, whose event brings another pass.
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		return fmt.Errorf("writing the status of Bundle %s: %w", client.ObjectKeyFromObject(bundle), err)
	}
	return nil
}
