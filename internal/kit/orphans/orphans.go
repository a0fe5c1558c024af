// Package orphans catches the orphan finalizer, which the garbage collector removes within moments, often
// before the parent is reconciled. It is for a parent whose managedFields lack the entry that would show the same.
package orphans

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// eventGrace is how long a teardown waits for the watch to bring the parent's
// deletion. It is bounded because the manager's cache may not cover the parent.
const eventGrace = 10 * time.Second

// Watch has what the parents' informers have shown. It is safe for concurrent use.
type Watch struct {
	mu    sync.Mutex
	kinds sets.Set[schema.GroupKind]
	// deleting has the terminating parents, and whether each was seen with the finalizer.
	deleting map[types.UID]bool
	// awaited has the time at which a teardown first found the watch behind.
	awaited map[types.UID]time.Time
}

// New returns one that no informer feeds yet.
func New() *Watch {
	return &Watch{kinds: sets.New[schema.GroupKind](), deleting: map[types.UID]bool{}, awaited: map[types.UID]time.Time{}}
}

// Set notes whether an informer feeds it with parents of that kind.
func (o *Watch) Set(gk schema.GroupKind, on bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if on {
		o.kinds.Insert(gk)
	} else {
		o.kinds.Delete(gk)
	}
}

// Running reports whether any does.
func (o *Watch) Running() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.kinds) > 0
}

// Hears reports whether an informer feeds it with parents of that one's kind.
func (o *Watch) Hears(parent report.Ref) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.kinds.Has(object.GroupKind(parent))
}

// Saw takes an event, and reports whether it is news.
func (o *Watch) Saw(parent client.Object) bool {
	if parent.GetDeletionTimestamp() == nil {
		return false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	was, known := o.deleting[parent.GetUID()]
	o.deleting[parent.GetUID()] = was || object.IsOrphaning(parent)
	return !known || o.deleting[parent.GetUID()] != was
}

// Forget drops what was seen of a parent that is gone.
func (o *Watch) Forget(parent client.Object) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.deleting, parent.GetUID())
	delete(o.awaited, parent.GetUID())
}

// Seen reports whether parent is known to have been deleted with the orphan policy.
func (o *Watch) Seen(parent client.Object) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.deleting[parent.GetUID()] || object.IsOrphaning(parent)
}

// Policy reports whether parent was deleted with the orphan policy. That is not
// known while the watch has yet to deliver the deletion that the caller has seen.
func (o *Watch) Policy(ref report.Ref, parent client.Object) (orphan, known bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	uid := parent.GetUID()
	orphan, known = o.deleting[uid]
	orphan = orphan || object.IsOrphaning(parent)
	if orphan || known || parent.GetDeletionTimestamp() == nil || !o.kinds.Has(object.GroupKind(ref)) {
		delete(o.awaited, uid)
		return orphan, true
	}
	for other, since := range o.awaited {
		if time.Since(since) > time.Hour {
			delete(o.awaited, other) // no event will tell when such a parent goes
		}
	}
	if o.awaited[uid].IsZero() {
		o.awaited[uid] = time.Now()
	}
	return false, time.Since(o.awaited[uid]) > eventGrace
}
