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
// webhook fails, it repeats a Get, Patch or Delete in the version in which the object is stored.
func AroundConversion(c client.Client) client.Client { return aroundConversion{c} }

type aroundConversion struct{ client.Client }

func (c aroundConversion) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return c.inEitherVersion(ctx, obj, func() error { return c.Client.Get(ctx, key, obj, opts...) })
}

func (c aroundConversion) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	return c.inEitherVersion(ctx, obj, func() error { return c.Client.Patch(ctx, obj, patch, opts...) })
}

func (c aroundConversion) Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	return c.inEitherVersion(ctx, obj, func() error { return c.Client.Delete(ctx, obj, opts...) })
}

func (c aroundConversion) inEitherVersion(ctx context.Context, obj client.Object, send func() error) error {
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
	if from == gvk.Version {
		// The write failed on its way into storage. A read fails on the way out, and so names the stored version.
		probe := &unstructured.Unstructured{}
		probe.SetGroupVersionKind(gvk)
		if from = fail.ConvertedFrom(c.Client.Get(ctx, client.ObjectKeyFromObject(obj), probe)); from == "" {
			return err
		}
	}
	obj.GetObjectKind().SetGroupVersionKind(gvk.GroupKind().WithVersion(from))
	if err := send(); err == nil || apierrors.IsConflict(err) {
		return err
	}
	// A 404 could be for a version that is not served, and must not pass for a missing object.
	obj.GetObjectKind().SetGroupVersionKind(gvk)
	return err
}
