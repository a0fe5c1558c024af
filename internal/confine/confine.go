// Package confine keeps requests within the namespaces that the caller has allowed.
package confine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/report"
)

// Namespaces are the only ones in which a namespaced kind may be asked for. If there are none, all are allowed.
// A request for all namespaces at once has the namespace "", and is outside any list.
type Namespaces []string

func (n Namespaces) allow(namespaced bool, namespace string) bool {
	return len(n) == 0 || !namespaced || slices.Contains(n, namespace)
}

// CheckMember refuses a request about members as the server would without the permission,
// so that a caller falls back from a wide request to a narrow one in the same way.
func (n Namespaces) CheckMember(resource schema.GroupResource, namespaced bool, namespace string) error {
	if n.allow(namespaced, namespace) {
		return nil
	}
	return apierrors.NewForbidden(resource, "", fmt.Errorf("the namespace %q is not in Config.Namespaces", namespace))
}

// CheckInput refuses a read of an input with a permanent error. The key of a list has no name.
func (n Namespaces) CheckInput(kind schema.GroupKind, namespaced bool, key client.ObjectKey) error {
	if n.allow(namespaced, key.Namespace) {
		return nil
	}
	ref := report.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: key.Namespace, Name: key.Name}
	return fail.Permanent(ref, "only these namespaces may be read: %s", strings.Join(n, ", "))
}

// Reader returns a reader that puts each read through [Namespaces.CheckInput] before it goes to c.
func Reader(c client.Client, namespaces Namespaces) client.Reader { return reader{c, namespaces} }

type reader struct {
	client     client.Client
	namespaces Namespaces
}

func (r reader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	if err := r.check(obj, key); err != nil {
		return err
	}
	return r.client.Get(ctx, key, obj, opts...)
}

func (r reader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	if err := r.check(list, client.ObjectKey{Namespace: (&client.ListOptions{}).ApplyOptions(opts).Namespace}); err != nil {
		return err
	}
	return r.client.List(ctx, list, opts...)
}

func (r reader) check(obj runtime.Object, key client.ObjectKey) error {
	if r.namespaces.allow(true, key.Namespace) {
		return nil // the kind's scope does not matter, so it need not be looked up
	}
	gvk, err := r.client.GroupVersionKindFor(obj)
	if err != nil {
		return err
	}
	if key.Name == "" {
		gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	}
	namespaced, err := apiutil.IsGVKNamespaced(gvk, r.client.RESTMapper())
	if err != nil {
		return err
	}
	return r.namespaces.CheckInput(gvk.GroupKind(), namespaced, key)
}
