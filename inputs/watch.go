package inputs

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/stream"
)

const (
	// poll is how often an input is read that cannot be watched, and how long a failure to watch is remembered.
	poll = 30 * time.Second
	// afterLoss is when the readers of a watch that has ended are woken.
	afterLoss = time.Second
)

var limits = stream.Limits{Open: 10 * time.Second, Stall: 10 * time.Second, Stream: 2 * time.Minute}

// watches has one metadata watch for each kind; where that is forbidden, one for
// each namespace. They are not informers, which would keep every object of the kind.
type watches struct {
	meta     metadata.Interface
	store    *store
	confined bool

	mu  sync.Mutex
	ctx context.Context
	all map[scope]*watcher
}

// watcher is a watch that runs, or that has failed. Its fields are guarded by watches.mu.
type watcher struct {
	loop *stream.Running
	// failed is true once the loop has ended, and wasOpen if a stream had opened before that.
	failed, wasOpen bool
	// backoff is handed on from each watcher of a scope to the next.
	backoff stream.Backoff
}

// mayRetry reports whether w has failed, and it is time for another.
func (w *watcher) mayRetry() bool {
	if w.wasOpen {
		return w.failed && !w.backoff.Waiting()
	}
	return w.failed && time.Since(w.backoff.At) >= poll
}

func (ws *watches) runUntil(ctx context.Context) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.ctx = ctx
}

// cover reports whether a watch will tell of all later changes in the scope.
func (ws *watches) cover(ctx context.Context, where scope, resource schema.GroupVersionResource) bool {
	ws.mu.Lock()
	narrow := ws.confined || ws.all[where] != nil && !ws.all[where].failed
	ws.mu.Unlock()
	if !narrow {
		if err := ws.join(ctx, where.everywhere(), resource); !apierrors.IsForbidden(err) {
			return err == nil
		}
	}
	return ws.join(ctx, where, resource) == nil
}

// join starts the scope's watch if need be, and waits for it to open.
func (ws *watches) join(ctx context.Context, where scope, resource schema.GroupVersionResource) error {
	ws.mu.Lock()
	w := ws.all[where]
	switch {
	case w == nil:
		w = ws.start(where, resource, stream.Backoff{})
	case w.mayRetry():
		w = ws.start(where, resource, w.backoff)
	}
	failed, cause := w.failed, w.backoff.Err
	ws.mu.Unlock()
	if failed {
		return cause
	}
	return w.loop.Await(ctx)
}

func (ws *watches) stopUnused() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for where, w := range ws.all {
		if !ws.store.used(where) {
			delete(ws.all, where)
			w.loop.Stop()
		}
	}
}

// start needs ws to be locked.
func (ws *watches) start(where scope, resource schema.GroupVersionResource, backoff stream.Backoff) *watcher {
	api := ws.meta.Resource(resource).Namespace(where.namespace)
	w := &watcher{backoff: backoff}
	ws.all[where] = w
	w.loop = stream.Loop{
		Limits: limits,
		// The watch begins at the present. A list of one object is enough to learn when that is.
		List: func(ctx context.Context, _ func()) (string, error) {
			ctx, cancel := direct.WithDeadline(ctx)
			defer cancel()
			list, err := api.List(ctx, metav1.ListOptions{Limit: 1})
			if err != nil {
				return "", err
			}
			return list.ResourceVersion, nil
		},
		Watch: api.Watch,
		Event: func(event watch.EventType, obj *metav1.PartialObjectMetadata) {
			if event != watch.Bookmark {
				ws.store.changed(where.kind, obj)
			}
		},
	}.Start(ws.ctx, func(err error, wasOpen bool) { ws.ended(w, where, err, wasOpen) })
	return w
}

// ended drops the answers that relied on w, and notes its failure.
func (ws *watches) ended(w *watcher, where scope, err error, wasOpen bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w.failed, w.wasOpen, w.backoff = true, wasOpen, w.backoff.Failed(err)
	if ws.all[where] != w {
		return
	}
	if !wasOpen {
		log.FromContext(ws.ctx).V(1).Info("Inputs cannot be watched",
			"kind", where.kind.String(), "namespace", where.namespace, "cause", err.Error())
		return
	}
	if errors.Is(err, stream.ErrUntrusted) {
		delete(ws.all, where) // the next read may start another at once
	}
	ws.store.lost(where, afterLoss)
}
