package main

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// bare sends one request for each member, and tracks and checks nothing.
type bare struct {
	stateless
	setting
	client client.Client
}

func startBare(_ context.Context, s setting) (process, error) {
	c, err := client.New(s.link.config(), client.Options{})
	return bare{setting: s, client: c}, err
}

func (b bare) apply(w workload) (action, error) {
	return forEachManifest(w, func(ctx context.Context, obj *unstructured.Unstructured) error {
		return b.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(obj), client.FieldOwner(b.name), client.ForceOwnership)
	})
}

func (b bare) teardown(w workload) (action, error) {
	return forEachManifest(w, func(ctx context.Context, obj *unstructured.Unstructured) error {
		return b.client.Delete(ctx, obj, client.PropagationPolicy(b.propagation))
	})
}

func forEachManifest(w workload, do func(context.Context, *unstructured.Unstructured) error) (action, error) {
	objs, err := w.manifests()
	return func(ctx context.Context) error { return each(ctx, objs, do) }, err
}
