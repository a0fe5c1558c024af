package watch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/stream"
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
	loop       *stream.Running
	unseen     sync.Once

	// users counts the uses, and askers has the sets for each unowned object. Both are guarded by pool.mu.
	users  int
	askers map[types.NamespacedName][]string
}

// start needs p to be locked.
func start(ctx context.Context, p *Pool, k key, apiVersion string, id cache.WatchID) *watcher {
	w := &watcher{pool: p, key: k, apiVersion: apiVersion, index: cache.NewIndex(id, p.Manager)}
	w.index.AllNamespaces = k.namespace == ""
	w.askers = map[types.NamespacedName][]string{}
	w.loop = stream.Loop{Limits: p.Limits, List: w.list, Watch: w.open, Event: w.note, Behind: w.index.Behind}.Start(ctx, w.ended)
	return w
}

// await waits for the watch to open, for as long as its list makes progress.
func (w *watcher) await(ctx context.Context) error { return w.explain(w.loop.Await(ctx)) }

func (w *watcher) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("watching %s: %w", w.key.kind, err)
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

// ended takes the watch out of service, and wakes its users so that they start another.
// If the server refused it from the start, they get the error instead.
func (w *watcher) ended(err error, wasOpen bool) {
	users := w.pool.retire(w, w.explain(err))
	if wasOpen || errors.Is(err, stream.ErrStalled) {
		for _, set := range users {
			w.pool.Wake(set, batchDelay)
		}
	}
}

// list fills the index. It keeps a summary of each member, and not its body.
func (w *watcher) list(ctx context.Context, progress func()) (string, error) {
	q := w.query()
	q.Whole = !w.key.unowned
	if w.key.unowned && w.key.name == "" {
		q.Options.FieldSelector = named("-") // this matches nothing: only the list's resourceVersion is needed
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
	version, err := w.pool.API.List(ctx, q, func(obj client.Object) {
		progress()
		if w.key.unowned {
			w.pool.ask(w, client.ObjectKeyFromObject(obj), obj.GetResourceVersion())
		} else {
			bodies <- obj.(*unstructured.Unstructured)
		}
	})
	close(bodies)
	workers.Wait()
	w.index.Advance(version)
	return version, err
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

func (w *watcher) open(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	q := w.query()
	opts.LabelSelector, opts.FieldSelector = q.Options.LabelSelector, q.Options.FieldSelector
	res, err := w.pool.API.Find(ctx, q.Kind)
	if err != nil {
		return nil, err
	}
	q.Kind, q.Options = res.GroupVersionKind, opts
	w.index.Opened(q.Kind)
	return w.pool.API.Watch(ctx, q)
}

// note puts an event in the index, and wakes the sets that it concerns.
func (w *watcher) note(event watch.EventType, obj *metav1.PartialObjectMetadata) {
	var affected []string
	var deleting bool
	switch {
	case event == watch.Bookmark:
	case w.key.unowned && event == watch.Deleted:
		affected = w.pool.ask(w, client.ObjectKeyFromObject(obj), "")
	case w.key.unowned:
		affected = w.pool.ask(w, client.ObjectKeyFromObject(obj), obj.ResourceVersion)
	case event == watch.Deleted:
		affected, deleting = w.index.Update(obj, "")
	default:
		affected, deleting = w.index.Update(obj, keys.SetOf(w.refOf(obj), obj))
	}
	w.index.Advance(obj.ResourceVersion)
	var delay time.Duration
	if deleting {
		delay = batchDelay
	}
	for _, set := range affected {
		w.pool.Wake(set, delay)
		w.pool.echoes.schedule(set, w.pool.wakeAgain)
	}
}
