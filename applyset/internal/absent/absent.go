// Package absent remembers which optional kinds the server lacks, and wakes the
// parents that skip one when it arrives. All parents share the lookups.
package absent

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/stream"
)

const (
	// Interval is how often to ask for a kind when CRDs cannot be watched.
	Interval = 20 * time.Second
	// renewal is the life of a stream, and the time from one attempt to watch to the next.
	renewal = 5 * time.Minute
	// openTimeout is how long the server has to begin a stream.
	openTimeout = 5 * time.Second
	// firstDelay is the first pause between the lookups that follow a CRD's event. Discovery lags behind the event.
	firstDelay = 250 * time.Millisecond
)

// Kinds is safe for concurrent use. It remembers nothing before Start.
type Kinds struct {
	API  kube.API
	Wake func(set string, after time.Duration)

	mu sync.Mutex
	// ctx is nil until Start.
	ctx     context.Context
	awaited map[schema.GroupKind]*waiters
}

// waiters are the sets that skip one kind. There is at least one.
type waiters struct {
	sets sets.Set[string]
	stop context.CancelFunc
}

// Start allows looking in the background, which ends with ctx.
func (k *Kinds) Start(ctx context.Context) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.ctx = ctx
}

// Known reports whether gk is known to be absent. If so, set is woken when that ends.
func (k *Kinds) Known(gk schema.GroupKind, set string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	w := k.awaited[gk]
	if w != nil {
		w.sets.Insert(set)
	}
	return w != nil
}

// Note records that the server has just said that it lacks gk. It reports whether set will be woken when gk arrives.
func (k *Kinds) Note(gk schema.GroupKind, set string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.ctx == nil || k.ctx.Err() != nil {
		return false
	}
	if k.awaited == nil {
		k.awaited = map[schema.GroupKind]*waiters{}
	}
	if k.awaited[gk] == nil {
		ctx, stop := context.WithCancel(k.ctx)
		w := &waiters{sets: sets.New[string](), stop: stop}
		k.awaited[gk] = w
		go func() {
			await(ctx, k.API, gk)
			for _, set := range k.end(gk, w) {
				k.Wake(set, 0)
			}
		}()
	}
	k.awaited[gk].sets.Insert(set)
	return true
}

func (k *Kinds) end(gk schema.GroupKind, w *waiters) []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	w.stop()
	if k.awaited[gk] == w {
		delete(k.awaited, gk)
	}
	return w.sets.UnsortedList()
}

// Forget stops looking for the kinds that only set was waiting for.
func (k *Kinds) Forget(set string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for gk, w := range k.awaited {
		if w.sets.Delete(set).Len() == 0 {
			delete(k.awaited, gk)
			w.stop()
		}
	}
}

// await returns once gk is served, or its absence can no longer be confirmed, or
// ctx ends. The caller must then cancel ctx, to end the watch.
func await(ctx context.Context, api kube.API, gk schema.GroupKind) {
	// news is true for an event of a CRD in gk's group, and false when it is merely time for a lookup.
	news := make(chan bool)
	go follow(ctx, api, gk.Group, news)
	var again <-chan time.Time
	delay, failed := Interval, false
	for {
		select {
		case <-ctx.Done():
			return
		case <-again:
		case event := <-news:
			if event {
				delay = firstDelay
			}
		}
		_, err := api.Find(ctx, gk.WithVersion(""))
		denied := errors.Is(err, kube.ErrNotServed)
		if err == nil || !denied && failed {
			return
		}
		// One failure is usual while a new group enters discovery.
		failed = !denied
		if failed {
			delay = time.Second
		}
		again = nil
		if delay < Interval {
			again, delay = time.After(delay), delay*4
		}
	}
}

// follow sends news until ctx ends: from a watch on CRDs, or else at each Interval.
func follow(ctx context.Context, api kube.API, group string, news chan<- bool) {
	send := func(event bool) {
		select {
		case news <- event:
		case <-ctx.Done():
		}
	}
	for ctx.Err() == nil {
		began, wasOpen := time.Now(), false
		// With no list, each stream begins with the CRDs that exist, so none is missed.
		err := stream.Loop{
			Limits: stream.Limits{Open: openTimeout, Stream: renewal},
			Watch: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
				return api.Watch(ctx, kube.Query{Kind: object.CRD.WithVersion("v1"), Options: opts})
			},
			Opened: func() {
				if wasOpen {
					send(false) // an aggregated API brings a kind with no CRD, so look at each renewal
				}
				wasOpen = true
			},
			Event: func(event watch.EventType, crd *metav1.PartialObjectMetadata) {
				if _, itsGroup, _ := strings.Cut(crd.Name, "."); itsGroup == group && event != watch.Deleted {
					send(true)
				}
			},
		}.Run(ctx)
		if wasOpen || errors.Is(err, stream.ErrUnanswered) {
			send(false) // the kind may have arrived while we relied on the watch
		}
		for time.Since(began) < renewal {
			select {
			case <-ctx.Done():
				return
			case <-time.After(Interval):
				send(false)
			}
		}
	}
}
