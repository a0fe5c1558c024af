package inventory

import (
	"context"
	"maps"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/observe"
	"github.com/reconcilekit/reconcilekit/applyset/internal/parent"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/step"
	"github.com/reconcilekit/reconcilekit/report"
)

// Pruner follows the undesired members through the rounds of one prune or teardown.
type Pruner struct {
	inventory *Inventory
	view      *observe.View
	parent    *parent.Parent
	// delete is the caller's. If it is nil, deletes go unseen, and each round lists the whole scope.
	delete step.Func
	// pairs has what is known so far. A pair that is missing has to be listed.
	pairs map[record.Pair]*listing
}

// Pruner returns one that deletes with remove, which may be nil.
func (v *Inventory) Pruner(remove step.Func) *Pruner {
	return &Pruner{inventory: v, view: v.View, parent: v.Parent, delete: remove}
}

// OnlyInUse reports whether there is no sign of a dropped member, other than the Namespaces
// and CRDs that it returns. Desired objects need those. It sends no request.
func (r *Pruner) OnlyInUse() ([]client.Object, bool) {
	inUse, nothingElse := r.inventory.onlyInUse()
	return inUse, nothingElse && (r.pairs != nil || r.watchesShow(inUse))
}

// Dropped returns the members that are not desired, and narrows the record. That must cover the desired objects.
func (r *Pruner) Dropped(ctx context.Context) ([]client.Object, error) {
	if r.pairs == nil {
		r.fromWatches()
	}
	// One list may show what calls for others.
	listed := record.Scope{}
	for due := r.due(listed); len(due) > 0; due = r.due(listed) {
		if err := r.relist(ctx, due); err != nil {
			return nil, err
		}
		listed.Insert(due...)
	}
	if r.delete == nil {
		if err := r.parent.ConfirmForDelete(ctx); err != nil {
			return nil, err
		}
	}
	if err := r.narrow(ctx); err != nil {
		return nil, err
	}
	return r.inventory.withoutDesired(slices.Collect(maps.Values(r.pairs))), nil
}

// watchesShow is false if a watch has lost one of the members, as it does one that was released.
func (r *Pruner) watchesShow(objs []client.Object) bool {
	return !slices.ContainsFunc(objs, func(obj client.Object) bool {
		ref := refOfTyped(obj)
		g := r.view.Groups[record.PairOf(ref)]
		return g != nil && g.Index != nil && !r.parent.Cache.Shows(ref, g.Index)
	})
}

// fromWatches fills in the pairs for which a watch is proof enough.
func (r *Pruner) fromWatches() {
	r.pairs = map[record.Pair]*listing{}
	if r.delete == nil || r.mayHaveAliases() {
		return
	}
	written := map[schema.GroupKind][]*cache.Entry{}
	for _, m := range r.view.Desired.All {
		if m.Cached != nil {
			written[m.GVK.GroupKind()] = append(written[m.GVK.GroupKind()], m.Cached)
		}
	}
	cached := r.inventory.cachedByPair()
	for pair := range r.parent.Record.Scope {
		g, l := r.view.Groups[pair], &listing{Pair: pair, members: map[report.Ref]client.Object{}}
		if g.Index == nil {
			continue
		}
		if !g.Wanted() || g.Others != nil || cached[pair] != nil {
			watched, ok := r.parent.Cache.Watched(pair, g.Index, cached[pair], written[pair.Kind], r.view.Desired.Has)
			if !ok {
				continue
			}
			for _, obj := range watched {
				l.members[pair.Ref(obj.Name)] = obj
			}
			for ref, e := range cached[pair] {
				if l.members[ref] == nil {
					r.parent.Cache.Gone(ref, g.Index, e.Version)
				}
			}
			r.inventory.found(l)
		}
		r.pairs[pair] = l
	}
}

// mayHaveAliases reports whether one kind's name is in two groups. Only lists show whether two names are one object.
func (r *Pruner) mayHaveAliases() bool {
	groupOf := map[string]string{}
	for pair := range r.view.Groups {
		if group, seen := groupOf[pair.Kind.Kind]; seen && group != pair.Kind.Group {
			return true
		}
		groupOf[pair.Kind.Kind] = pair.Kind.Group
	}
	return false
}

