package applyset

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// census is one live listing of the whole scope.
type census struct {
	mu      sync.Mutex
	members map[report.Ref]client.Object
	// unproven have the label without the marker.
	unproven map[pair][]*metav1.PartialObjectMetadata
	// versions has "" for a kind that is gone.
	versions map[pair]string
	// wanted has the UIDs seen under a desired name, as an object can have a second one in another group.
	wanted sets.Set[types.UID]
}

// count fails if any pair cannot be listed: unknown is not empty.
func (s *Set) count(ctx context.Context) (*census, error) {
	c := &census{members: map[report.Ref]client.Object{}, unproven: map[pair][]*metav1.PartialObjectMetadata{},
		versions: map[pair]string{}, wanted: sets.New[types.UID]()}
	pairs := sorted(s.scope)
	failures := make(report.Entries, len(pairs))
	var tasks errgroup.Group
	tasks.SetLimit(s.tracker.config.Concurrency)
	for i, p := range pairs {
		tasks.Go(func() error {
			var version string
			err := s.tracker.api.using(ctx, p.kind.WithVersion(""), func(res resource) (err error) {
				if !res.namespaced && p.namespace != "" {
					return errNotServed // the kind was defined anew with another scope
				}
				version, err = s.tracker.api.listMeta(ctx, res, p.namespace, s.selector(), func(obj *metav1.PartialObjectMetadata) {
					c.mu.Lock()
					defer c.mu.Unlock()
					ref := refOf(p.kind, obj)
					if s.byRef[ref] != nil {
						c.wanted.Insert(obj.UID)
					}
					if keys.SetOf(ref, obj) == s.id && pairOf(ref) == p {
						c.members[ref] = obj
					} else {
						c.unproven[p] = append(c.unproven[p], obj)
					}
				})
				return err
			})
			if err != nil && !errors.Is(err, errNotServed) {
				failures[i].Err = fail.On(s.ref, fmt.Errorf("listing %s: %w", p, err))
			}
			c.mu.Lock()
			defer c.mu.Unlock()
			c.versions[p] = version
			return nil
		})
	}
	_ = tasks.Wait() // failures has them all, in a stable order
	return c, failures.Err()
}

func (c *census) sorted(keep func(report.Ref, client.Object) bool) []client.Object {
	var objs []client.Object
	for _, ref := range slices.SortedFunc(maps.Keys(c.members), report.Ref.Compare) {
		if keep(ref, c.members[ref]) {
			objs = append(objs, c.members[ref])
		}
	}
	return objs
}

// Members lists all members from the server, sorted, and writes nothing. They
// hold only metadata, except for those of a takeover that is yet to be done.
func (s *Set) Members(ctx context.Context) ([]client.Object, error) {
	c, err := s.count(ctx)
	if err == nil {
		err = s.inherited(ctx, func(res resource, live *unstructured.Unstructured) error {
			c.members[refOf(res.GroupKind(), live)] = live
			return nil
		})
	}
	if err != nil {
		return nil, err
	}
	return c.sorted(func(report.Ref, client.Object) bool { return true }), nil
}

// Undesired names the members that were last seen to exist and are not desired,
// sorted. It sends no request, so it is for reports, not for deleting.
func (s *Set) Undesired() []report.Ref {
	refs := sets.New[report.Ref]()
	for _, g := range s.groups {
		refs.Insert(g.sighted...)
	}
	s.mem.mu.Lock()
	defer s.mem.mu.Unlock()
	for ref, m := range s.undesiredMemos {
		if m.member {
			refs.Insert(ref)
		}
	}
	return slices.SortedFunc(maps.Keys(refs), report.Ref.Compare)
}

// undesiredMemos yields what is remembered of other objects than the desired ones. The memory must be locked.
func (s *Set) undesiredMemos(yield func(report.Ref, *memo) bool) {
	if len(s.mem.memos) == s.remembered {
		return
	}
	for ref, m := range s.mem.memos {
		if s.byRef[ref] == nil && !yield(ref, m) {
			return
		}
	}
}

