package reconcilekit

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/webhook"
	"github.com/reconcilekit/reconcilekit/report"
)

// guardWebhooks returns the guard for a set that may serve webhooks of its own.
func guardWebhooks(c client.Client, set *applyset.Set, serves bool) *webhook.Guard {
	var desired []client.Object
	if serves {
		desired = set.Desired()
	}
	return webhook.NewGuard(c.Scheme(), desired, func(ctx context.Context, ref report.Ref, version string) (*unstructured.Unstructured, error) {
		if object.GroupKind(ref) != object.Namespace {
			return readMember(ctx, set, ref, version)
		}
		namespace := named(ref, version)
		err := c.Get(ctx, client.ObjectKeyFromObject(namespace), namespace)
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			return nil, nil
		}
		return namespace, err
	})
}

// readMember returns the live state of a desired object, or nil if it is missing.
func readMember(ctx context.Context, set *applyset.Set, ref report.Ref, version string) (*unstructured.Unstructured, error) {
	live := named(ref, version)
	if err := set.Get(ctx, live); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return live, nil
}

func named(ref report.Ref, version string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(object.GroupKind(ref).WithVersion(version))
	u.SetNamespace(ref.Namespace)
	u.SetName(ref.Name)
	return u
}
