// Package watch keeps the cache's indexes current, and wakes the parents that an event concerns.
//
// Its watches are not informers. An informer that loses its watch keeps answering
// from old data while it retries; a watch here dies and wakes its users, whose
// next pass starts another or reports why it cannot.
package watch

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
)

// Key is our members of a kind, in one namespace or in all; or, with a name, one
// object that is no member.
type Key struct {
	Kind            schema.GroupKind
	Namespace, Name string
}

// Pool shares one metadata watch for each kind among all parents.
type Pool struct {
	api     kube.API
	manager string
	wake    func(set string, after time.Duration)

	mu sync.Mutex
	// ctx is nil until Start.
	ctx     context.Context
	running map[Key]*watcher
	// made counts the watches so far.
	made cache.WatchID
	// narrow has the kinds that may not be watched across all namespaces.
	narrow sets.Set[schema.GroupKind]
}

// NewPool returns a Pool for the members that manager applies.
func NewPool(api kube.API, manager string, wake func(set string, after time.Duration)) *Pool {
	return &Pool{api: api, manager: manager, wake: wake, running: map[Key]*watcher{}, narrow: sets.New[schema.GroupKind]()}
}

// Start allows watches, which end with ctx.
func (p *Pool) Start(ctx context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ctx = ctx
}

// Len counts the running watches.
func (p *Pool) Len() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.running)
}

// Acquire returns the index of a running watch that covers key, or nil before Start.
func (p *Pool) Acquire(ctx context.Context, key Key, set string) (*cache.Index, error) {
	if key.Name == "" && key.Namespace != "" {
		p.mu.Lock()
		narrow := p.narrow.Has(key.Kind)
		p.mu.Unlock()
		if !narrow {
			index, err := p.join(ctx, Key{Kind: key.Kind}, set)
			if !apierrors.IsForbidden(err) {
				return index, err
			}
			p.mu.Lock()
			p.narrow.Insert(key.Kind)
			p.mu.Unlock()
		}
	}
	index, err := p.join(ctx, key, set)
	if apierrors.IsForbidden(err) && key.Name == "" {
		p.mu.Lock()
		p.narrow.Delete(key.Kind) // the missing permission may yet be granted for all namespaces
		p.mu.Unlock()
	}
	return index, err
}

func (p *Pool) join(ctx context.Context, key Key, set string) (*cache.Index, error) {
	p.mu.Lock()
	if p.ctx == nil || p.ctx.Err() != nil {
		p.mu.Unlock()
		return nil, nil
	}
	w := p.running[key]
	if w == nil {
		life, stop := context.WithCancel(p.ctx)
		p.made++
		w = &watcher{pool: p, key: key, index: cache.NewIndex(p.made), stop: stop, started: make(chan struct{}), users: sets.New[string]()}
		p.running[key] = w
		go w.run(life)
	}
	w.users.Insert(set)
	p.mu.Unlock()

	select {
	case <-w.started:
		if w.err != nil {
			return nil, w.err
		}
		return w.index, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Release ends set's use of all watches but those whose index it still needs.
func (p *Pool) Release(set string, needed sets.Set[*cache.Index]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key, w := range p.running {
		if w.users.Has(set) && !needed.Has(w.index) && w.users.Delete(set).Len() == 0 {
			delete(p.running, key)
			w.stop()
		}
	}
}

func (p *Pool) usersOf(w *watcher) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return w.users.UnsortedList()
}

// retire takes w out of service.
func (p *Pool) retire(w *watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running[w.key] == w {
		delete(p.running, w.key)
	}
}
