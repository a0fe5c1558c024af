package applyset

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/parentevents"
	"github.com/reconcilekit/reconcilekit/report"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Source wakes a parent of parentType's kind when one of its members changes,
// whatever the member's kind. Give it to the builder's WatchesRawSource. If the
// parent's CRD is not installed yet, its Start waits for that.
//
// The parent is woken once more a second after a burst of changes, since the manager's
// cache may have been behind the first time. That pass sends no request.
//
// Watches start as kinds appear, and end with the context that the source is started
// with. They hold only the metadata of this Tracker's members. What is cached about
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
		c := &controller{queue: q, parentType: parentType}
		t.controllers.Store(gvk.GroupKind(), c)
		t.memory.Watches.Start(ctx)
		t.memory.Absent.Start(ctx)

		gone := func(parent client.Object) {
			ref := object.RefOf(gvk.GroupKind(), parent)
			t.memory.Forget(t.id(ref), parent.GetUID())
			// The parent may be back in the cache already, and its pass may have run before this late event.
			if t.hearsOfDeletion(ctx, ref, parent.GetUID()) {
				q.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(parent)})
			}
		}
		if err := (parentevents.Funcs{Gone: gone}).Listen(ctx, t.home.GetCache(), parentType); err != nil {
			return err
		}
		c.listening.Store(true)
		context.AfterFunc(ctx, func() { c.listening.Store(false) })
		return nil
	})
}

// controller is one that has started a Source.
type controller struct {
	queue      queue
	parentType client.Object
	// listening is true while the parents' informer reports their deletions to us.
	listening atomic.Bool
}

func (t *Tracker) controllerOf(parent report.Ref) *controller {
	c, _ := t.controllers.Load(object.GroupKind(parent))
	found, _ := c.(*controller)
	return found
}

func (t *Tracker) wake(set string, after time.Duration) {
	parent, cached := t.memory.Sets.Parent(set)
	if c := t.controllerOf(parent); cached && c != nil {
		c.queue.AddAfter(reconcile.Request{NamespacedName: client.ObjectKey{Namespace: parent.Namespace, Name: parent.Name}}, after)
	}
}

// listensFor reports whether a Source runs for the parent's kind.
func (t *Tracker) listensFor(parent report.Ref) bool {
	c := t.controllerOf(parent)
	return c != nil && c.listening.Load()
}

// hearsOfDeletion reports whether the manager's cache has the parent, and so will tell when it goes.
func (t *Tracker) hearsOfDeletion(ctx context.Context, ref report.Ref, uid types.UID) bool {
	if !t.listensFor(ref) {
		return false
	}
	cached := t.controllerOf(ref).parentType.DeepCopyObject().(client.Object)
	err := direct.Reader(t.home.GetCache()).Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, cached)
	return err == nil && cached.GetUID() == uid
}
