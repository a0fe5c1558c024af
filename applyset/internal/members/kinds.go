package members

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
)

// Kinds holds one pass's lookups, so that a missing kind is asked for once. With them, it is a converge.Server.
type Kinds struct {
	kube.API

	mu    sync.Mutex
	found map[schema.GroupVersionKind]lookup
}

type lookup struct {
	res kube.Resource
	err error
}

// NewKinds returns a Kinds that has looked up nothing.
func NewKinds(api kube.API) *Kinds {
	return &Kinds{API: api, found: map[schema.GroupVersionKind]lookup{}}
}

// Lookup is Find, with the answer that it first gave in this pass.
func (k *Kinds) Lookup(ctx context.Context, gvk schema.GroupVersionKind) (kube.Resource, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	found, ok := k.found[gvk]
	if !ok {
		found.res, found.err = k.Find(ctx, gvk)
		k.found[gvk] = found
	}
	return found.res, found.err
}

// Read returns nil if the object does not exist.
func (k *Kinds) Read(ctx context.Context, gvk schema.GroupVersionKind, key client.ObjectKey) (*unstructured.Unstructured, error) {
	res, err := k.Lookup(ctx, gvk)
	if err != nil {
		return nil, err
	}
	return k.Get(ctx, res, key.Namespace, key.Name)
}
