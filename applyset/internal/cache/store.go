package cache

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/report"
)

// Store has the cache of each set, by its ID. The zero value is empty.
type Store struct {
	mu   sync.Mutex
	sets map[string]*Set
}

// Open returns the cache of a parent's set. A re-created parent starts afresh,
// and one that does not exist yet gets a cache for this pass alone.
func (s *Store) Open(id string, parent report.Ref, uid types.UID) *Set {
	s.mu.Lock()
	defer s.mu.Unlock()
	if set := s.sets[id]; set != nil && set.uid == uid {
		return set
	}
	set := &Set{id: id, parent: parent, uid: uid, entries: map[object]*Entry{}, known: map[pair]WatchID{}}
	if s.sets == nil {
		s.sets = map[string]*Set{}
	}
	if uid != "" {
		s.sets[id] = set
	}
	return set
}

// Forget drops a parent's cache and calls release, unless the ID has passed to a successor.
func (s *Store) Forget(id string, uid types.UID, release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if set := s.sets[id]; set == nil || set.uid == uid {
		delete(s.sets, id)
		release()
	}
}

// Holds reports whether set is still in the store.
func (s *Store) Holds(set *Set) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sets[set.id] == set
}

// Parent returns the parent of a cached set.
func (s *Store) Parent(id string) (report.Ref, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if set := s.sets[id]; set != nil {
		return set.parent, true
	}
	return report.Ref{}, false
}

// Len counts the sets.
func (s *Store) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.sets)
}
