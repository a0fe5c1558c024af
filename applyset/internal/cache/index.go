package cache

import (
	"slices"
	"sync"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// WatchID lets an entry name a watch without holding a dead one in memory. 0 is none.
type WatchID uint32

// Index is what one watch has shown, beginning with a consistent list.
type Index struct {
	// AllNamespaces means that the operator may list the kind everywhere. Set it before the index is shared.
	AllNamespaces bool

	id WatchID
	// manager is the value of the label by which the watch selects members.
	manager string

	mu sync.RWMutex
	// version is the point in the cluster's history that the index reflects.
	version string
	// kind has the API version that the watch is open on.
	kind    schema.GroupVersionKind
	objects map[name]*watched
	// members has the same objects by set, unless they are in none.
	members map[place][]*watched
	// terminating counts such members by set.
	terminating map[interned]int

	// summaries has each listed member whose set has yet to look at this index. The
	// value is nil if the member has changed since, or could not be summed up.
	summaries map[*watched]*Summary
	// incomplete has the places with a member that the watch may not see. It is nil until those were looked for.
	incomplete sets.Set[place]
	// vanished has the places that lost a member before their set had looked.
	vanished sets.Set[place]

	// expected is one write of ours that the watch must show. A later write replaces it only once it has been shown.
	expected expectation
}

// interned is a string that many objects share.
type interned = unique.Handle[string]

type name struct {
	namespace interned
	name      string
}

func nameOf(key types.NamespacedName) name { return name{unique.Make(key.Namespace), key.Name} }

// place is one set's part of a namespace.
type place struct{ set, namespace interned }

func placeOf(set, namespace string) place { return place{unique.Make(set), unique.Make(namespace)} }

// watched is all that an index holds of an object.
type watched struct {
	name string
	// version is "" for an object outside any set that is gone.
	version string
	// metadata is from packMetadata.
	metadata string
	set      interned
	// position is its index in members.
	position    int32
	terminating bool
}

// NewIndex returns an empty index.
func NewIndex(id WatchID, manager string) *Index {
	return &Index{id: id, manager: manager, objects: map[name]*watched{}, members: map[place][]*watched{},
		terminating: map[interned]int{}, vanished: sets.New[place]()}
}

// ID returns 0 for a nil index.
func (x *Index) ID() WatchID {
	if x == nil {
		return 0
	}
	return x.id
}

// Opened notes the API version of a new stream.
func (x *Index) Opened(kind schema.GroupVersionKind) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.kind = kind
}

// Advance notes that the watch has delivered everything up to version.
func (x *Index) Advance(version string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.version = version
}

// Listed notes a member from the first list. summarise may edit obj, and return nil.
func (x *Index) Listed(obj client.Object, set string, summarise func() *Summary) {
	w, key := newWatched(obj, set), nameOf(client.ObjectKeyFromObject(obj))
	summary := summarise()
	x.mu.Lock()
	defer x.mu.Unlock()
	x.remove(key) // a list that starts over brings the same objects again
	x.add(key, w)
	if x.summaries == nil {
		x.summaries = map[*watched]*Summary{}
	}
	x.summaries[w] = summary
}

// Update notes an event. The object is in no set, or gone, if set is "". It returns
// the sets that this concerns, and whether more deletions are to be expected.
func (x *Index) Update(obj client.Object, set string) (affected []string, deleting bool) {
	var w *watched
	if set != "" {
		w = newWatched(obj, set)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.version = obj.GetResourceVersion()
	key := nameOf(client.ObjectKeyFromObject(obj))
	_, unclaimed := x.summaries[x.objects[key]]
	if old := x.remove(key); old != nil {
		affected, deleting = []string{old.set.Value()}, old.terminating && x.terminating[old.set] > 0
		if unclaimed && set != old.set.Value() {
			x.vanished.Insert(place{old.set, key.namespace}) // it may only have lost a label
		}
	}
	if w == nil {
		return affected, deleting
	}
	x.add(key, w)
	if unclaimed {
		x.summaries[w] = nil
	}
	return slices.Compact(append(affected, set)), w.terminating
}

func newWatched(obj client.Object, set string) *watched {
	return &watched{name: obj.GetName(), version: obj.GetResourceVersion(), metadata: packMetadata(obj), set: unique.Make(set),
		terminating: obj.GetDeletionTimestamp() != nil}
}

func (x *Index) add(key name, w *watched) {
	at := place{w.set, key.namespace}
	w.position = int32(len(x.members[at]))
	x.objects[key], x.members[at] = w, append(x.members[at], w)
	if w.terminating {
		x.terminating[w.set]++
	}
}

func (x *Index) remove(key name) *watched {
	w := x.objects[key]
	if w == nil {
		return nil
	}
	delete(x.objects, key)
	delete(x.summaries, w)
	at := place{w.set, key.namespace}
	all := x.members[at]
	last := len(all) - 1
	all[w.position], all[last].position = all[last], w.position
	x.members[at] = slices.Delete(all, last, last+1)
	if last == 0 {
		delete(x.members, at)
	}
	if w.terminating {
		x.terminating[w.set]--
		if x.terminating[w.set] == 0 {
			delete(x.terminating, w.set)
		}
	}
	return w
}

// member returns the object of that name if it is in the place. x must be locked.
func (x *Index) member(at place, objName string) *watched {
	if w := x.objects[name{at.namespace, objName}]; w != nil && w.set == at.set {
		return w
	}
	return nil
}

// Unseen notes all the members that lack the label by which the watch selects, by set and namespace.
func (x *Index) Unseen(members map[string][]string) {
	incomplete := sets.New[place]()
	for set, namespaces := range members {
		for _, namespace := range namespaces {
			incomplete.Insert(placeOf(set, namespace))
		}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.incomplete = incomplete
}

// claim hands over the summaries of a place by name, and reports whether the index is known to have all its members.
func (x *Index) claim(at place) (summaries map[string]*Summary, complete bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	summaries = map[string]*Summary{}
	complete = x.incomplete != nil && !x.incomplete.Has(at) && !x.vanished.Has(at)
	for _, w := range x.members[at] {
		// A member that came after the first list is another process's work, which may have left unseen ones too.
		summary, listed := x.summaries[w]
		summaries[w.name], complete = summary, complete && listed
		delete(x.summaries, w)
	}
	if len(x.summaries) == 0 {
		x.summaries = nil // a map never shrinks
	}
	return summaries, complete
}

// ahead reports whether the watch has yet to reach e, and so will report anything after it. x must be locked.
func (x *Index) ahead(e *Entry) bool { return e.Watch == x.id && newer(e.Version, x.version) }

// expectation is a write to, or a delete of, one version of one object.
type expectation struct {
	key     name
	version string
	deleted bool
	since   time.Time
}

// Expect notes that the watch owes an event: for that version, or for its deletion. x may be nil.
func (x *Index) Expect(obj client.Object, deleted bool, now time.Time) {
	if x == nil {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.shown() {
		x.expected = expectation{nameOf(client.ObjectKeyFromObject(obj)), obj.GetResourceVersion(), deleted, now}
	}
}

// Behind returns for how long the watch has owed an event, or 0.
func (x *Index) Behind(now time.Time) time.Duration {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if x.shown() {
		return 0
	}
	return now.Sub(x.expected.since)
}

func (x *Index) shown() bool {
	e := x.expected
	w := x.objects[e.key]
	return !newer(e.version, x.version) && (!e.deleted || w == nil || w.version != e.version)
}
