// Package operator holds the Bundle type and its controller, for the bundle
// program and the demo.
package operator

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/manifest"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/waves"
	"github.com/reconcilekit/reconcilekit/workloads"
)

// Setup adds the Bundle controller to mgr, whose scheme must have had [AddToScheme].
func Setup(mgr manager.Manager, config reconcilekit.Config) error {
	config.Checks = workloads.Explain(mgr.GetAPIReader())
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

	read := bundle.DeepCopy()
	if !bundle.DeletionTimestamp.IsZero() {
		res, err := r.kit.Teardown(ctx, bundle, options(bundle))
		return r.kit.Finish(ctx, read, bundle, res, err)
	}
	desired, err := resources(bundle)
	if err != nil { // only an edit can mend it
		return r.kit.Finish(ctx, read, bundle, reconcilekit.Result{}, reconcile.TerminalError(err))
	}
	res, err := r.kit.Sync(ctx, bundle, desired, options(bundle))
	return r.kit.Finish(ctx, read, bundle, res, err)
}

// options serves Sync and Teardown alike, as the policies are not stored.
func options(bundle *Bundle) reconcilekit.Options {
	spec := bundle.Spec
	var optional []schema.GroupKind
	for _, kind := range spec.OptionalKinds {
		optional = append(optional, schema.ParseGroupKind(kind))
	}
	return reconcilekit.Options{
		Apply:  applyset.Options{OptionalKinds: optional},
		Order:  waves.Options{Stages: spec.Stages, StuckTimeout: time.Duration(spec.StuckTimeoutSeconds) * time.Second},
		Prune:  prune.Options{AllowEmpty: spec.AllowEmpty, Orphan: spec.DeletionPolicy == "Orphan"},
		Paused: spec.Paused,

		RestartOnChange: spec.RestartOnChange,
		GrowVolumes:     spec.GrowVolumes,
		Collect:         spec.DeletionPolicy == "Collect",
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
