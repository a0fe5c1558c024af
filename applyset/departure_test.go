package applyset_test

import (
	"context"
	"errors"
	"testing"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// tappedCluster gives a test the handler that a source adds to the parents' informer.
type tappedCluster struct {
	cluster.Cluster
	handler *toolscache.ResourceEventHandler
}

type tappedCache struct {
	cache.Cache
	handler *toolscache.ResourceEventHandler
}

type tappedInformer struct {
	cache.Informer
	handler *toolscache.ResourceEventHandler
}

func (c tappedCluster) GetCache() cache.Cache { return tappedCache{c.Cluster.GetCache(), c.handler} }

func (c tappedCache) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	informer, err := c.Cache.GetInformer(ctx, obj, opts...)
	return tappedInformer{informer, c.handler}, err
}

func (i tappedInformer) AddEventHandler(h toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	*i.handler = h
	return i.Informer.AddEventHandler(h)
}

// A parent has left a cache that selects by label, returned and had its pass, all before the Tracker gets the first event.
func TestAParentWhoseDepartureIsHeardOfLateIsWoken(t *testing.T) {
	b := newBench(t, applyset.Config{})
	b.apply("created a", cm("a"))
	var handler toolscache.ResourceEventHandler
	b.home = tappedCluster{b.home, &handler}
	b.restart(applyset.Config{})
	queue := b.watch()
	b.apply("unchanged a", cm("a"))
	rig.Equal(t, "wake-ups so far", queue.Len(), 0)

	handler.OnDelete(b.parent)
	rig.Must(t, b.remembers(0, 0))
	rig.Eventually(t, func() error {
		if queue.Len() == 0 {
			return errors.New("nothing watches the parent's members, and it is not woken")
		}
		return nil
	})
}
