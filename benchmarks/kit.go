package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/report"
)

func startKit(ctx context.Context, s setting) (process, error) {
	o, err := newOperator(s, labels.Set{parentLabel: "true"})
	if err != nil {
		return nil, err
	}
	k, err := reconcilekit.New(o.mgr, s.name, reconcilekit.Config{Concurrency: concurrency})
	if err != nil {
		return nil, err
	}
	var opts reconcilekit.Options
	opts.Prune.Propagation, opts.Order.NoWait = s.propagation, s.noWait

	o.pass = func(ctx context.Context, parent *corev1.ConfigMap, desired []client.Object) (bool, reconcile.Result, error) {
		if !parent.DeletionTimestamp.IsZero() {
			res, err := k.Teardown(ctx, parent, opts)
			return res.Done(), res.Requeue(), err
		}
		res, err := k.Sync(ctx, parent, desired, opts)
		finished := len(res.Entries) == len(desired) && (res.Done() || justCreated(res.Entries))
		return finished, res.Requeue(), err
	}
	return o, o.start(ctx, builder.ControllerManagedBy(o.mgr).WatchesRawSource(k.Source(&corev1.ConfigMap{})))
}

// justCreated ends a first apply, in which no contender waits for the Deployments.
// Any other pass must report Ready.
func justCreated(entries report.Entries) bool {
	for _, e := range entries {
		if e.Action != report.Created {
			return false
		}
	}
	return true
}
