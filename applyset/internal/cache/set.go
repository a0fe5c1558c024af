package cache

import (
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/report"
)

// Set is what earlier passes learnt about one set.
type Set struct {
	// Confirmed is set once the parent was seen on the server, or in the informer that will report its deletion.
	Confirmed atomic.Bool
	// SendsIDLabel is set once a member was seen with the parent's ID label in a template or selector.
	SendsIDLabel atomic.Bool
	// WitnessRefused is set once the parent would not take the entry of package witness.
	WitnessRefused atomic.Bool

	id     string
	parent report.Ref
	uid    types.UID

	mu      sync.Mutex
	entries map[object]*Entry
	// known has the pairs of which each member has an entry, or is in the pair's index. The
	// value is the last index that the set has looked at.
	known map[pair]WatchID
	// gone has the objects that are known to have left the set, until their index shows that too.
	gone map[report.Ref]departure
	// scope is the last one recorded, for when the record is damaged.
	scope []pair
	// streaks has the members that were written more than once recently.
	streaks map[report.Ref]Streak
}

// pair is a record.Pair with interned parts, which takes a third of the memory.
type pair struct {
	kind      unique.Handle[schema.GroupKind]
	namespace interned
}

func intern(p record.Pair) pair { return pair{unique.Make(p.Kind), unique.Make(p.Namespace)} }

func (p pair) value() record.Pair {
	return record.Pair{Kind: p.kind.Value(), Namespace: p.namespace.Value()}
}

// object is a report.Ref with interned parts, which takes half the memory.
type object struct {
	pair pair
	name string
}

func objectOf(ref report.Ref) object { return object{intern(record.PairOf(ref)), ref.Name} }

func (o object) ref() report.Ref { return o.pair.value().Ref(o.name) }

// Scope returns the scope that was last recorded, or nil.
func (s *Set) Scope() record.Scope {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.scope == nil {
		return nil
	}
	scope := make(record.Scope, len(s.scope))
	for _, p := range s.scope {
		scope.Insert(p.value())
	}
	return scope
}

// SetScope notes the recorded scope. Unless it was just written, it may be from a stale parent, so it only widens
// a known one. That is needed after a write whose reply was lost, or a record that is lost later would come back too narrow.
func (s *Set) SetScope(scope record.Scope, written bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if written || s.scope == nil {
		s.scope = make([]pair, 0, len(scope))
	}
	known := 0
	for _, p := range s.scope {
		if scope.Has(p.value()) {
			known++
		}
	}
	if known == len(scope) {
		return
	}
	all := sets.New(s.scope...)
	for p := range scope {
		if !all.Has(intern(p)) {
			s.scope = append(s.scope, intern(p))
		}
	}
}

// Load gives each state its entry, and counts those that have one.
func (s *Set) Load(states iter.Seq[*State]) (found int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for state := range states {
		if state.Cached = s.entries[objectOf(state.Ref)]; state.Cached != nil {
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
	s.entries[objectOf(state.Ref)] = e
}

// Found notes members that exist. An entry that is there for the same object stays
// if it may know more: it is of a desired object, or of the same version.
func (s *Set) Found(members map[report.Ref]*Entry, desired func(report.Ref) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ref, e := range members {
		key := objectOf(ref)
		if old := s.entries[key]; old == nil || !old.Member || old.UID != e.UID || !desired(ref) && old.Version != e.Version {
			e.Deleted = old != nil && old.Deleted && old.UID == e.UID
			s.entries[key] = e
		}
	}
}

// Listed notes that each member of the pair has an entry, after a live list.
func (s *Set) Listed(p record.Pair, index *Index) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.known[intern(p)] = index.ID()
}

// Knows reports whether the pair's members were ever all seen.
func (s *Set) Knows(p record.Pair) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, known := s.known[intern(p)]
	return known
}

// Gone notes that an undesired object has left the set, as of a version.
func (s *Set) Gone(ref report.Ref, index *Index, version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.entries, objectOf(ref))
	if index == nil {
		return
	}
	if s.gone == nil {
		s.gone = map[report.Ref]departure{}
	}
	s.gone[ref] = departure{index.id, version}
}

// departure is the last version that an object had in the set. If that watch still shows it, or an older one, the watch is behind.
type departure struct {
	watch   WatchID
	version string
}

// Shows reports whether the index has the member, or has yet to reach its entry.
func (s *Set) Shows(ref report.Ref, index *Index) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	index.mu.RLock()
	defer index.mu.RUnlock()
	e := s.entries[objectOf(ref)]
	return index.member(placeOf(s.id, ref.Namespace), ref.Name) != nil || e != nil && newer(e.Version, index.version)
}