// Dropped returns the members that are not desired, sorted and with only
// metadata, for the prune package to delete. It lists them from the server, and
// drops from the parent's record each kind that it finds empty and unwanted. Call
// it again after each round of deletes, as waves.Backward does.
//
// It sends no request if there is no sign of a dropped member, other than a
// Namespace or CRD that a desired object needs: those come back by name alone,
// and the gate leaves them be. Otherwise it fails if a lookup, a list or an apply
// of this pass has failed.
func (s *Set) Dropped(ctx context.Context) ([]client.Object, error) {
	s.tidy()
	if inUse, nothingElse := s.onlyInUse(); nothingElse && !s.takeoverPending() {
		return inUse, nil
	}
	for _, it := range s.items {
		if it.err != nil && !s.awaitsCRD(it) {
			return nil, fail.Both(it.ref, it.err, fail.Permanent(it.ref, "nothing is pruned while this stands"))
		}
	}
	if s.failed {
		return nil, fail.On(s.ref, errors.New("nothing is pruned after a failed apply"))
	}
	if err := s.Record(ctx); err != nil {
		return nil, err
	}
	c, err := s.count(ctx)
	if err == nil {
		err = s.confirm(ctx)
	}
	if err == nil {
		err = s.reclaim(ctx, c)
	}
	if err == nil {
		err = s.narrow(ctx, c)
	}
	if err != nil {
		return nil, err
	}
	return c.sorted(func(ref report.Ref, obj client.Object) bool {
		return s.byRef[ref] == nil && !c.wanted.Has(obj.GetUID())
	}), nil
}

// onlyInUse reports whether all that is dropped are Namespaces and CRDs that
// desired objects need. Those stay as they are, so their names are enough.
func (s *Set) onlyInUse() ([]client.Object, bool) {
	var stubs []client.Object
	explained := scope{}
	for _, ref := range s.Undesired() {
		gk := object.GroupKind(ref)
		if !slices.ContainsFunc(s.items, func(it *item) bool {
			return it.err == nil && (gk == object.Namespace && it.ref.Namespace == ref.Name || gk == object.CRD && it.res.plural+"."+it.res.Group == ref.Name)
		}) {
			return nil, false
		}
		stub := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: ref.Name}}
		stub.SetGroupVersionKind(gk.WithVersion("v1"))
		stubs = append(stubs, stub)
		explained.Insert(pairOf(ref))
	}
	for p := range s.scope {
		if g := s.groups[p]; g == nil || g.err != nil || !g.wanted && !explained.Has(p) {
			return nil, false
		}
	}
	return stubs, true
}

// narrow brings the record and the memory in line with a census.
func (s *Set) narrow(ctx context.Context, c *census) error {
	occupied := scope{}
	for ref := range c.members {
		occupied.Insert(pairOf(ref))
	}
	next := s.scope.Clone()
	for p := range s.scope {
		if g := s.groups[p]; !occupied.Has(p) && (g == nil || !g.wanted) {
			next.Delete(p)
		}
	}
	if err := s.writeRecord(ctx, next); err != nil {
		return err
	}

	s.mem.mu.Lock()
	maps.DeleteFunc(s.mem.memos, func(ref report.Ref, _ *memo) bool { return s.byRef[ref] == nil })
	for ref, obj := range c.members {
		s.mem.noteListed(ref, s.glimpse(obj, nil))
	}
	for p, g := range s.groups {
		g.sighted = nil
		if last, listed := s.mem.listed[p]; listed || !g.wanted {
			last.watcher, last.version = g.watcher.identity(), c.versions[p]
			s.mem.listed[p] = last
		}
	}
	maps.DeleteFunc(s.mem.listed, func(p pair, _ listing) bool { return !next.Has(p) })
	s.mem.mu.Unlock()
	s.tidy()
	return nil
}

// tidy frees the watches and memos that neither the record nor a desired object needs.
func (s *Set) tidy() {
	needed := sets.New[watchKey]()
	for p, g := range s.groups {
		if g.watcher != nil && (g.wanted || s.scope.Has(p)) {
			needed.Insert(g.watcher.key)
		}
	}
	for _, it := range s.items {
		if it.ownership != "" && it.watcher != nil {
			needed.Insert(it.watcher.key)
		}
	}
	s.tracker.watches.release(s.id, needed.Has)
	s.mem.mu.Lock()
	defer s.mem.mu.Unlock()
	for ref, m := range s.undesiredMemos {
		if !m.member {
			delete(s.mem.memos, ref)
		}
	}
}
