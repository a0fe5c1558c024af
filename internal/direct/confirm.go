package direct

import (
	"context"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Confirm reads a parent from the server, and gives report.ErrStale unless that is the one in
// hand, with at most another status. The object is nil if the parent is gone or was made again.
func Confirm(ctx context.Context, c client.Client, parent client.Object) (*unstructured.Unstructured, error) {
	gvk, err := object.Kind(parent, c.Scheme())
	if err != nil {
		return nil, err
	}
	live := &unstructured.Unstructured{} // which a manager's client does not cache
	live.SetGroupVersionKind(gvk)
	switch err := c.Get(ctx, client.ObjectKeyFromObject(parent), live); {
	case apierrors.IsNotFound(err) || err == nil && live.GetUID() != parent.GetUID():
		return nil, report.ErrStale
	case err != nil:
		return nil, err
	case live.GetResourceVersion() == parent.GetResourceVersion():
		return live, nil
	case !object.SameButForStatus(parent, live) || !sameSpec(parent, live):
		return live, report.ErrStale
	}
	return live, nil
}

// sameSpec is needed beside the generation, as a restore of etcd lets one be used twice.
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
