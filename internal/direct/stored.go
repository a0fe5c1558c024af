package direct

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
)

// AroundConversion returns a client for requests that concern only metadata. When a conversion
// webhook fails, it repeats a Get, Patch or Delete in the other versions, of which the stored one needs no webhook.
func AroundConversion(c client.Client) client.Client { return aroundConversion{c} }

type aroundConversion struct{ client.Client }

func (c aroundConversion) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return c.inAnyVersion(obj, func() error { return c.Client.Get(ctx, key, obj, opts...) })
}

func (c aroundConversion) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	return c.inAnyVersion(obj, func() error { return c.Client.Patch(ctx, obj, patch, opts...) })
}

func (c aroundConversion) Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	return c.inAnyVersion(obj, func() error { return c.Client.Delete(ctx, obj, opts...) })
}

func (c aroundConversion) inAnyVersion(obj client.Object, send func() error) error {
	gvk := obj.GetObjectKind().GroupVersionKind()
	err := send()
	from := fail.ConvertedFrom(err)
	if from == "" {
		return err
	}
	switch obj.(type) {
	case *unstructured.Unstructured, *metav1.PartialObjectMetadata:
	default:
		return err // its Go type has one version
	}
	versions := []string{from}
	mappings, _ := c.RESTMapper().RESTMappings(gvk.GroupKind()) // without them there is less to try
	for _, mapping := range mappings {
		if version := mapping.GroupVersionKind.Version; version != from {
			versions = append(versions, version)
		}
	}
	for _, version := range versions {
		if version == gvk.Version {
			continue
		}
		obj.GetObjectKind().SetGroupVersionKind(gvk.GroupKind().WithVersion(version))
		// A 404 could be for a version that is not served, and must not pass for a missing object.
		if err := send(); err == nil || apierrors.IsConflict(err) {
			return err
		}
	}
	obj.GetObjectKind().SetGroupVersionKind(gvk)
	return err
}
