package direct

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Uncached returns c with a Get that no cache answers, for a caller that has no other reader. It takes only unstructured objects.
func Uncached(c client.Client) client.Reader { return uncached{c} }

type uncached struct{ client.Client }

// Get asks for the subresource with no name, which is the object itself. A client sends each
// request for a subresource to the server, even if it is set to cache unstructured objects.
func (u uncached) Get(ctx context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	obj.SetNamespace(key.Namespace)
	obj.SetName(key.Name)
	return u.SubResource("").Get(ctx, obj, obj)
}
