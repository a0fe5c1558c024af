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
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// poll is how often an input is read that cannot be watched, and how long a failure to watch is remembered.
	poll = 30 * time.Second
	// openTimeout bounds the wait for a watch to open.
	openTimeout = 10 * time.Second
	// streamLife bounds how long a connection that died in silence can hide a change.
	streamLife = 2 * time.Minute
	// shortestStream tells a stream that the server ended from one that never worked.
	shortestStream = time.Second
)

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

type watcher struct {
	stop context.CancelFunc
	// started is closed once the watch is open, or err and retry are set.
	started chan struct{}
	err     error
	retry   time.Time
}

func (ws *watches) runUntil(ctx context.Context) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.ctx = ctx
}

// cover reports whether a watch will tell of all later changes in the scope.
func (ws *watches) cover(ctx context.Context, where scope, resource schema.GroupVersionResource) bool {
	ws.mu.Lock()
	narrow := ws.confined || ws.all[where] != nil && ws.all[where].retry.IsZero()
	ws.mu.Unlock()
	if !narrow {
		if err := ws.join(ctx, where.everywhere(), resource); !apierrors.IsForbidden(err) {
			return err == nil
		}
	}
	return ws.join(ctx, where, resource) == nil
}

func (ws *watches) join(ctx context.Context, where scope, resource schema.GroupVersionResource) error {
	ws.mu.Lock()
	w := ws.all[where]
	if w == nil || !w.retry.IsZero() && time.Now().After(w.retry) {
		life, stop := context.WithCancel(ws.ctx)
		w = &watcher{stop: stop, started: make(chan struct{})}
		ws.all[where] = w
		go ws.run(life, w, where, ws.meta.Resource(resource).Namespace(where.namespace))
	}
	ws.mu.Unlock()
	select {
	case <-w.started:
		return w.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (ws *watches) stopUnused() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for where, w := range ws.all {
		if !ws.store.used(where) {
			delete(ws.all, where)
			w.stop()
		}
	}
}

func (ws *watches) run(ctx context.Context, w *watcher, where scope, api metadata.ResourceInterface) {
	defer w.stop()
	s := stream{api: api}
	if err := s.begin(ctx); err != nil {
		log.FromContext(ctx).V(1).Info("Inputs cannot be watched", "kind", where.kind.String(), "namespace", where.namespace, "cause", err.Error())
		ws.mu.Lock()
		w.err, w.retry = err, time.Now().Add(poll)
		ws.mu.Unlock()
		close(w.started)
		return
	}
	close(w.started)
	changed := func(obj *metav1.PartialObjectMetadata) { ws.store.changed(where.kind, obj) }
	for err := s.follow(changed); err == nil; {
		if err = s.open(ctx); err == nil {
			err = s.follow(changed)
		}
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.all[where] == w {
		delete(ws.all, where)
		ws.store.lost(where, shortestStream)
	}
}

// stream is a watch that is opened again where it left off.
type stream struct {
	api     metadata.ResourceInterface
	version string
	events  watch.Interface
	cancel  context.CancelFunc
}

// begin opens the watch at the present. A list of one object is enough to learn when that is.
func (s *stream) begin(ctx context.Context) error {
	listing, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	list, err := s.api.List(listing, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	s.version = list.ResourceVersion
	return s.open(ctx)
}

func (s *stream) open(ctx context.Context) (err error) {
	ctx, s.cancel = context.WithTimeout(ctx, streamLife+openTimeout)
	defer time.AfterFunc(openTimeout, s.cancel).Stop()
	s.events, err = s.api.Watch(ctx, metav1.ListOptions{ResourceVersion: s.version, AllowWatchBookmarks: true,
		TimeoutSeconds: ptr.To(int64(streamLife / time.Second))})
	if err == nil && ctx.Err() != nil {
		s.events.Stop() // client-go answers a timeout with a stream that has ended
		err = ctx.Err()
	}
	if err != nil {
		s.cancel()
	}
	return err
}

// follow reads the open watch to its end, and returns nil if it can be opened again.
func (s *stream) follow(changed func(*metav1.PartialObjectMetadata)) error {
	defer s.cancel()
	defer s.events.Stop()
	opened := time.Now()
	for event := range s.events.ResultChan() {
		obj, ok := event.Object.(*metav1.PartialObjectMetadata)
		if !ok {
			return apierrors.FromObject(event.Object)
		}
		if s.version = obj.ResourceVersion; event.Type != watch.Bookmark {
			changed(obj)
		}
	}
	if time.Since(opened) < shortestStream {
		return errors.New("the watch ended at once")
	}
	return nil
}
