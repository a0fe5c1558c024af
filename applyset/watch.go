package applyset

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"

	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/report"
)

const (
	// settle gathers the events of many deletions into one pass.
	settle = time.Second
	// watchSeconds bounds how long a connection that died silently can go unnoticed.
	watchSeconds = 300
)

// watchKey is our members of a kind, in one namespace or in all; or, with a
// name, one object that is no member.
type watchKey struct {
	kind            schema.GroupKind
	namespace, name string
}

// watches shares one metadata watch for each kind among all parents.
//
// They are not informers. An informer that loses its watch keeps answering from
// old data while it retries; a watcher dies and wakes its users, whose next pass
// starts another or reports why it cannot.
type watches struct {
	api   *api
	owner string
	wake  func(set string, after time.Duration)

	mu sync.Mutex
	// ctx is nil until a controller starts the source.
	ctx     context.Context
	running map[watchKey]*watcher
	// made counts the watchers so far.
	made watcherID
	// narrow has the kinds that may not be watched across all namespaces.
	narrow sets.Set[schema.GroupKind]
}

func newWatches(api *api, owner string, wake func(string, time.Duration)) *watches {
	return &watches{api: api, owner: owner, wake: wake, running: map[watchKey]*watcher{}, narrow: sets.New[schema.GroupKind]()}
}

// sighting is all that a watcher keeps of an object.
type sighting struct {
	version     string
	terminating bool
}

// watcherID lets a memo name a watcher without keeping a dead one in memory. 0 is none.
type watcherID uint64

// shelf is one set's part of a namespace. A watched single object is in the set "".
type shelf struct{ set, namespace string }

func (w *watcher) identity() watcherID {
	if w == nil {
		return 0
	}
	return w.id
}

type watcher struct {
	id   watcherID
	key  watchKey
	stop context.CancelFunc
	// started is closed once err is set, or the watch is open.
	started chan struct{}
	err     error
	// users is guarded by watches.mu.
	users sets.Set[string]

	mu sync.RWMutex
	// version is the point in the cluster's history that the sightings reflect.
	version string
	shelves map[shelf]map[string]sighting
	setOf   map[types.NamespacedName]string
	// terminating counts such sightings by set.
	terminating map[string]int
}

// acquire returns a running watcher that covers key, or nil if no source has been started.
func (ws *watches) acquire(ctx context.Context, key watchKey, set string) (*watcher, error) {
	if key.name == "" && key.namespace != "" {
		ws.mu.Lock()
		narrow := ws.narrow.Has(key.kind)
		ws.mu.Unlock()
		if !narrow {
			w, err := ws.join(ctx, watchKey{kind: key.kind}, set)
			if !apierrors.IsForbidden(err) {
				return w, err
			}
			ws.mu.Lock()
			ws.narrow.Insert(key.kind)
			ws.mu.Unlock()
		}
	}
	w, err := ws.join(ctx, key, set)
	if apierrors.IsForbidden(err) && key.name == "" {
		ws.mu.Lock()
		ws.narrow.Delete(key.kind) // the missing right may yet be granted for all namespaces
		ws.mu.Unlock()
	}
	return w, err
}

