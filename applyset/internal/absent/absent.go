// Package absent remembers which optional kinds the server lacks, and wakes the
// parents that skip one when it arrives. All parents share the looking.
package absent

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/internal/object"
)

const (
	// Interval is how often to ask for a kind when CRDs cannot be watched.
	Interval = 20 * time.Second
	// renewal is the life of a watch, and how long a refused one is done without.
	renewal = 5 * time.Minute
	// firstDelay starts the looks that follow a CRD's event, as discovery lags behind it.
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

// Note takes in that the server has just denied gk. It reports whether set will be woken.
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
	if w.stop(); k.awaited[gk] == w {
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
// ctx ends. ctx must end afterwards.
func await(ctx context.Context, api kube.API, gk schema.GroupKind) {
	// news is true for an event of a CRD in gk's group, and false for a plain turn to look.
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
		if failed = !denied; failed {
			delay = time.Second
		}
		if again = nil; delay < Interval {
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
	// With no resourceVersion, a watch begins with the CRDs that exist, so none is missed.
	q := kube.Query{Kind: object.CRD.WithVersion("v1")}
	q.Options.TimeoutSeconds = ptr.To(int64(renewal.Seconds()))
	for ctx.Err() == nil {
		opened := time.Now()
		if stream, err := api.Watch(ctx, q); err == nil {
			for event := range stream.ResultChan() {
				if crd, ok := event.Object.(client.Object); ok && event.Type != watch.Deleted {
					if _, its, _ := strings.Cut(crd.GetName(), "."); its == group {
						send(true)
					}
				}
			}
			stream.Stop()
			send(false) // an aggregated API brings a kind with no CRD
		}
		for time.Since(opened) < renewal-time.Second {
			select {
			case <-ctx.Done():
				return
			case <-time.After(Interval):
				send(false)
			}
		}
	}
}
