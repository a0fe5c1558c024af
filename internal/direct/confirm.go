package direct

import (
	"context"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Get reads a whole object from the server. It asks for an unstructured one, because a manager's
// client does not cache those, and because fields that are newer than our Go types survive.
// After an error the object is empty, but not nil.
func Get(ctx context.Context, c client.Reader, gvk schema.GroupVersionKind, key client.ObjectKey) (*unstructured.Unstructured, error) {
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(gvk)
	return live, c.Get(ctx, key, live, NoInformer)
}

// Reread gets an object that was read earlier, and returns report.ErrStale if it is gone or if more
// than its status has changed. It returns the live object too, unless that is gone or was re-created.
func Reread(ctx context.Context, c client.Reader, gvk schema.GroupVersionKind, earlier client.Object) (*unstructured.Unstructured, error) {
	live, err := Get(ctx, c, gvk, client.ObjectKeyFromObject(earlier))
	switch {
	case apierrors.IsNotFound(err) || err == nil && live.GetUID() != earlier.GetUID():
		return nil, report.ErrStale
	case err != nil:
		return nil, err
	case !object.SameButForStatus(earlier, live):
		return live, report.ErrStale
	}
	return live, nil
}

// Confirm is [Reread] for a parent. It compares the spec as well, because after a restore of
// etcd two different specs can have the same generation.
func Confirm(ctx context.Context, c client.Client, parent client.Object) (*unstructured.Unstructured, error) {
	gvk, err := object.Kind(parent, c.Scheme())
	if err != nil {
		return nil, err
	}
	live, err := Reread(ctx, c, gvk, parent)
	switch {
	case live == nil:
		return nil, err
	case live.GetResourceVersion() == parent.GetResourceVersion():
		return live, nil
	case err != nil || !sameSpec(parent, live):
		return live, report.ErrStale
	}
	return live, nil
}

// ConfirmGeneration is [Confirm] for a parent that the caller may have edited in memory. It
// gives report.ErrStale only if that is gone, is being deleted, or has a new generation.
func ConfirmGeneration(ctx context.Context, c client.Reader, gvk schema.GroupVersionKind, parent client.Object) error {
	live, err := Reread(ctx, c, gvk, parent)
	if live == nil {
		return err
	}
	if live.GetDeletionTimestamp() != nil || live.GetGeneration() != parent.GetGeneration() {
		return report.ErrStale
	}
	return nil
}

// sameSpec compares everything but the type, the metadata and the status.
func sameSpec(read client.Object, live *unstructured.Unstructured) bool {
	var same any = live
	if _, untyped := read.(*unstructured.Unstructured); !untyped {
		// The Go type drops some fields and adds others, so both have to go through it.
		same = reflect.New(reflect.TypeOf(read).Elem()).Interface()
		if runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, same) != nil {
			return false
		}
	}
	before, errBefore := object.Content(read)
	after, errAfter := object.Content(same)
	for _, field := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(before, field)
		delete(after, field)
	}
	return errBefore == nil && errAfter == nil && reflect.DeepEqual(before, after)
}
