package direct

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Informer returns the informer for obj's kind, and waits for its CRD if that is
// yet to be installed. A controller bounds the wait by its CacheSyncTimeout.
func Informer(ctx context.Context, informers cache.Informers, obj client.Object) (cache.Informer, error) {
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
