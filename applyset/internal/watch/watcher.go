package watch

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/keys"
)

const (
	// batchDelay gathers the events of many deletions into one pass.
	batchDelay = time.Second
	// watchSeconds bounds how long a connection that died silently can go unnoticed.
	watchSeconds = 300
)

// watcher is one list, and the watch that follows it.
type watcher struct {
	pool  *Pool
	key   Key
	index *cache.Index
	stop  context.CancelFunc
	// started is closed once err is set, or the watch is open.
	started chan struct{}
	err     error
	// users is guarded by pool.mu.
	users sets.Set[string]
	// version is where the next stream begins. Only run touches it.
	version string
}

func (w *watcher) query() kube.Query {
	q := kube.Query{Kind: w.key.Kind.WithVersion(""), Namespace: w.key.Namespace}
	if w.key.Name == "" {
		q.Options.LabelSelector = keys.ManagedBy + "=" + w.pool.manager
	} else {
		q.Options.FieldSelector = fields.OneTermEqualSelector("metadata.name", w.key.Name).String()
	}
	return q
}

func (w *watcher) run(ctx context.Context) {
	defer w.stop()
	var stream watch.Interface
	var err error
	if w.version, err = w.pool.api.List(ctx, w.query(), func(obj client.Object) { w.index.Update(obj, w.setOf(obj)) }); err == nil {
		w.index.Advance(w.version)
		stream, err = w.open(ctx)
	}
	if err != nil {
		w.err = fmt.Errorf("watching %s: %w", w.key.Kind, err)
		w.pool.retire(w)
		close(w.started)
		return
	}
	close(w.started)
	for err == nil && w.follow(stream) {
		stream, err = w.open(ctx)
	}
	w.pool.retire(w)
	for _, set := range w.pool.usersOf(w) {
		w.pool.wake(set, batchDelay)
	}
}

func (w *watcher) open(ctx context.Context) (watch.Interface, error) {
	q := w.query()
	q.Options.ResourceVersion, q.Options.AllowWatchBookmarks, q.Options.TimeoutSeconds = w.version, true, ptr.To[int64](watchSeconds)
	return w.pool.api.Watch(ctx, q)
}

// follow reads a stream to its end, and reports whether it ended in the ordinary way.
func (w *watcher) follow(stream watch.Interface) bool {
	defer stream.Stop()
	opened := time.Now()
	for event := range stream.ResultChan() {
		obj, ok := event.Object.(*metav1.PartialObjectMetadata)
		if !ok {
			return false
		}
		switch w.version = obj.ResourceVersion; event.Type {
		case watch.Bookmark:
			w.index.Advance(w.version)
		case watch.Deleted:
			w.notify(w.index.Update(obj, ""))
		default:
			w.notify(w.index.Update(obj, w.setOf(obj)))
		}
	}
	// client-go hands back a stream that is closed already when it cannot connect.
	return time.Since(opened) > time.Second
}

func (w *watcher) setOf(obj client.Object) string {
	if w.key.Name != "" {
		return cache.Unowned
	}
	return keys.SetOf(record.Pair{Kind: w.key.Kind, Namespace: obj.GetNamespace()}.Ref(obj.GetName()), obj)
}

func (w *watcher) notify(affected []string, deleting bool) {
	if w.key.Name != "" && affected != nil {
		affected = w.pool.usersOf(w)
	}
	var delay time.Duration
	if deleting {
		delay = batchDelay
	}
	for _, set := range affected {
		w.pool.wake(set, delay)
	}
}
