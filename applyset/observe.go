package applyset

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// unwatched is how soon a set is looked at again when a watch that it should have is not to be had.
const unwatched = 15 * time.Second

// group is one recorded or wanted pair during one pass.
type group struct {
	pair
	items   []*item
	wanted  bool
	watcher *watcher
	// err says why the pair cannot be listed.
	err error
	// sighted are undesired members that the watch has seen since the last list.
	sighted []report.Ref
}

// observe learns what has changed: from the watches if there are any, else by listing.
func (s *Set) observe(ctx context.Context) {
	for p := range s.scope {
		s.groups[p] = &group{pair: p}
	}
	var tasks errgroup.Group
	tasks.SetLimit(s.tracker.config.Concurrency)
	s.mem.mu.Lock()
	for _, it := range s.items {
		if it.known = s.mem.memos[it.ref]; it.known != nil {
			s.remembered++
		}
	}
	s.mem.mu.Unlock()
	for _, it := range s.items {
		if it.err != nil {
			continue
		}
		p := pairOf(it.ref)
		g := s.groups[p]
		if g == nil && p.namespace != "" && !isNamespace(p.namespace) {
			it.err = fail.Permanent(it.ref, "no namespace can have that name")
			continue
		}
		if it.ownership != "" {
			tasks.Go(func() error { s.observeOutsider(ctx, it); return nil })
			continue
		}
		if g == nil {
			g = &group{pair: p}
			s.groups[p] = g
		}
		g.items, g.wanted = append(g.items, it), true
	}
	for _, g := range s.groups {
		tasks.Go(func() error { s.observeGroup(ctx, g); return nil })
	}
	_ = tasks.Wait() // failures are kept with their groups and items
}

// watch returns nil, nil if the pass has to do with live reads.
func (s *Set) watch(ctx context.Context, key watchKey, required bool) (*watcher, error) {
	if s.parent.GetUID() == "" {
		return nil, nil
	}
	w, err := s.tracker.watches.acquire(ctx, key, s.id)
	if err == nil || errors.Is(err, errNotServed) || required && apierrors.IsForbidden(err) {
		return w, err
	}
	log.FromContext(ctx).V(1).Info("Polling, as a watch could not be started", "kind", key.kind.String(), "cause", err.Error())
	s.tracker.wake(s.id, unwatched)
	return nil, nil
}

// observeOutsider watches a shared or external object by name, since it bears no label of ours.
func (s *Set) observeOutsider(ctx context.Context, it *item) {
	it.seen = true
	if it.watcher, it.err = s.watch(ctx, watchKey{it.gvk.GroupKind(), it.ref.Namespace, it.ref.Name}, false); it.watcher != nil {
		it.watcher.mu.RLock()
		defer it.watcher.mu.RUnlock()
		it.consult(it.watcher.shelves[shelf{"", it.ref.Namespace}])
	}
}

// consult compares what is remembered with a shelf of the watcher, which must be
// locked. It reports whether the object is on the shelf.
func (it *item) consult(sights map[string]sighting) bool {
	sight, seen := sights[it.ref.Name]
	it.seen = seen
	if m := it.known; m != nil {
		// A watcher that has yet to reach our own write will report anything after it.
		lagging := m.watcher == it.watcher.id && newer(m.version, it.watcher.version)
		it.fresh, it.seen = lagging || m.version == sight.version, seen || lagging
	}
	return seen
}

func (s *Set) observeGroup(ctx context.Context, g *group) {
	g.watcher, g.err = s.watch(ctx, watchKey{kind: g.kind, namespace: g.namespace}, g.wanted)
	for _, it := range g.items {
		it.watcher = g.watcher
	}
	// A teardown has nothing to compare, and lists when it deletes.
	if g.err == nil && len(s.items) > 0 && !s.consultWatcher(g) {
		g.err = s.listGroup(ctx, g)
	}
	for _, it := range g.items {
		if it.err == nil {
			it.err = g.err
		}
	}
}

