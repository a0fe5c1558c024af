package watch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/report"
)

const (
	// batchDelay gathers the events of many deletions into one pass.
	batchDelay = time.Second
	// summarisers bounds the bodies that a first list holds at once.
	summarisers = 4
)

// watcher is one list, and the watch that follows it.
type watcher struct {
	pool *Pool
	key  key
	// apiVersion is "" if any will do.
	apiVersion string
	index      *cache.Index
	stop       context.CancelFunc

	// started is closed once err is set, or the watch is open.
	started chan struct{}
	err     error
	// progress is when the first list last brought an object.
	progress atomic.Pointer[time.Time]
	// version is where the next stream begins. Only run touches it.
	version string
	unseen  sync.Once

	// users counts the uses, and askers has the sets for each unowned object. Both are guarded by pool.mu.
	users  int
	askers map[types.NamespacedName][]string
}

func start(ctx context.Context, p *Pool, k key, apiVersion string, id cache.WatchID) *watcher {
	ctx, stop := context.WithCancel(ctx)
	w := &watcher{pool: p, key: k, apiVersion: apiVersion, index: cache.NewIndex(id, p.Manager), stop: stop,
		started: make(chan struct{}), askers: map[types.NamespacedName][]string{}}
	w.progress.Store(ptr.To(time.Now()))
	go w.run(ctx)
	return w
}

