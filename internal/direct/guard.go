package direct

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// guard bounds the calls to one client, and keeps a lookup that hangs from holding up the kinds that are in use.
//
// A client looks up a kind at its first use, and holds a lock meanwhile that every other call needs.
// So the guard makes that lookup first, outside the lock, and the client then finds the answer ready.
type guard struct {
	// scheme and mapper are nil for a reader whose own are not known. Its calls only get the deadline.
	scheme *runtime.Scheme
	mapper *Mapper

	calls watchdog
	// used has each form that the client has looked up, and so will not look up again.
	used sync.Map
}

// form is a kind in one Go type.
type form struct {
	gvk    schema.GroupVersionKind
	goType reflect.Type
}

// formOf is false if there is nothing that the guard can look up.
func (g *guard) formOf(obj runtime.Object) (form, bool) {
	if g.scheme == nil || g.mapper == nil || g.mapper.RESTMapper == nil {
		return form{}, false
	}
	gvk, err := apiutil.GVKForObject(obj, g.scheme)
	if meta.IsListType(obj) {
		gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	}
	return form{gvk, reflect.TypeOf(obj)}, err == nil
}

// send makes one call to the guard's client, which fills in obj.
func send[T runtime.Object](ctx context.Context, g *guard, obj T, call func(context.Context, T) error) error {
	f, ok := g.formOf(obj)
	if !ok {
		return runOnCopy(ctx, &g.calls, obj, call)
	}
	ctx, cancel := WithDeadline(ctx) // the lookup and the call share it
	defer cancel()

	// While a call is stuck, the client's lock may be held. The lookup then tells whether to fail at once.
	if _, used := g.used.Load(f); !used || g.calls.stuck() {
		// Any other error is left to the client, which may know kinds that its RESTMapper does not.
		_, err := g.mapper.Mapping(ctx, f.gvk.GroupKind(), f.gvk.Version)
		if errors.Is(err, errAbandoned) {
			return err
		}
		if err == nil && !isMetadata(obj) {
			g.used.Store(f, true)
		}
	}
	err := runOnCopy(ctx, &g.calls, obj, call)
	if errors.Is(err, errAbandoned) {
		// If the RESTMapper is the cause, let it be known as stuck now, so that no later call waits for it again.
		_, _ = g.mapper.Mapping(ctx, f.gvk.GroupKind(), f.gvk.Version)
	}
	return err
}

// isMetadata reports whether obj is of a type for which a client looks up the kind in every call.
func isMetadata(obj runtime.Object) bool {
	switch obj.(type) {
	case *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		return true
	}
	return false
}
