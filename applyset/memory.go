package applyset

import (
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/report"
)

// memory is what earlier passes learnt about one set. It saves requests, and
// never justifies a delete.
type memory struct {
	parent report.Ref
	uid    types.UID
	// confirmed is set once the parent was seen on the server.
	confirmed atomic.Bool

	mu    sync.Mutex
	memos map[report.Ref]*memo
	// listed has the pairs whose members, as of that listing, are all in memos.
	listed map[pair]listing
	// scope is the last one recorded, for when the record is damaged.
	scope scope
}

// listing says where in a watcher's history a list was made.
type listing struct {
	watcher watcherID
	version string
}

// memo is what is known about one version of one object. It never changes once stored.
type memo struct {
	uid types.UID
	// version is "" for an object that is missing and meant to stay so.
	version string
	// watcher was running before this version was read, so it will report any later one.
	watcher watcherID
	member  bool
	// hash and form are of the desired object that was applied, or found applied.
	// If there is none, hash is 0 and form is the object's digest annotation.
	hash uint64
	form string
	// unapplied means that hash was only judged: the object was terminating or paused in an older form.
	unapplied bool
	// settled means that nothing is to be done while hash and version stay the same.
	settled bool
	// plain means that the object is a member that is neither terminating nor paused, with no fields to take over.
	plain bool
	// tolerated sums up the ways in which the server's reply differed from what was applied.
	tolerated uint64
	// outcome is nil for an object that is simply ready.
	outcome *report.Entry
	// expires is when a readiness check wants to run again.
	expires time.Time
	// body is kept only if the caller has asked for it, and never for a Secret.
	body *unstructured.Unstructured
}

// applied reports whether it was applied in its current form, as far as this process knows.
func (it *item) applied() bool {
	return it.known != nil && it.known.hash == it.hash && !it.known.unapplied
}

// remember returns the memory of parent's set. A re-created parent starts afresh.
func (t *Tracker) remember(id string, parent report.Ref, uid types.UID) *memory {
	t.mu.Lock()
	defer t.mu.Unlock()
	mem := t.memories[id]
	if mem == nil || mem.uid != uid {
		mem = &memory{parent: parent, uid: uid, memos: map[report.Ref]*memo{}, listed: map[pair]listing{}}
		if uid != "" {
			t.memories[id] = mem
		}
	}
	return mem
}

func (t *Tracker) forget(id string, uid types.UID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if mem := t.memories[id]; mem == nil || mem.uid == uid {
		delete(t.memories, id)
		t.watches.release(id, func(watchKey) bool { return false })
	}
}

// noteListed makes sure that a listed member has a memo, as listed promises. m must be locked.
func (m *memory) noteListed(ref report.Ref, glimpse *memo) {
	if old := m.memos[ref]; old == nil || !old.member || old.uid != glimpse.uid {
		m.memos[ref] = glimpse
	}
}

func refOf(gk schema.GroupKind, obj client.Object) report.Ref {
	return report.Ref{Group: gk.Group, Kind: gk.Kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}
}
