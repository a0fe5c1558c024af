package converge

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/dryrun"
	"github.com/reconcilekit/reconcilekit/internal/fail"
)

// Server is all that an Engine asks of a cluster.
type Server interface {
	// Read never answers from a cache. It returns nil if the object does not exist.
	Read(ctx context.Context, gvk schema.GroupVersionKind, key client.ObjectKey) (*unstructured.Unstructured, error)
	// Patch patches the object that obj names, and returns it as it then is.
	Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) (*unstructured.Unstructured, error)
	// ValidateNew asks whether obj could be created if its name were free.
	ValidateNew(ctx context.Context, obj *unstructured.Unstructured) error
}

// ForClient returns the Server behind c, whose reads of unstructured objects must be live.
func ForClient(c client.Client) Server { return clientServer{c} }

type clientServer struct{ client client.Client }

func (s clientServer) Read(ctx context.Context, gvk schema.GroupVersionKind, key client.ObjectKey) (*unstructured.Unstructured, error) {
	live, err := direct.Get(ctx, s.client, gvk, key)
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return live, nil
}

func (s clientServer) Patch(
	ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption,
) (*unstructured.Unstructured, error) {
	// The client overwrites its argument. A wrapper of the caller's sees as much of the object as we have.
	live := &unstructured.Unstructured{}
	if whole, ok := obj.(*unstructured.Unstructured); ok {
		live = whole.DeepCopy()
	}
	live.SetGroupVersionKind(obj.GetObjectKind().GroupVersionKind())
	live.SetNamespace(obj.GetNamespace())
	live.SetName(obj.GetName())
	if err := s.client.Patch(ctx, live, patch, append(slices.Clip(opts), direct.NoInformer)...); err != nil {
		return nil, err
	}
	return live, nil
}

// ValidateNew relies on the server, which validates and admits an object before it looks at the name.
func (s clientServer) ValidateNew(ctx context.Context, obj *unstructured.Unstructured) error {
	strict := client.FieldValidation(metav1.FieldValidationStrict)
	return client.IgnoreAlreadyExists(s.client.Create(ctx, obj.DeepCopy(), client.DryRunAll, strict, direct.NoInformer))
}

// Apply is a server-side apply, repeated without any nulls that are refused. It returns the object as it then is.
func Apply(ctx context.Context, s Server, obj *unstructured.Unstructured, opts ...client.PatchOption) (*unstructured.Unstructured, error) {
	for {
		data, err := body.Encode(obj.Object)
		if err != nil {
			return nil, err
		}
		live, err := s.Patch(ctx, obj, client.RawPatch(types.ApplyPatchType, data), opts...)
		causes := fail.Causes(err)
		if causes == nil {
			return live, err
		}
		obj = obj.DeepCopy()
		if !body.DropRefusedNulls(obj.Object, causes) {
			return nil, err
		}
	}
}

func (e *Engine) dryApply(ctx context.Context, obj *unstructured.Unstructured, force bool) (*unstructured.Unstructured, error) {
	return Apply(ctx, e.Server, obj, &client.PatchOptions{FieldManager: e.Manager, Force: &force}, client.DryRunAll)
}

// dryCreate returns what admission and the server's defaults would make of obj, whose name is taken.
func (e *Engine) dryCreate(ctx context.Context, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return dryrun.Successor(obj, func(probe *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		return e.dryApply(ctx, probe, true)
	})
}
