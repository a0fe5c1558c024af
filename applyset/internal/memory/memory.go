// Package memory is all that a Tracker keeps from one pass to the next, and the one place that frees it.
package memory

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"github.com/reconcilekit/reconcilekit/applyset/internal/absent"
	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/watch"
	"github.com/reconcilekit/reconcilekit/internal/perparent"
	"github.com/reconcilekit/reconcilekit/report"
)

// Memory is safe for concurrent use.
type Memory struct {
	Sets    cache.Store
	Watches *watch.Pool
	Absent  absent.Kinds
	// Unjudged has the kinds that were not served, and whose CRD could not be read.
	Unjudged sync.Map

	// unheard has the UID of each parent whose deletion will not be heard of, by its set's ID.
	unheard *lru.Cache
}

// New returns a Memory with these watches. It asks api about absent kinds, and wakes parents as the watches do.
func New(api kube.API, watches *watch.Pool) *Memory {
	m := &Memory{Watches: watches}
	m.Absent.API, m.Absent.Wake = api, watches.Wake
	m.unheard = lru.NewWithEvictionFunc(perparent.MaxUnheard, func(id lru.Key, uid any) { m.Forget(id.(string), uid.(types.UID)) })
	return m
}

// Open returns the cache of a parent's set. heard says that Forget is called when the
// parent goes. Of the others, the one that was opened longest ago makes room.
func (m *Memory) Open(id string, parent report.Ref, uid types.UID, heard bool) *cache.Set {
	if !heard && uid != "" {
		m.unheard.Add(id, uid)
	}
	return m.Sets.Open(id, parent, uid)
}

// Forget frees the cache and the watches of a parent's set.
func (m *Memory) Forget(id string, uid types.UID) {
	m.Sets.Forget(id, uid, func() {
		m.Watches.Release(id, nil, nil)
		m.Absent.Forget(id)
	})
}