// due returns the pairs that need a live list, other than those just listed.
func (r *Pruner) due(listed record.Scope) (pairs []record.Pair) {
	everything, left := r.delete == nil, false
	for _, l := range r.pairs {
		for ref := range l.members {
			if !r.view.Desired.Has(ref) {
				left = true
				// Deleting one of these takes other objects along, so it must not miss any.
				everything = everything || l.Kind == object.Namespace || l.Kind == object.CRD
				break
			}
		}
	}
	proveAbsence := !left || !r.narrowsAtTheEnd()
	for _, pair := range record.Sorted(r.parent.Record.Scope.Difference(listed)) {
		l, g := r.pairs[pair], r.view.Groups[pair]
		if everything || l == nil || g.Index == nil || proveAbsence && len(l.members) == 0 && !g.Wanted() {
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

// narrowsAtTheEnd reports whether the record need not be narrowed on the way: the
// parent goes with its finalizer, and no member can be what listing another needs.
func (r *Pruner) narrowsAtTheEnd() bool {
	if r.delete == nil || r.parent.Object.GetDeletionTimestamp() == nil || len(r.parent.Object.GetFinalizers()) != 1 {
		return false
	}
	hasRoles, mayNeedRoles := false, false
	for pair, g := range r.view.Groups {
		isRBAC := pair.Kind.Group == rbacv1.GroupName
		servesOthers := isRBAC && pair.Namespace == "" || pair.Kind == object.Namespace || pair.Kind == object.APIService
		if g.Index == nil || !object.IsBuiltIn(pair.Kind.Group) || servesOthers {
			return false
		}
		// No Role or RoleBinding can be what permits a list in all namespaces.
		hasRoles, mayNeedRoles = hasRoles || isRBAC, mayNeedRoles || !g.Index.AllNamespaces
	}
	return !hasRoles || !mayNeedRoles
}

func (r *Pruner) relist(ctx context.Context, pairs []record.Pair) error {
	all, err := r.inventory.list(ctx, pairs)
	if err != nil {
		return err
	}
	cached := r.inventory.cachedByPair()
	if err := r.inventory.reclaim(ctx, all, cached); err != nil {
		return err
	}
	for _, l := range all {
		r.pairs[l.Pair] = l
		r.inventory.remember(l, cached[l.Pair])
	}
	return nil
}

// narrow drops each unwanted pair that a live list has shown empty.
func (r *Pruner) narrow(ctx context.Context) error {
	maps.DeleteFunc(r.pairs, func(pair record.Pair, l *listing) bool {
		return l.live && len(l.members) == 0 && !r.view.Groups[pair].Wanted() && !r.view.Groups[pair].Unserved
	})
	next := sets.KeySet(r.pairs)
	for pair, entries := range r.inventory.cachedByPair() {
		for ref := range entries {
			if !next.Has(pair) {
				r.parent.Cache.Gone(ref, nil, "")
			}
		}
	}
	if r.narrowsAtTheEnd() {
		r.parent.Record.Scope = next
		return nil
	}
	if err := r.parent.Write(ctx, next, "", nil); err != nil {
		return err
	}
	r.parent.Cache.Narrow(next)
	r.view.ReleaseWatches()
	return nil
}

// Delete holds back what Pods may need, and deletes the rest.
func (r *Pruner) Delete(ctx context.Context, objs []client.Object) (report.Entries, error) {
	users := r.inventory.users()
	batch := step.NewBatch(objs)
	err := batch.Intercept(ctx, func(ctx context.Context, obj client.Object) (report.Entry, bool) {
		if obj.GetDeletionTimestamp() != nil {
			return report.Entry{}, false
		}
		return users.judge(ctx, refOfTyped(obj))
	})
	if err == nil {
		err = batch.Complete(ctx, r.send)
	}
	return batch.Result(err)
}

// send confirms the parent, calls the caller's function, and notes what that did.
func (r *Pruner) send(ctx context.Context, objs []client.Object) (report.Entries, error) {
	if len(objs) == 0 {
		return nil, nil
	}
	cached := r.view.CachedUndesired()
	parentVersion := r.inventory.Engine.Hasher.Value(r.parent.Object.GetResourceVersion())
	// The gate writes nothing to a Namespace that is in use, or to a terminating member that it has seen as it is.
	if slices.ContainsFunc(objs, func(obj client.Object) bool {
		e := cached[refOfTyped(obj)]
		return obj.GetResourceVersion() != "" && (e == nil || e.Version != obj.GetResourceVersion() || e.Desired != parentVersion)
	}) {
		if err := r.parent.ConfirmForDelete(ctx); err != nil {
			return nil, err
		}
	}
	entries, err := r.delete(ctx, objs)
	for i, obj := range objs[:min(len(objs), len(entries))] {
		ref := refOfTyped(obj)
		if l := r.pairs[record.PairOf(ref)]; l != nil && l.members[ref] != nil && cached[ref] != nil {
			r.note(l, ref, *cached[ref], entries[i], parentVersion)
		} else if entries[i].Action != report.InUse {
			delete(r.pairs, record.PairOf(ref))
		}
	}
	return entries, err
}

// note takes the answer to a delete as a live read of that one object.
func (r *Pruner) note(l *listing, ref report.Ref, e cache.Entry, result report.Entry, parentVersion uint64) {
	obj, index := l.members[ref], r.view.Groups[l.Pair].Index
	e.Final = false // it may be desired again
	switch ok := result.Err == nil; {
	case ok && result.Action == report.Deleted:
		now := time.Now()
		e.Deleted = obj.GetLabels()[keys.ManagedBy] == r.inventory.Engine.Manager // else no watch will tell when it is gone
		if e.Deleted {
			index.Expect(obj, true, now)
		}
		l.live = false
		if !result.Waiting {
			delete(l.members, ref)
			r.parent.Cache.Gone(ref, index, e.Version)
			return
		}
		obj = object.Shallow(obj)
		obj.SetDeletionTimestamp(&metav1.Time{Time: now})
		l.members[ref] = obj
	case ok && result.Action == report.Pending && !result.Since.IsZero():
		e.Desired = parentVersion
	case ok && (result.Action == report.InUse || result.Action == report.Held || result.Action == report.Paused):
		return
	default:
		e.Version = "" // only a list can tell what became of it
		delete(r.pairs, l.Pair)
	}
	r.parent.Cache.Put(&cache.State{Ref: ref}, &e)
}

func refOfTyped(obj client.Object) report.Ref {
	return object.RefOf(obj.GetObjectKind().GroupVersionKind().GroupKind(), obj)
}