// consultWatcher reports whether the watcher and the memory are enough.
func (s *Set) consultWatcher(g *group) bool {
	w := g.watcher
	if w == nil {
		return false
	}
	s.mem.mu.Lock()
	last, listed := s.mem.listed[g.pair]
	s.mem.mu.Unlock()
	if !listed && s.scope.Has(g.pair) {
		return false
	}
	w.mu.RLock()
	defer w.mu.RUnlock()
	sights := w.shelves[shelf{s.id, g.namespace}]
	if !listed && len(sights) > 0 {
		return false
	}
	others := len(sights)
	for _, it := range g.items {
		if it.consult(sights) {
			others--
		}
	}
	if others > 0 {
		for name, sight := range sights {
			ref := report.Ref{Group: g.kind.Group, Kind: g.kind.Kind, Namespace: g.namespace, Name: name}
			if covered := last.watcher == w.id && (last.version == sight.version || newer(last.version, sight.version)); !covered && s.byRef[ref] == nil {
				g.sighted = append(g.sighted, ref)
			}
		}
	}
	if !listed {
		// The pair is new, and the watcher's own list has shown that it can be listed.
		s.mem.mu.Lock()
		s.mem.listed[g.pair] = listing{w.id, w.version}
		s.mem.mu.Unlock()
	}
	return true
}

func (s *Set) selector() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: keys.PartOf + "=" + s.id}
}

// listGroup compares the live objects with the desired ones, page by page.
func (s *Set) listGroup(ctx context.Context, g *group) error {
	found := map[report.Ref]*memo{}
	visit := func(obj client.Object) {
		ref := refOf(g.kind, obj)
		if keys.SetOf(ref, obj) == s.id {
			found[ref] = s.glimpse(obj, g.watcher)
		}
		if it := s.byRef[ref]; it != nil && it.ownership == "" {
			it.seen = true
			if live, _ := obj.(*unstructured.Unstructured); live != nil && live.GroupVersionKind() == it.gvk && it.err == nil {
				s.examine(ctx, it, live)
			}
		}
	}
	kind := g.kind.WithVersion("")
	if g.wanted {
		kind = g.items[0].gvk
	}
	var version string
	err := s.tracker.api.using(ctx, kind, func(res resource) (err error) {
		if g.wanted {
			version, err = s.tracker.api.listBodies(ctx, res, g.namespace, s.selector(), func(obj *unstructured.Unstructured) { visit(obj) })
		} else {
			version, err = s.tracker.api.listMeta(ctx, res, g.namespace, s.selector(), func(obj *metav1.PartialObjectMetadata) { visit(obj) })
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("listing %s: %w", g.pair, err)
	}
	s.mem.mu.Lock()
	defer s.mem.mu.Unlock()
	s.mem.listed[g.pair] = listing{g.watcher.identity(), version}
	for ref, m := range found {
		s.mem.noteListed(ref, m)
	}
	return nil
}

// glimpse returns what a member's metadata alone tells.
func (s *Set) glimpse(obj client.Object, w *watcher) *memo {
	if obj.GetLabels()[keys.ManagedBy] != s.tracker.name {
		w = nil // it does not see this object
	}
	return &memo{uid: obj.GetUID(), version: obj.GetResourceVersion(), watcher: w.identity(), member: true, form: object.Annotation(obj, digestKey)}
}

// examine settles a listed object on the spot if it can, so that its body need not be kept.
func (s *Set) examine(ctx context.Context, it *item, live *unstructured.Unstructured) {
	if m := it.known; m != nil && m.version == live.GetResourceVersion() && m.uid == live.GetUID() && m.hash == it.hash && m.settled && m.expires.IsZero() {
		it.fresh = true
		return
	}
	if keys.SetOf(it.ref, live) == s.id && it.prepare() == nil && s.updates(it.obj) && !interrupted(live) {
		if drift, fine := s.compare(it, live); fine {
			s.settle(ctx, it, live, drift.Sum)
			it.content = nil
			return
		}
	}
	it.live = live
}
