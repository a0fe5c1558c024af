// Package parentevents is the one handler on the informer of a manager's parents.
package parentevents

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Funcs takes what the manager's cache learns about parents. Either function may be nil.
type Funcs struct {
	// Seen gets each parent that is added or changed.
	Seen func(parent client.Object)
	// Gone gets each parent that has left the cache. That need not be a deletion: a parent
	// can leave a cache that selects by label, and be seen again with the same UID.
	Gone func(parent client.Object)
}

// Listen passes on the events of parentType's informer until ctx ends. It first waits for the
// parent's CRD, if that is yet to be installed. A controller bounds the wait by its CacheSyncTimeout.
func (e Funcs) Listen(ctx context.Context, informers cache.Informers, parentType client.Object) error {
	informer, err := awaitInformer(ctx, informers, parentType)
	if err != nil {
		return err
	}
	registration, err := informer.AddEventHandler(e.handler())
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() {
		_ = informer.RemoveEventHandler(registration) // it fails only for a handler of another informer
	})
	return nil
}

func (e Funcs) handler() toolscache.ResourceEventHandler {
	seen := func(obj any) {
		if parent, ok := obj.(client.Object); ok && e.Seen != nil {
			e.Seen(parent)
		}
	}
	gone := OnDelete(func(parent client.Object) {
		if e.Gone != nil {
			e.Gone(parent)
		}
	})
	return toolscache.ResourceEventHandlerFuncs{AddFunc: seen, DeleteFunc: gone, UpdateFunc: func(before, after any) {
		// A parent that was deleted and made again while the informer had no watch comes as an update.
		if before.(client.Object).GetUID() != after.(client.Object).GetUID() {
			gone(before)
		}
		seen(after)
	}}
}

func awaitInformer(ctx context.Context, informers cache.Informers, obj client.Object) (cache.Informer, error) {
	for first := true; ; first = false {
		informer, err := informers.GetInformer(ctx, obj)
		if !meta.IsNoMatchError(err) {
			return informer, err
		}
		if first {
			log.FromContext(ctx).Info("Waiting for the parent's CRD to be installed", "cause", err.Error())
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(time.Second):
		}
	}
}

// OnDelete returns an informer's DeleteFunc. A deletion that the watch missed comes with the object as last seen.
func OnDelete(gone func(client.Object)) func(any) {
	return func(event any) {
		if unknown, ok := event.(toolscache.DeletedFinalStateUnknown); ok {
			event = unknown.Obj
		}
		if obj, ok := event.(client.Object); ok {
			gone(obj)
		}
	}
}