func (ws *watches) join(ctx context.Context, key watchKey, set string) (*watcher, error) {
	ws.mu.Lock()
	if ws.ctx == nil || ws.ctx.Err() != nil {
		ws.mu.Unlock()
		return nil, nil
	}
	w := ws.running[key]
	if w == nil {
		life, stop := context.WithCancel(ws.ctx)
		ws.made++
		w = &watcher{id: ws.made, key: key, stop: stop, started: make(chan struct{}), users: sets.New[string](),
			shelves: map[shelf]map[string]sighting{}, setOf: map[types.NamespacedName]string{}, terminating: map[string]int{}}
		ws.running[key] = w
		go ws.run(life, w)
	}
	w.users.Insert(set)
	ws.mu.Unlock()

	select {
	case <-w.started:
		if w.err != nil {
			return nil, w.err
		}
		return w, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// release ends set's use of the watchers that keep does not ask for.
func (ws *watches) release(set string, keep func(watchKey) bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for key, w := range ws.running {
		if w.users.Has(set) && !keep(key) && w.users.Delete(set).Len() == 0 {
			delete(ws.running, key)
			w.stop()
		}
	}
}

func (ws *watches) run(ctx context.Context, w *watcher) {
	defer w.stop()
	opts := metav1.ListOptions{LabelSelector: keys.ManagedBy + "=" + ws.owner}
	if w.key.name != "" {
		opts = metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", w.key.name).String()}
	}
	var res resource
	open := func() (watch.Interface, error) {
		opts.ResourceVersion, opts.AllowWatchBookmarks, opts.TimeoutSeconds = w.version, true, ptr.To[int64](watchSeconds)
		return ws.api.meta.Resource(res.gvr()).Namespace(w.key.namespace).Watch(ctx, opts)
	}
	var stream watch.Interface
	err := ws.api.using(ctx, w.key.kind.WithVersion(""), func(found resource) (err error) {
		res = found
		w.version, err = ws.api.listMeta(ctx, res, w.key.namespace, opts, func(obj *metav1.PartialObjectMetadata) { w.note(obj, false) })
		return err
	})
	if err == nil {
		stream, err = open()
	}
	if err != nil {
		w.err = fmt.Errorf("watching %s: %w", w.key.kind, err)
		ws.retire(w)
		close(w.started)
		return
	}
	close(w.started)
	for err == nil && ws.follow(w, stream) {
		stream, err = open()
	}
	for _, set := range ws.retire(w) {
		ws.wake(set, settle)
	}
}

// retire takes w out of service, and returns who was using it.
func (ws *watches) retire(w *watcher) []string {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.running[w.key] == w {
		delete(ws.running, w.key)
	}
	return w.users.UnsortedList()
}

// follow reads a stream to its end, and reports whether it ended in the ordinary way.
func (ws *watches) follow(w *watcher, stream watch.Interface) bool {
	defer stream.Stop()
	opened := time.Now()
	for event := range stream.ResultChan() {
		obj, ok := event.Object.(*metav1.PartialObjectMetadata)
		if !ok {
			return false
		}
		w.mu.Lock()
		w.version = obj.ResourceVersion
		var affected []string
		var delay time.Duration
		if event.Type != watch.Bookmark {
			affected, delay = w.note(obj, event.Type == watch.Deleted)
		}
		w.mu.Unlock()
		if w.key.name != "" && affected != nil {
			ws.mu.Lock()
			affected = w.users.UnsortedList()
			ws.mu.Unlock()
		}
		for _, set := range affected {
			ws.wake(set, delay)
		}
	}
	// client-go hands back a stream that is closed already when it cannot connect.
	return time.Since(opened) > time.Second
}

// note records an event, and returns the sets to wake and when.
func (w *watcher) note(obj *metav1.PartialObjectMetadata, gone bool) (affected []string, delay time.Duration) {
	name := types.NamespacedName{Namespace: obj.Namespace, Name: obj.Name}
	old, known := w.setOf[name]
	wasTerminating := false
	if known {
		at := shelf{old, obj.Namespace}
		if wasTerminating = w.shelves[at][obj.Name].terminating; wasTerminating {
			if w.terminating[old]--; w.terminating[old] == 0 {
				delete(w.terminating, old)
			}
		}
		delete(w.setOf, name)
		if delete(w.shelves[at], obj.Name); len(w.shelves[at]) == 0 {
			delete(w.shelves, at)
		}
		affected = append(affected, old)
	}
	set := ""
	if w.key.name == "" {
		set = keys.SetOf(report.Ref{Group: w.key.kind.Group, Kind: w.key.kind.Kind, Namespace: obj.Namespace, Name: obj.Name}, obj)
	}
	if gone || set == "" && w.key.name == "" {
		if wasTerminating && w.terminating[old] > 0 {
			delay = settle
		}
		return affected, delay
	}
	at := shelf{set, obj.Namespace}
	if w.shelves[at] == nil {
		w.shelves[at] = map[string]sighting{}
	}
	w.setOf[name], w.shelves[at][obj.Name] = set, sighting{obj.ResourceVersion, obj.DeletionTimestamp != nil}
	if obj.DeletionTimestamp != nil {
		w.terminating[set]++
		delay = settle
	}
	if !known || old != set {
		affected = append(affected, set)
	}
	return affected, delay
}

// newer reports whether resourceVersion a is known to come after b, both of one resource.
func newer(a, b string) bool {
	return (len(a) > len(b) || len(a) == len(b) && a > b) && numeric(a) && numeric(b)
}

func numeric(version string) bool {
	for _, c := range []byte(version) {
		if c < '0' || c > '9' {
			return false
		}
	}
	return version != ""
}
