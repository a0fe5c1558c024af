// Package watch keeps the cache's indexes current, and wakes the parents that an event concerns.
//
// A watch ends as soon as it cannot be trusted, and wakes its users. Their next pass
// starts another, or goes by live reads.
package watch

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/stream"
	"github.com/reconcilekit/reconcilekit/report"
)

// Limits say when a watch is given up.
type Limits = stream.Limits

// DefaultLimits notice a silent watch within 165 seconds.
var DefaultLimits = Limits{Open: 5 * time.Second, Stall: 10 * time.Second, Behind: 10 * time.Second, Stream: 150 * time.Second}

const (
	// askAgain is when a forbidden wide watch is tried again, if the narrow one is forbidden too.
	askAgain = 10 * time.Second
	// byName is how many objects of a kind get a watch each, before a wider one is tried.
	byName = 4
)

// key is what one watch covers: our members of a kind, or else any of its objects.
// Namespace and name are "" for all.
type key struct {
	kind            schema.GroupKind
	namespace, name string
	unowned         bool
}

// Pool shares one metadata watch for each kind among all parents. Set its exported fields before Start.
type Pool struct {
	API kube.API
	// Manager is the value of the label by which members are watched.
	Manager string
	Limits  Limits
	Wake    func(set string, after time.Duration)
	// Summarise is called, concurrently, for each member in a first list. It may edit live, and return nil.
	Summarise func(ctx context.Context, ref report.Ref, live *unstructured.Unstructured) *cache.Summary

	echoes echoes

	mu sync.Mutex
	// ctx is nil until Start.
	ctx      context.Context
	running  map[key]*watcher
	failures map[key]stream.Backoff
	// made counts the watches so far.
	made cache.WatchID
	// uses has each set's watches on members, and unowned its watch for each other object.
	uses    map[string][]*watcher
	unowned map[string]map[report.Ref]*watcher
}

// Start allows watches, which end with ctx.
func (p *Pool) Start(ctx context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ctx = ctx
	if p.running == nil {
		p.running, p.failures = map[key]*watcher{}, map[key]stream.Backoff{}
		p.uses, p.unowned = map[string][]*watcher{}, map[string]map[report.Ref]*watcher{}
	}
}

// wakeAgain wakes a set for its echo, unless the pool has stopped.
func (p *Pool) wakeAgain(set string) {
	p.mu.Lock()
	stopped := p.ctx.Err() != nil
	p.mu.Unlock()
	if !stopped {
		p.Wake(set, 0)
	}
}

// Len counts the running watches.
func (p *Pool) Len() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.running)
}

// Members returns the index of a watch that covers the pair, or nil before Start. A new
// watch lists that API version, if one is given. With complete set, the index
// also knows where there are members that the watch does not see.
func (p *Pool) Members(ctx context.Context, set string, pair record.Pair, version string, complete bool) (*cache.Index, error) {
	keys := slices.Compact([]key{{kind: pair.Kind}, {kind: pair.Kind, namespace: pair.Namespace}})
	w, err := p.widest(ctx, keys, version, func(w *watcher) {
		if !slices.Contains(p.uses[set], w) {
			p.uses[set] = append(p.uses[set], w)
			w.users++
		}
	})
	if w == nil {
		return nil, err
	}
	if complete {
		w.findUnseen(ctx)
	}
	return w.index, nil
}

// Unowned is Members for one object outside the set.
func (p *Pool) Unowned(ctx context.Context, set string, ref report.Ref) (*cache.Index, error) {
	w, err := p.widest(ctx, p.keysFor(set, ref), "", func(w *watcher) {
		if old := p.unowned[set][ref]; old != w {
			p.leave(set, ref, old)
			if p.unowned[set] == nil {
				p.unowned[set] = map[report.Ref]*watcher{}
			}
			name := types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}
			p.unowned[set][ref], w.askers[name] = w, append(w.askers[name], set)
			w.users++
		}
	})
	if w == nil {
		return nil, err
	}
	return w.index, nil
}

