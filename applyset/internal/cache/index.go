package cache

import (
	"iter"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// WatchID lets an entry name a watch without holding a dead one in memory. 0 is none.
type WatchID uint64

// Unowned stands in for the set's ID in the index of a watch on an object that is no member.
const Unowned = "-"

// Index is what one watch has shown.
type Index struct {
	id WatchID

	mu sync.RWMutex
	// version is the point in the cluster's history that the index reflects.
	version string
	objects map[place]map[string]watched
	setOf   map[types.NamespacedName]string
	// terminating counts such objects by set.
	terminating map[string]int
}

// place is one set's part of a namespace.
type place struct{ set, namespace string }

// watched is all that an index holds of an object.
type watched struct {
	version     string
	terminating bool
}

// NewIndex returns an empty index.
func NewIndex(id WatchID) *Index {
	return &Index{id: id, objects: map[place]map[string]watched{}, setOf: map[types.NamespacedName]string{}, terminating: map[string]int{}}
}

// ID returns 0 for a nil index.
func (x *Index) ID() WatchID {
	if x == nil {
		return 0
	}
	return x.id
}

// Advance notes that the watch has delivered everything up to version.
func (x *Index) Advance(version string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.version = version
}

// Update notes an object, which is in no set or gone if set is "". It returns
// the sets that this concerns, and whether more such news is to be expected.
func (x *Index) Update(obj client.Object, set string) (affected []string, deleting bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	name := client.ObjectKeyFromObject(obj)
	x.version = obj.GetResourceVersion()
	if old, known := x.setOf[name]; known {
		at := place{old, name.Namespace}
		if x.objects[at][name.Name].terminating {
			if x.terminating[old]--; x.terminating[old] == 0 {
				delete(x.terminating, old)
			}
			deleting = x.terminating[old] > 0
		}
		delete(x.setOf, name)
		if delete(x.objects[at], name.Name); len(x.objects[at]) == 0 {
			delete(x.objects, at)
		}
		affected = append(affected, old)
	}
	if set == "" {
		return affected, deleting
	}
	at := place{set, name.Namespace}
	if x.objects[at] == nil {
		x.objects[at] = map[string]watched{}
	}
	deleting = obj.GetDeletionTimestamp() != nil
	x.setOf[name], x.objects[at][name.Name] = set, watched{x.version, deleting}
	if deleting {
		x.terminating[set]++
	}
	return slices.Compact(append(affected, set)), deleting
}

// CheckUnowned compares the state of an object that is no member with its watch.
func (x *Index) CheckUnowned(state *State) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	x.compare(x.objects[place{Unowned, state.Ref.Namespace}], slices.Values([]*State{state}))
}

// compare fills in Fresh and Exists, and counts the states that are among objects. x must be locked.
func (x *Index) compare(objects map[string]watched, states iter.Seq[*State]) (found int) {
	for state := range states {
		obj, exists := objects[state.Ref.Name]
		if state.Exists = exists; exists {
			found++
		}
		if e := state.Cached; e != nil {
			state.Fresh = e.Version == obj.version
			// A watch that has yet to reach our own write will report anything after it.
			if !state.Fresh && e.Watch == x.id && newer(e.Version, x.version) {
				state.Fresh, state.Exists = true, true
			}
		}
	}
	return found
}
