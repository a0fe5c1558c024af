package main

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
)

// plane is a control plane, with the chores that are no contender's work.
type plane struct {
	*clustertest.Cluster
	// namespaces were all made here. The first swept of them are empty.
	namespaces []string
	swept      int
}

func (b *bench) onNewPlane(ctx context.Context, do func(*plane) error) (err error) {
	cluster, err := clustertest.Start(ctx, clustertest.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	server, err := discovery.NewDiscoveryClientForConfig(cluster.Config())
	if err != nil {
		return err
	}
	version, err := server.ServerVersion()
	if err != nil {
		return fmt.Errorf("ask for the server's version: %w", err)
	}
	b.serverVersion = version.GitVersion
	return do(&plane{Cluster: cluster})
}

func (p *plane) newNamespace(ctx context.Context) (string, error) {
	name := fmt.Sprintf("bench-%04d", len(p.namespaces))
	if err := p.Client().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}); err != nil {
		return "", fmt.Errorf("create Namespace %s: %w", name, err)
	}
	p.namespaces = append(p.namespaces, name)
	return name, nil
}

// markReady rolls out the Deployments, as the nodes of a real cluster would.
func (p *plane) markReady(ctx context.Context, w workload) error {
	return each(ctx, w.render(), func(ctx context.Context, obj client.Object) error {
		if obj.GetObjectKind().GroupVersionKind() != deploymentKind {
			return nil
		}
		return p.MarkReady(ctx, obj)
	})
}

// sweep removes all that the last contender left, parents and inventories included.
func (p *plane) sweep(ctx context.Context) error {
	left := p.namespaces[p.swept:]
	p.swept = len(p.namespaces)
	return each(ctx, left, func(ctx context.Context, namespace string) error {
		var parents corev1.ConfigMapList
		err := p.Client().List(ctx, &parents, client.InNamespace(namespace), client.HasLabels{parentLabel})
		for i := range parents.Items {
			release := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
			err = errors.Join(err, client.IgnoreNotFound(p.Client().Patch(ctx, &parents.Items[i], release)))
		}
		for _, kind := range kinds {
			all := &metav1.PartialObjectMetadata{}
			all.SetGroupVersionKind(kind)
			err = errors.Join(err, p.Client().DeleteAllOf(ctx, all, client.InNamespace(namespace)))
		}
		if err != nil {
			return fmt.Errorf("empty Namespace %s: %w", namespace, err)
		}
		return nil
	})
}

func each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for _, item := range items {
		group.Go(func() error { return do(ctx, item) })
	}
	return group.Wait()
}
