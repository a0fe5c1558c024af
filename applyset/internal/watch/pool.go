// Package watch keeps the cache's indexes current, and wakes the parents that an event concerns.
//
// Its watches are not informers. An informer that loses its watch keeps answering
// from old data while it retries. A watch here dies as soon as it cannot be trusted,
// and wakes its users, whose next pass starts another or goes by live reads.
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
	"github.com/reconcilekit/reconcilekit/report"
)

// Limits say when a watch is given up.
type Limits struct {
	// Open is how long the server has to begin a stream.
	Open time.Duration
	// Stall is how long passes wait for a first list that makes no progress.
	Stall time.Duration
	// Behind is how long a write of ours may fail to show.
	Behind time.Duration
	// Stream is when the server is asked to end a stream. One that outlasts it by a tenth has gone silent.
	Stream time.Duration
}

// DefaultLimits notice a silent watch within 165 seconds.
var DefaultLimits = Limits{Open: 5 * time.Second, Stall: 10 * time.Second, Behind: 10 * time.Second, Stream: 150 * time.Second}

const (
	maxBackOff = time.Minute
	// askAgain is how long a refused wide watch is taken as refused, when a narrow one is refused too.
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

// failure is why a watch could not be had.
type failure struct {
	err   error
	at    time.Time
	count int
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

	mu sync.Mutex
	// ctx is nil until Start.
	ctx      context.Context
	running  map[key]*watcher
	failures map[key]failure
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
	if p.ctx = ctx; p.running == nil {
		p.running, p.failures = map[key]*watcher{}, map[key]failure{}
		p.uses, p.unowned = map[string][]*watcher{}, map[string]map[report.Ref]*watcher{}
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

// keysFor returns the watches to try for an unowned object. A wide one brings the
// events of strangers, so it pays only for many objects.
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
		if w, err = p.join(k, version, i == len(keys)-1, use); w != nil {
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
		if time.Since(p.failures[k].at) > askAgain {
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
		f, failed := p.failures[k]
		if forbidden := apierrors.IsForbidden(f.err); forbidden && !lastResort || failed && !forbidden && time.Since(f.at) < backOff(f.count) {
			return nil, f.err
		}
		p.made++
		w = start(p.ctx, p, k, version, p.made)
		p.running[k] = w
	}
	use(w)
	return w, nil
}

func backOff(failures int) time.Duration { return min(time.Second<<min(failures-1, 10), maxBackOff) }

// Release ends set's use of all watches but those with these indexes, and for these unowned objects.
func (p *Pool) Release(set string, members []*cache.Index, unowned sets.Set[report.Ref]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if uses := slices.DeleteFunc(p.uses[set], func(w *watcher) bool {
		done := !slices.Contains(members, w.index)
		if done {
			p.drop(w)
		}
		return done
	}); len(uses) > 0 {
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
	if delete(p.unowned[set], ref); len(p.unowned[set]) == 0 {
		delete(p.unowned, set)
	}
	name := types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}
	if w.askers[name] = slices.DeleteFunc(w.askers[name], func(asker string) bool { return asker == set }); len(w.askers[name]) == 0 {
		delete(w.askers, name)
		w.index.ForgetUnowned(name)
	}
	p.drop(w)
}

// drop stops w with its last user. p must be locked.
func (p *Pool) drop(w *watcher) {
	if w.users--; w.users == 0 {
		if w.stop(); p.running[w.key] == w {
			delete(p.running, w.key)
		}
	}
}

// ask notes an event on an unowned object if any set asks for it, and returns those.
func (p *Pool) ask(w *watcher, name types.NamespacedName, version string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(w.askers[name]) > 0 {
		w.index.UpdateUnowned(name, version)
	}
	return slices.Clone(w.askers[name])
}

// retire takes w out of service, and returns who was using it. With an error, the next one has to back off.
func (p *Pool) retire(w *watcher, err error) (users []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running[w.key] != w {
		return nil
	}
	delete(p.running, w.key)
	// An old failure is no part of a run of them, unless it is a lasting answer.
	maps.DeleteFunc(p.failures, func(k key, f failure) bool {
		return time.Since(f.at) > 2*maxBackOff && (k.name != "" || !apierrors.IsForbidden(f.err))
	})
	if err != nil && !errors.Is(err, kube.ErrNotServed) {
		p.failures[w.key] = failure{err, time.Now(), p.failures[w.key].count + 1}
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
