package main

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"
	"sigs.k8s.io/cli-utils/pkg/apply"
	"sigs.k8s.io/cli-utils/pkg/apply/event"
	"sigs.k8s.io/cli-utils/pkg/common"
	"sigs.k8s.io/cli-utils/pkg/inventory"
	"sigs.k8s.io/cli-utils/pkg/kstatus/watcher"
)

type cliUtils struct {
	stateless
	setting
	applier   *apply.Applier
	destroyer *apply.Destroyer
}

func startCLIUtils(_ context.Context, s setting) (process, error) {
	live, err := discovery.NewDiscoveryClientForConfig(s.link.config())
	if err != nil {
		return nil, err
	}
	cached := memory.NewMemCacheClient(live)
	factory := cmdutil.NewFactory(clientGetter{s.link, cached, restmapper.NewDeferredDiscoveryRESTMapper(cached)})
	inventories, err := inventory.ClusterClientFactory{StatusPolicy: inventory.StatusPolicyNone}.NewClient(factory)
	if err != nil {
		return nil, err
	}
	c := cliUtils{setting: s}
	// No contender waits for readiness, so the applier is spared its watches.
	c.applier, err = apply.NewApplierBuilder().WithFactory(factory).WithInventoryClient(inventories).
		WithStatusWatcher(watcher.BlindStatusWatcher{}).Build()
	if err != nil {
		return nil, err
	}
	c.destroyer, err = apply.NewDestroyerBuilder().WithFactory(factory).WithInventoryClient(inventories).Build()
	return c, err
}

func (c cliUtils) apply(w workload) (action, error) {
	objs, err := w.manifests()
	opts := apply.ApplierOptions{
		ServerSideOptions: common.ServerSideOptions{ServerSideApply: true, ForceConflicts: true, FieldManager: c.name},
		ReconcileTimeout:  time.Nanosecond,          // 0 would wait for ever
		InventoryPolicy:   inventory.PolicyAdoptAll, // any other reads each member first
	}
	return func(ctx context.Context) error { return drain(c.applier.Run(ctx, inventoryOf(w), objs, opts), w) }, err
}

func (c cliUtils) teardown(w workload) (action, error) {
	opts := apply.DestroyerOptions{DeletePropagationPolicy: c.propagation}
	return func(ctx context.Context) error { return drain(c.destroyer.Run(ctx, inventoryOf(w), opts), w) }, nil
}

func inventoryOf(w workload) inventory.Info {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(configMapKind)
	obj.SetNamespace(w.namespace)
	obj.SetName(w.name)
	obj.SetLabels(map[string]string{common.InventoryLabel: w.namespace})
	return inventory.WrapInventoryInfoObj(obj)
}

// drain reads a run to its end. Its failures come only as events.
func drain(events <-chan event.Event, w workload) (err error) {
	handled := 0
	for e := range events {
		err = errors.Join(err, e.ErrorEvent.Err, e.ApplyEvent.Error, e.DeleteEvent.Error)
		if e.Type == event.ApplyType && e.ApplyEvent.Status == event.ApplySuccessful ||
			e.Type == event.DeleteType && e.DeleteEvent.Status == event.DeleteSuccessful {
			handled++
		}
	}
	return errors.Join(err, expectCount("members handled", handled, w.members))
}

// clientGetter gives kubectl's factory the link, and keeps it from any kubeconfig.
type clientGetter struct {
	link      *link
	discovery discovery.CachedDiscoveryInterface
	mapper    meta.RESTMapper
}

func (g clientGetter) ToRESTConfig() (*rest.Config, error)    { return g.link.config(), nil }
func (g clientGetter) ToRESTMapper() (meta.RESTMapper, error) { return g.mapper, nil }

func (g clientGetter) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return g.discovery, nil
}

func (g clientGetter) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	return clientcmd.NewDefaultClientConfig(clientcmdapi.Config{}, &clientcmd.ConfigOverrides{})
}
