package reconcilekit

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Source wakes a parent of parentType's kind when a member or one of its [Kit.Inputs]
// changes, or its own deletion begins. Give it to the builder's WatchesRawSource. It is
// what makes an idle pass free.
func (k *Kit) Source(parentType client.Object) source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		ctx, cancel := context.WithCancel(ctx)
		context.AfterFunc(k.life, cancel)
		if err := k.tracker.Source(parentType).Start(ctx, queue); err != nil {
			return err
		}
		if err := k.inputs.start(ctx, parentType, queue); err != nil {
			return err
		}
		gvk, err := object.Kind(parentType, k.home.GetScheme())
		if err != nil {
			return err
		}
		events := direct.ParentEvents{
			Seen: func(parent client.Object) {
				if k.orphans.saw(parent) {
					queue.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(parent)})
				}
			},
			Gone: func(parent client.Object) {
				k.orphans.forget(parent)
				k.backups.forget(parent)
			},
		}
		if err := events.Listen(ctx, k.home.GetCache(), parentType); err != nil {
			return err
		}
		k.orphans.watch(gvk.GroupKind(), true)
		context.AfterFunc(ctx, func() { k.orphans.watch(gvk.GroupKind(), false) })
		return nil
	})
}

// eventGrace is how long a teardown waits for the watch to bring the parent's
// deletion. It is bounded because the manager's cache may not cover the parent.
const eventGrace = 10 * time.Second

// orphans catches the orphan finalizer, which the garbage collector removes
// within moments, often before the parent is reconciled. It is for a parent
// whose managedFields lack the entry that would show the same.
type orphans struct {
	mu    sync.Mutex
	kinds sets.Set[schema.GroupKind]
	// deleting has the terminating parents, and whether each was seen with the finalizer.
	deleting map[types.UID]bool
	// awaited has the time at which a teardown first found the watch behind.
	awaited map[types.UID]time.Time
}

func newOrphans() *orphans {
	return &orphans{kinds: sets.New[schema.GroupKind](), deleting: map[types.UID]bool{}, awaited: map[types.UID]time.Time{}}
}

func (o *orphans) watch(gk schema.GroupKind, on bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.kinds.Delete(gk); on {
		o.kinds.Insert(gk)
	}
}

func (o *orphans) watching() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.kinds) > 0
}

// saw reports whether the event is news.
func (o *orphans) saw(parent client.Object) bool {
	if parent.GetDeletionTimestamp() == nil {
		return false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	was, known := o.deleting[parent.GetUID()]
	o.deleting[parent.GetUID()] = was || object.IsOrphaning(parent)
	return !known || o.deleting[parent.GetUID()] != was
}

func (o *orphans) forget(parent client.Object) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.deleting, parent.GetUID())
	delete(o.awaited, parent.GetUID())
}

// seen reports whether parent is known to have been deleted with the orphan policy.
func (o *orphans) seen(parent client.Object) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.deleting[parent.GetUID()] || object.IsOrphaning(parent)
}

// policy reports whether parent was deleted with the orphan policy. That is not
// known while the watch has yet to deliver the deletion that the caller has seen.
func (o *orphans) policy(ref report.Ref, parent client.Object) (orphan, known bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	uid := parent.GetUID()
	orphan, known = o.deleting[uid]
	if orphan = orphan || object.IsOrphaning(parent); orphan || known || parent.GetDeletionTimestamp() == nil || !o.kinds.Has(object.GroupKind(ref)) {
		delete(o.awaited, uid)
		return orphan, true
	}
	for other, since := range o.awaited {
		if time.Since(since) > time.Hour {
			delete(o.awaited, other) // no event will tell when such a parent goes
		}
	}
	if o.awaited[uid].IsZero() {
		o.awaited[uid] = time.Now()
	}
	return false, time.Since(o.awaited[uid]) > eventGrace
}
