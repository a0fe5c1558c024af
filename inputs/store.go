package inputs

import (
	"cmp"
	"reflect"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/report"
)

// longestPass is how long a Reconcile may go on reading for a parent that has been deleted.
const longestPass = 10 * time.Minute

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

type parent struct {
	kind schema.GroupKind
	key  client.ObjectKey
	uid  types.UID
}

// scope is a kind in one namespace, or in all.
type scope struct {
	kind      schema.GroupKind
	namespace string
}

func (s scope) everywhere() scope { return scope{kind: s.kind} }

// target is one object or, without a name, all those of a scope.
type target struct {
	scope
	name string
}

// query is a target in the form in which it was asked for.
type query struct {
	target
	version string
	goType  reflect.Type
	options string
}

// answer is what the server said to a query. It never changes.
type answer struct {
	value   runtime.Object
	err     error
	version string
	// items has the resourceVersion of the object, or of each one in a list.
	items map[client.ObjectKey]string
}

// input is a query that some parents depend on.
type input struct {
	readers sets.Set[parent]
	// selector is nil for one object.
	selector labels.Selector
	// held is nil unless a watch will tell when it is out of date.
	held *answer
	// last has the items of the last answer, held or not.
	last map[client.ObjectKey]string
	// seen is the store's clock at the last change. An answer that was asked for before it is not held.
	seen uint64
}

// store knows who has read what. It does no I/O.
type store struct {
	mu     sync.Mutex
	clock  uint64
	queues map[schema.GroupKind]queue
	inputs map[target]map[query]*input
	// reads is true for what a parent has read since its last sweep.
	reads map[parent]map[query]bool
	// users counts the inputs that a watch of each scope would serve.
	users   map[scope]int
	deleted *cache.Expiring
}

func newStore() *store {
	return &store{queues: map[schema.GroupKind]queue{}, inputs: map[target]map[query]*input{},
		reads: map[parent]map[query]bool{}, users: map[scope]int{}, deleted: cache.NewExpiring()}
}

func (s *store) serve(kind schema.GroupKind, q queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queues[kind] = q
}

// retire forgets the parents of a controller that has stopped.
func (s *store) retire(kind schema.GroupKind, q queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queues[kind] != q {
		return
	}
	delete(s.queues, kind)
	for p, reads := range s.reads {
		for q := range reads {
			if p.kind == kind {
				s.drop(p, q)
			}
		}
	}
}

// read notes that p depends on q, unless nothing could wake p. If no answer is held, fetch one and pass it to hold with seen.
func (s *store) read(p parent, q query, selector labels.Selector) (held *answer, seen uint64, tracked bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, gone := s.deleted.Get(p); gone || p.uid == "" || s.queues[p.kind] == nil {
		return nil, 0, false
	}
	in := s.inputs[q.target][q]
	if in == nil {
		in = &input{readers: sets.New[parent](), selector: selector}
		s.expire(in, 0)
		put(s.inputs, q.target, q, in)
		s.count(q.scope, 1)
	}
	in.readers.Insert(p)
	put(s.reads, p, q, true)
	return in.held, in.seen, true
}

func put[K comparable, V any](all map[K]map[query]V, key K, q query, value V) {
	if all[key] == nil {
		all[key] = map[query]V{}
	}
	all[key][q] = value
}

// hold stores a if the input has not changed since seen, and returns the answer that the reader should use.
// An answer that is already held wins. Events are compared with it for all readers, so a reader
// that used an older one might never be woken.
func (s *store) hold(q query, seen uint64, a *answer) *answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	in := s.inputs[q.target][q]
	if in == nil || in.seen != seen {
		return a
	}
	in.held = cmp.Or(in.held, a)
	return in.held
}

// noteAnswer is for each answer that the server has given.
func (s *store) noteAnswer(q query, a *answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if in := s.inputs[q.target][q]; in != nil {
		in.last = a.items
	}
}

