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
	// UnreadableCRDs has the kinds that were not served, and whose CRD could not be read.
	UnreadableCRDs sync.Map

	// unheard has the parents whose deletion will not be heard of. The value says whether an eviction is to free the set.
	unheard *lru.Cache
}

type parentKey struct {
	set string
	uid types.UID
}

// New returns a Memory with these watches. It asks api about absent kinds, and wakes parents as the watches do.
func New(api kube.API, watches *watch.Pool) *Memory {
	m := &Memory{Watches: watches}
	m.Absent.API, m.Absent.Wake = api, watches.Wake
	m.unheard = lru.NewWithEvictionFunc(perparent.MaxUnheard, func(key lru.Key, frees any) {
		if frees.(bool) {
			m.free(key.(parentKey))
		}
	})
	return m
}

// Open returns the cache of a parent's set. deletionHeard says that Forget is called when
// the parent goes. Of the others, the one that was opened longest ago makes room.
func (m *Memory) Open(id string, parent report.Ref, uid types.UID, deletionHeard bool) *cache.Set {
	key := parentKey{id, uid}
	if !deletionHeard && uid != "" {
		m.unheard.Add(key, true)
	} else if _, wasUnheard := m.unheard.Get(key); wasUnheard {
		m.unheard.Add(key, false)
	}
	return m.Sets.Open(id, parent, uid)
}

// Forget frees the cache and the watches of a parent's set.
func (m *Memory) Forget(id string, uid types.UID) {
	m.unheard.Remove(parentKey{id, uid})
	m.free(parentKey{id, uid})
}

func (m *Memory) free(key parentKey) {
	m.Sets.Forget(key.set, key.uid, func() {
		m.Watches.Release(key.set, nil, nil)
		m.Absent.Forget(key.set)
	})
}
