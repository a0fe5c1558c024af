package main

import (
	"context"
	"time"

	"github.com/fluxcd/pkg/ssa"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type flux struct {
	stateless
	setting
	manager *ssa.ResourceManager
}

func startFlux(_ context.Context, s setting) (process, error) {
	c, err := client.New(s.link.config(), client.Options{})
	if err != nil {
		return nil, err
	}
	// The poller is only for readiness, which no contender waits for.
	manager := ssa.NewResourceManager(c, nil, ssa.Owner{Field: s.name, Group: "bench.reconcilekit.io"})
	manager.SetConcurrency(concurrency)
	return flux{setting: s, manager: manager}, nil
}

func (f flux) apply(w workload) (action, error) {
	objs, err := w.manifests()
	f.manager.SetOwnerLabels(objs, w.name, w.namespace)
	return func(ctx context.Context) error {
		changes, err := f.manager.ApplyAll(ctx, objs, ssa.DefaultApplyOptions())
		if err != nil {
			return err
		}
		return expectCount("entries in the change set", len(changes.Entries), w.members)
	}, err
}

func (f flux) teardown(w workload) (action, error) {
	objs, err := w.manifests()
	opts := ssa.DeleteOptions{PropagationPolicy: f.propagation, Inclusions: f.manager.GetOwnerLabels(w.name, w.namespace)}
	return func(ctx context.Context) error {
		if _, err := f.manager.DeleteAll(ctx, objs, opts); err != nil {
			return err
		}
		return f.manager.WaitForTermination(objs, ssa.WaitOptions{Interval: 20 * time.Millisecond, Timeout: stepTimeout})
	}, err
}