func (s *store) versions(p parent) map[report.Ref]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := map[report.Ref]string{}
	for q := range s.reads[p] {
		for key, version := range s.inputs[q.target][q].last {
			all[report.Ref{Group: q.kind.Group, Kind: q.kind.Kind, Namespace: key.Namespace, Name: key.Name}] = version
		}
	}
	return all
}

// sweep reports whether it dropped anything.
func (s *store) sweep(p parent) (dropped bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for q, read := range s.reads[p] {
		s.reads[p][q] = false
		if !read {
			s.drop(p, q)
			dropped = true
		}
	}
	return dropped
}

// forget drops the reads of a parent that has left the manager's cache, and tracks no more of them.
func (s *store) forget(p parent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deleted.Set(p, nil, longestPass)
	for q := range s.reads[p] {
		s.drop(p, q)
	}
}

// readmit undoes forget for a parent that is back in the manager's cache. It wakes
// the parent, whose Reconcile may have come first and made reads that were not tracked.
func (s *store) readmit(p parent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, gone := s.deleted.Get(p); gone {
		s.deleted.Delete(p)
		s.wake(p, 0)
	}
}

func (s *store) used(where scope) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.users[where] > 0
}

// changed expires the inputs that a watch event affects.
func (s *store) changed(kind schema.GroupKind, obj *metav1.PartialObjectMetadata) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, in := range s.covering(target{scope{kind, obj.Namespace}, obj.Name}) {
		if in.affectedBy(obj) {
			s.expire(in, 0)
		}
	}
}

func (in *input) affectedBy(obj *metav1.PartialObjectMetadata) bool {
	if in.held == nil {
		return true // a list that is on its way may have the object
	}
	if order, err := resourceversion.CompareResourceVersion(obj.ResourceVersion, in.held.version); err == nil && order <= 0 {
		return false
	}
	return in.selector == nil || in.selector.Matches(labels.Set(obj.Labels)) || in.held.items[client.ObjectKeyFromObject(obj)] != ""
}

func (s *store) invalidate(obj target) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, in := range s.covering(obj) {
		s.expire(in, 0)
	}
}

// lost expires the inputs of a watch that has ended, as their changes would now go unseen.
func (s *store) lost(where scope, wakeAfter time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for t, inputs := range s.inputs {
		if t.scope != where && t.everywhere() != where {
			continue
		}
		for _, in := range inputs {
			s.expire(in, wakeAfter)
		}
	}
}

func (s *store) wakeAfter(p parent, delay time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wake(p, delay)
}

// The methods below need the lock.

func (s *store) wake(p parent, delay time.Duration) {
	if q := s.queues[p.kind]; q != nil {
		q.AddAfter(reconcile.Request{NamespacedName: p.key}, delay)
	}
}

// expire drops the held answer, and wakes all its readers. The watch cannot be left to wake them:
// if one reader fetches a newer answer first, the event no longer counts as a change.
func (s *store) expire(in *input, wakeAfter time.Duration) {
	s.clock++
	in.held, in.seen = nil, s.clock
	for p := range in.readers {
		s.wake(p, wakeAfter)
	}
}

// covering returns the reads of obj, and the lists that could have it.
func (s *store) covering(obj target) (all []*input) {
	for _, t := range [...]target{obj, {scope: obj.scope}, {scope: obj.everywhere()}} {
		for _, in := range s.inputs[t] {
			all = append(all, in)
		}
	}
	return all
}

func (s *store) drop(p parent, q query) {
	delete(s.reads[p], q)
	if len(s.reads[p]) == 0 {
		delete(s.reads, p)
	}
	if s.inputs[q.target][q].readers.Delete(p).Len() > 0 {
		return
	}
	delete(s.inputs[q.target], q)
	if len(s.inputs[q.target]) == 0 {
		delete(s.inputs, q.target)
	}
	s.count(q.scope, -1)
}

func (s *store) count(where scope, n int) {
	for _, covering := range [...]scope{where, where.everywhere()} {
		s.users[covering] += n
		if s.users[covering] == 0 {
			delete(s.users, covering)
		}
	}
}
