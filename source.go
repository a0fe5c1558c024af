package reconcilekit

import (
	"context"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/reconcilekit/reconcilekit/internal/confine"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/parentevents"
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
		if err := k.inputs.Start(ctx, parentType, queue); err != nil {
			return err
		}
		gvk, err := object.Kind(parentType, k.home.GetScheme())
		if err != nil {
			return err
		}
		events := parentevents.Funcs{
			Seen: func(parent client.Object) {
				if k.orphans.Saw(parent) {
					queue.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(parent)})
				}
			},
			Gone: func(parent client.Object) {
				k.orphans.Forget(parent)
				k.backups.Forget(parent.GetUID())
				k.finisher.Forget(parent)
			},
		}
		if err := events.Listen(ctx, k.home.GetCache(), parentType); err != nil {
			return err
		}
		k.orphans.Set(gvk.GroupKind(), true)
		context.AfterFunc(ctx, func() { k.orphans.Set(gvk.GroupKind(), false) })
		return nil
	})
}

// Inputs returns the reader for what parent's desired objects are made from, in the
// parent's cluster. What is read through it, present or missing, wakes parent when
// it changes, and costs no request until then. Each Teardown, and each Sync that is not
// Incomplete, forgets what has not been read since the one before. Without
// [Kit.Source], each read is a request.
func (k *Kit) Inputs(parent client.Object) client.Reader {
	if k.remote {
		return k.inputs.Home(parent, k.parents) // the namespaces are those of the other cluster
	}
	return k.inputs.Home(parent, confine.Reader(k.parents, k.namespaces))
}
