package applyset

import (
	"context"
	"errors"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/object"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Source wakes a parent of parentType's kind when one of its members changes,
// whatever the member's kind. Give it to the builder's WatchesRawSource. If the
// parent's CRD is not installed yet, its Start waits for that.
//
// Watches start as kinds appear and end with the controller. They hold only the
// names and resourceVersions of this Tracker's members. What is cached about
// a parent is freed when the manager's cache sees it go.
func (t *Tracker) Source(parentType client.Object) source.Source {
	return source.Func(func(ctx context.Context, q queue) error {
		if t.home == nil {
			return errors.New("applyset: Source needs a manager; use New, not NewWithClient")
		}
		gvk, err := object.Kind(parentType, t.home.GetScheme())
		if err != nil {
			return err
		}
		t.queues.Store(gvk.GroupKind(), q)
		t.watches.Start(ctx)
		t.absent.Start(ctx)

		informer, err := direct.Informer(ctx, t.home.GetCache(), parentType)
		if err != nil {
			return err
		}
		_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{DeleteFunc: func(gone any) {
			if unknown, ok := gone.(toolscache.DeletedFinalStateUnknown); ok {
				gone = unknown.Obj
			}
			if parent, ok := gone.(client.Object); ok {
				t.forget(t.id(refOf(gvk.GroupKind(), parent)), parent)
			}
		}})
		return err
	})
}

func (t *Tracker) wake(set string, after time.Duration) {
	parent, cached := t.sets.Parent(set)
	if q, ok := t.queues.Load(object.GroupKind(parent)); ok && cached {
		q.(queue).AddAfter(reconcile.Request{NamespacedName: client.ObjectKey{Namespace: parent.Namespace, Name: parent.Name}}, after)
	}
}
