package applyset

import (
	"context"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/reconcilekit/reconcilekit/internal/object"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Source wakes a parent of parentType's kind when one of its members changes,
// whatever the member's kind. Give it to the builder's WatchesRawSource.
//
// Watches start as kinds appear and end with the controller. They hold only the
// names and resourceVersions of this Tracker's members. What is remembered about
// a parent is freed when the manager's cache sees it go.
func (t *Tracker) Source(parentType client.Object) source.Source {
	return source.Func(func(ctx context.Context, q queue) error {
		gvk, err := object.Kind(parentType, t.home.GetScheme())
		if err != nil {
			return err
		}
		t.mu.Lock()
		t.queues[gvk.GroupKind()] = q
		t.mu.Unlock()
		t.watches.mu.Lock()
		t.watches.ctx = ctx
		t.watches.mu.Unlock()

		informer, err := t.home.GetCache().GetInformer(ctx, parentType)
		if err != nil {
			return err
		}
		_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{DeleteFunc: func(gone any) {
			if unknown, ok := gone.(toolscache.DeletedFinalStateUnknown); ok {
				gone = unknown.Obj
			}
			if parent, ok := gone.(client.Object); ok {
				t.forget(t.id(refOf(gvk.GroupKind(), parent)), parent.GetUID())
			}
		}})
		return err
	})
}

func (t *Tracker) wake(set string, after time.Duration) {
	t.mu.Lock()
	mem := t.memories[set]
	var q queue
	if mem != nil {
		q = t.queues[object.GroupKind(mem.parent)]
	}
	t.mu.Unlock()
	if q != nil {
		q.AddAfter(reconcile.Request{NamespacedName: client.ObjectKey{Namespace: mem.parent.Namespace, Name: mem.parent.Name}}, after)
	}
}