// await waits for the watch to open, for as long as its list makes progress.
func (w *watcher) await(ctx context.Context) error {
	for {
		select {
		case <-w.started:
			return w.err
		default:
		}
		patience := w.pool.Limits.Stall - time.Since(*w.progress.Load())
		if patience <= 0 {
			err := fmt.Errorf("the list of %s does not come", w.key.kind)
			w.end(err)
			return err
		}
		select {
		case <-w.started:
		case <-time.After(patience):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (w *watcher) query() kube.Query {
	q := kube.Query{Kind: w.key.kind.WithVersion(w.apiVersion), Namespace: w.key.namespace}
	if !w.key.unowned {
		q.Options.LabelSelector = keys.ManagedBy + "=" + w.pool.Manager
	} else if w.key.name != "" {
		q.Options.FieldSelector = named(w.key.name)
	}
	return q
}

func named(name string) string { return fields.OneTermEqualSelector("metadata.name", name).String() }

func (w *watcher) refOf(obj client.Object) report.Ref {
	return record.Pair{Kind: w.key.kind, Namespace: obj.GetNamespace()}.Ref(obj.GetName())
}

func (w *watcher) run(ctx context.Context) {
	defer w.stop()
	var stream watch.Interface
	err := w.list(ctx)
	if err == nil {
		stream, err = w.open(ctx)
	}
	if err != nil {
		w.err = fmt.Errorf("watching %s: %w", w.key.kind, err)
		w.pool.retire(w, w.err)
		close(w.started)
		return
	}
	close(w.started)
	for err == nil {
		if err = w.follow(stream); err == nil {
			stream, err = w.open(ctx)
		}
	}
	if errors.Is(err, errUntrusted) {
		err = nil // a new watch may start at once
	}
	w.end(err)
}

// end stops the watch, and wakes its users.
func (w *watcher) end(err error) {
	for _, set := range w.pool.retire(w, err) {
		w.pool.Wake(set, batchDelay)
	}
	w.stop()
}

// list fills the index. Each body is summed up as it arrives, and then let go.
func (w *watcher) list(ctx context.Context) (err error) {
	q := w.query()
	if q.Whole = !w.key.unowned; w.key.unowned && w.key.name == "" {
		q.Options.FieldSelector = named("-") // no object is asked for yet, so only the version is needed
	}
	bodies := make(chan *unstructured.Unstructured)
	var workers sync.WaitGroup
	for range summarisers {
		workers.Go(func() {
			for live := range bodies {
				ref := w.refOf(live)
				if set := keys.SetOf(ref, live); set != "" {
					w.index.Listed(live, set, func() *cache.Summary { return w.pool.Summarise(ctx, ref, live) })
				}
			}
		})
	}
	w.version, err = w.pool.API.List(ctx, q, func(obj client.Object) {
		w.progress.Store(ptr.To(time.Now()))
		if w.key.unowned {
			w.pool.ask(w, client.ObjectKeyFromObject(obj), obj.GetResourceVersion())
		} else {
			bodies <- obj.(*unstructured.Unstructured)
		}
	})
	close(bodies)
	workers.Wait()
	w.index.Advance(w.version)
	return err
}

// findUnseen looks, once, for members without the label by which the watch selects.
// If that fails, the index stays incomplete, and each set lists for itself.
func (w *watcher) findUnseen(ctx context.Context) {
	w.unseen.Do(func() {
		q := w.query()
		q.Options.LabelSelector = keys.PartOf + "," + keys.ManagedBy + "!=" + w.pool.Manager
		found := map[string][]string{}
		_, err := w.pool.API.List(ctx, q, func(obj client.Object) {
			if set := keys.SetOf(w.refOf(obj), obj); set != "" {
				found[set] = append(found[set], obj.GetNamespace())
			}
		})
		if err == nil {
			w.index.Unseen(found)
		}
	})
}

var (
	errUnanswered = errors.New("the server did not answer the watch")
	errUntrusted  = errors.New("the watch has failed or gone silent")
)

func (w *watcher) open(ctx context.Context) (watch.Interface, error) {
	q := w.query()
	q.Options.ResourceVersion, q.Options.AllowWatchBookmarks = w.version, true
	q.Options.TimeoutSeconds = ptr.To(int64(w.pool.Limits.Stream.Seconds()))
	res, err := w.pool.API.Find(ctx, q.Kind)
	if err != nil {
		return nil, err
	}
	q.Kind = res.GroupVersionKind
	w.index.Opened(q.Kind)
	giveUp := time.AfterFunc(w.pool.Limits.Open, w.stop)
	stream, err := w.pool.API.Watch(ctx, q)
	if !giveUp.Stop() {
		if err == nil {
			stream.Stop()
		}
		return nil, errUnanswered
	}
	return stream, err
}

// follow reads a stream to its end, and returns nil if it ended in the ordinary way.
func (w *watcher) follow(stream watch.Interface) error {
	defer stream.Stop()
	limits, opened := w.pool.Limits, time.Now()
	ticker := time.NewTicker(limits.Behind / 4)
	defer ticker.Stop()
	silent := time.NewTimer(limits.Stream + limits.Stream/10)
	defer silent.Stop()
	for {
		select {
		case event, more := <-stream.ResultChan():
			obj, ok := event.Object.(*metav1.PartialObjectMetadata)
			switch {
			case ok:
				w.note(event.Type, obj)
			case time.Since(opened) < time.Second:
				return errUnanswered // client-go hands back a closed stream when it cannot connect
			case more:
				return errUntrusted
			default:
				return nil
			}
		case now := <-ticker.C:
			if w.index.Behind(now) > limits.Behind {
				return errUntrusted
			}
		case <-silent.C:
			return errUntrusted
		}
	}
}

func (w *watcher) note(event watch.EventType, obj *metav1.PartialObjectMetadata) {
	w.version = obj.ResourceVersion
	var affected []string
	var deleting bool
	switch {
	case event == watch.Bookmark:
	case w.key.unowned && event == watch.Deleted:
		affected = w.pool.ask(w, client.ObjectKeyFromObject(obj), "")
	case w.key.unowned:
		affected = w.pool.ask(w, client.ObjectKeyFromObject(obj), w.version)
	case event == watch.Deleted:
		affected, deleting = w.index.Update(obj, "")
	default:
		affected, deleting = w.index.Update(obj, keys.SetOf(w.refOf(obj), obj))
	}
	w.index.Advance(w.version)
	var delay time.Duration
	if deleting {
		delay = batchDelay
	}
	for _, set := range affected {
		w.pool.Wake(set, delay)
	}
}