// keysFor returns the watches to try for an unowned object, widest first. A wide one also
// brings the events of objects that no set asks for, so it is used only when many are asked for.
func (p *Pool) keysFor(set string, ref report.Ref) []key {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.unowned[set][ref]; w != nil && p.running[w.key] == w {
		return []key{w.key}
	}
	kind := record.PairOf(ref).Kind
	keys := slices.Compact([]key{{kind, "", "", true}, {kind, ref.Namespace, "", true}, {kind, ref.Namespace, ref.Name, true}})
	for i, k := range keys {
		if p.running[k] != nil {
			return keys[i:]
		}
	}
	named := 0
	for k := range p.running {
		if k.kind == kind && k.unowned {
			named++
		}
	}
	if named < byName {
		return keys[len(keys)-1:]
	}
	return keys
}

// widest joins the first of the watches that is permitted. use is called with p locked.
func (p *Pool) widest(ctx context.Context, keys []key, version string, use func(*watcher)) (w *watcher, err error) {
	for i, k := range keys {
		w, err = p.join(k, version, i == len(keys)-1, use)
		if w != nil {
			err = w.await(ctx)
		}
		if err == nil {
			return w, nil
		}
		if !apierrors.IsForbidden(err) {
			return nil, err
		}
	}
	// The missing permission may yet be granted for all namespaces.
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, k := range keys {
		if time.Since(p.failures[k].At) > askAgain {
			delete(p.failures, k)
		}
	}
	return nil, err
}

// join starts the watch if need be. One that failed is not tried again until its
// back-off is over; nor is a forbidden one, unless it is the last resort.
func (p *Pool) join(k key, version string, lastResort bool, use func(*watcher)) (*watcher, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx == nil || p.ctx.Err() != nil {
		return nil, nil
	}
	w := p.running[k]
	if w == nil {
		last := p.failures[k]
		forbidden := apierrors.IsForbidden(last.Err)
		if forbidden && !lastResort || !forbidden && last.Waiting() {
			return nil, last.Err
		}
		p.made++
		w = start(p.ctx, p, k, version, p.made)
		p.running[k] = w
	}
	use(w)
	return w, nil
}

// Release ends set's use of all watches but those with these indexes, and for these unowned objects.
func (p *Pool) Release(set string, members []*cache.Index, unowned sets.Set[report.Ref]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	uses := slices.DeleteFunc(p.uses[set], func(w *watcher) bool {
		done := !slices.Contains(members, w.index)
		if done {
			p.drop(w)
		}
		return done
	})
	if len(uses) > 0 {
		p.uses[set] = uses
	} else {
		delete(p.uses, set)
	}
	for ref, w := range p.unowned[set] {
		if !unowned.Has(ref) {
			p.leave(set, ref, w)
		}
	}
}

// leave ends set's use of w, which may be nil, for one object. p must be locked.
func (p *Pool) leave(set string, ref report.Ref, w *watcher) {
	if w == nil {
		return
	}
	delete(p.unowned[set], ref)
	if len(p.unowned[set]) == 0 {
		delete(p.unowned, set)
	}
	name := types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}
	w.askers[name] = slices.DeleteFunc(w.askers[name], func(asker string) bool { return asker == set })
	if len(w.askers[name]) == 0 {
		delete(w.askers, name)
		w.index.ForgetUnowned(name)
	}
	p.drop(w)
}

// drop stops w with its last user. p must be locked.
func (p *Pool) drop(w *watcher) {
	w.users--
	if w.users > 0 {
		return
	}
	w.loop.Stop()
	if p.running[w.key] == w {
		delete(p.running, w.key)
	}
}

// ask returns the sets that ask for an unowned object. If there are any, it notes the object's version.
func (p *Pool) ask(w *watcher, name types.NamespacedName, version string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(w.askers[name]) > 0 {
		w.index.UpdateUnowned(name, version)
	}
	return slices.Clone(w.askers[name])
}

// retire takes w out of service, and returns who was using it. err decides whether the next watch has to back off.
func (p *Pool) retire(w *watcher, err error) (users []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running[w.key] != w {
		return nil
	}
	delete(p.running, w.key)
	// Forget old failures, but not that a wide watch is forbidden: that would be tried again and again.
	maps.DeleteFunc(p.failures, func(k key, last stream.Backoff) bool {
		return last.Expired() && (k.name != "" || !apierrors.IsForbidden(last.Err))
	})
	if !errors.Is(err, stream.ErrUntrusted) && !errors.Is(err, kube.ErrNotServed) {
		p.failures[w.key] = p.failures[w.key].Failed(err)
	}
	for set, uses := range p.uses {
		if slices.Contains(uses, w) {
			users = append(users, set)
		}
	}
	for _, askers := range w.askers {
		users = append(users, askers...)
	}
	return users
}