// Checked is what a watch says about one pair.
type Checked struct {
	// Known is false if only a list can tell what the pair holds.
	Known bool
	// Others names members that the watch shows. It has each that is not among the states.
	Others []string
	// Summaries are from the watch's list, by name. Each is handed out once.
	Summaries map[string]*Summary
}

// Check compares the states of one pair with its index, and fills in their Fresh and Exists.
func (s *Set) Check(p record.Pair, index *Index, recorded bool, states iter.Seq[*State]) (c Checked) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := placeOf(s.id, p.Namespace)
	last, known := s.known[intern(p)]
	if last != index.id {
		var complete bool
		c.Summaries, complete = index.claim(at)
		// A pair that is not recorded and shows no member has none.
		if !known && !complete && (recorded || len(c.Summaries) > 0) {
			return Checked{}
		}
		s.known[intern(p)] = index.id
	}
	c.Known = true
	index.mu.RLock()
	defer index.mu.RUnlock()
	others := len(index.members[at])
	for state := range states {
		w := index.member(at, state.Ref.Name)
		state.Exists = w != nil
		if state.Exists {
			others--
		}
		switch e := state.Cached; {
		case e == nil:
		case w == nil && e.Version == "", w != nil && w.version == e.Version:
			state.Fresh = true
		case index.ahead(e):
			state.Fresh, state.Exists = true, true
		}
	}
	if others > 0 {
		for _, w := range index.members[at] {
			if !s.isGone(p.Ref(w.name), index, w) {
				c.Others = append(c.Others, w.name)
			}
		}
	}
	for ref, d := range s.gone {
		if record.PairOf(ref) != p {
			continue
		}
		caughtUp := !newer(d.version, index.version) && !s.isGone(ref, index, index.member(at, ref.Name))
		if d.watch != index.id || caughtUp {
			delete(s.gone, ref)
		}
	}
	return c
}

// isGone reports whether w, which may be nil, is an outdated view of an object that has left.
func (s *Set) isGone(ref report.Ref, index *Index, w *watched) bool {
	d := s.gone[ref]
	return w != nil && d.watch == index.id && (d.version == w.version || newer(d.version, w.version))
}

// Watched returns the pair's undesired members, as its index has them. cached are
// their entries, and written the entries of the desired members of that kind.
//
// It is false unless the index is proof enough: it is complete, it has shown each
// write and delete of ours, and it has lost no member that we did not delete.
func (s *Set) Watched(
	p record.Pair, index *Index, cached map[report.Ref]*Entry, written []*Entry, desired func(report.Ref) bool,
) (members []*metav1.PartialObjectMetadata, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	index.mu.RLock()
	defer index.mu.RUnlock()
	if s.known[intern(p)] != index.id || slices.ContainsFunc(written, index.ahead) {
		return nil, false
	}
	at := placeOf(s.id, p.Namespace)
	for ref, e := range cached {
		if !index.hasShown(e, index.member(at, ref.Name)) {
			return nil, false
		}
	}
	for _, w := range index.members[at] {
		if ref := p.Ref(w.name); !desired(ref) && !s.isGone(ref, index, w) {
			obj := s.unpack(ref, w, index)
			if obj == nil {
				return nil, false
			}
			members = append(members, obj)
		}
	}
	return members, true
}

// hasShown reports whether w, which may be nil, is at least as recent as the entry of an undesired member. x must be locked.
func (x *Index) hasShown(e *Entry, w *watched) bool {
	switch {
	case e.Version == "" || newer(e.Version, x.version):
		return false
	case w == nil:
		return e.Deleted // else it may only have lost the label by which the watch selects
	case e.Deleted && !w.terminating:
		return newer(w.version, e.Version)
	}
	return w.version == e.Version || newer(w.version, e.Version)
}

// Undesired returns the cached members that are not desired. loaded is what Load returned for the desired objects.
func (s *Set) Undesired(loaded int, desired func(report.Ref) bool) map[report.Ref]*Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.entries) == loaded {
		return nil
	}
	members := map[report.Ref]*Entry{}
	for o, e := range s.entries {
		if ref := o.ref(); e.Member && !desired(ref) {
			members[ref] = e
		}
	}
	return members
}

// ForgetUnowned drops the entries of the objects that are neither members nor desired.
func (s *Set) ForgetUnowned(loaded int, desired func(report.Ref) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.entries) != loaded {
		maps.DeleteFunc(s.entries, func(o object, e *Entry) bool { return !e.Member && !desired(o.ref()) })
	}
}

// Narrow forgets what is known of the pairs outside scope, which a live list has shown empty.
func (s *Set) Narrow(scope record.Scope) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.known, func(p pair, _ WatchID) bool { return !scope.Has(p.value()) })
	maps.DeleteFunc(s.gone, func(ref report.Ref, _ departure) bool { return !scope.Has(record.PairOf(ref)) })
}
