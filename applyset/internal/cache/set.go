package cache

import (
	"iter"
	"maps"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/report"
)

// Set is what earlier passes learnt about one set.
type Set struct {
	// Confirmed is set once the parent was seen on the server.
	Confirmed atomic.Bool

	id     string
	parent report.Ref
	uid    types.UID

	mu      sync.Mutex
	entries map[report.Ref]*Entry
	// listed has the pairs whose members, as of that list, are all in entries.
	listed map[record.Pair]listing
	// scope is the last one recorded, for when the record is damaged.
	scope record.Scope
}

// listing says where in a watch's history a list was made.
type listing struct {
	watch   WatchID
	version string
}

// Scope returns the scope that was last recorded, or nil. Do not modify it.
func (s *Set) Scope() record.Scope {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.scope
}

// SetScope notes the recorded scope. Unless it was just written, it may be from
// a stale parent, and does not replace a known one.
func (s *Set) SetScope(scope record.Scope, written bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if written || s.scope == nil {
		s.scope = scope
	}
}

// Load gives each state its entry, and counts those that have one.
func (s *Set) Load(states iter.Seq[*State]) (found int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for state := range states {
		if state.Cached = s.entries[state.Ref]; state.Cached != nil {
			found++
		}
	}
	return found
}

// Put stores the latest that is known of an object.
func (s *Set) Put(state *State, e *Entry) {
	state.Cached, state.Fresh, state.Exists = e, true, e.Version != ""
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries[state.Ref] = e
}

// Listed notes all the members that a list of one pair has found. An entry that
// is there for the same object stays, as it may know more.
func (s *Set) Listed(p record.Pair, index *Index, version string, members map[report.Ref]*Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listed[p] = listing{index.ID(), version}
	for ref, e := range members {
		if old := s.entries[ref]; old == nil || !old.Member || old.UID != e.UID {
			s.entries[ref] = e
		}
	}
}

// Check compares the states of one pair with its watch. It returns the names that
// the watch has shown since the last list, if any of them is not among the
// states. It is false if only a list can tell what the pair holds.
func (s *Set) Check(p record.Pair, index *Index, recorded bool, states iter.Seq[*State]) (others []string, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	index.mu.RLock()
	defer index.mu.RUnlock()
	last, listed := s.listed[p]
	watched := index.objects[place{s.id, p.Namespace}]
	if !listed && (recorded || len(watched) > 0) {
		return nil, false
	}
	if !listed {
		s.listed[p] = listing{index.id, index.version} // the pair is new, and the watch's own list has shown it empty
	}
	if index.compare(watched, states) == len(watched) {
		return nil, true
	}
	for name, obj := range watched {
		if last.watch != index.id || last.version != obj.version && !newer(last.version, obj.version) {
			others = append(others, name)
		}
	}
	return others, true
}

// Undesired returns the cached members that are not desired, and drops the entries
// of other undesired objects. loaded is what Load returned for the desired ones.
func (s *Set) Undesired(loaded int, desired func(report.Ref) bool) map[report.Ref]*Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.entries) == loaded {
		return nil
	}
	members := map[report.Ref]*Entry{}
	for ref, e := range s.entries {
		switch {
		case desired(ref):
		case e.Member:
			members[ref] = e
		default:
			delete(s.entries, ref)
		}
	}
	return members
}

// Narrow drops the entries of undesired objects, and the lists of pairs outside scope.
func (s *Set) Narrow(scope record.Scope, desired func(report.Ref) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.entries, func(ref report.Ref, _ *Entry) bool { return !desired(ref) })
	maps.DeleteFunc(s.listed, func(p record.Pair, _ listing) bool { return !scope.Has(p) })
}
