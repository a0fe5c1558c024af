package applyset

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
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/internal/step"
	"github.com/reconcilekit/reconcilekit/report"
)

// pruner follows the undesired members through the rounds of one prune or teardown.
type pruner struct {
	inventory
	// delete is the caller's. If it is nil, deletes go unseen, and each round lists the whole scope.
	delete func(context.Context, []client.Object) (report.Entries, error)
	// pairs has what is known so far. A pair that is missing has to be listed.
	pairs map[record.Pair]*listing
}

func (r *pruner) dropped(ctx context.Context) ([]client.Object, error) {
	if inUse, nothingElse := r.onlyInUse(); nothingElse && !r.takeover.pending() && (r.pairs != nil || r.watchesShow(inUse)) {
		return inUse, nil
	}
	if err := r.mayPrune(ctx); err != nil {
		return nil, err
	}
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
		if err := r.confirmForDelete(ctx); err != nil {
			return nil, err
		}
	}
	if err := r.narrow(ctx); err != nil {
		return nil, err
	}
	return r.withoutDesired(slices.Collect(maps.Values(r.pairs))), nil
}

// watchesShow is false if a watch has lost one of the members, as it does one that was released.
func (r *pruner) watchesShow(members []client.Object) bool {
	return !slices.ContainsFunc(members, func(obj client.Object) bool {
		ref := refOfTyped(obj)
		g := r.groups[record.PairOf(ref)]
		return g != nil && g.index != nil && !r.cache.Shows(ref, g.index)
	})
}

// fromWatches fills in the pairs for which a watch is proof enough.
func (r *pruner) fromWatches() {
	r.pairs = map[record.Pair]*listing{}
	if r.delete == nil || r.mayHaveAliases() {
		return
	}
	written := map[schema.GroupKind][]*cache.Entry{}
	for _, m := range r.desired.all {
		if m.Cached != nil {
			written[m.gvk.GroupKind()] = append(written[m.gvk.GroupKind()], m.Cached)
		}
	}
	cached := r.cachedByPair()
	for pair := range r.parent.record.Scope {
		g, l := r.groups[pair], &listing{Pair: pair, members: map[report.Ref]client.Object{}}
		if g.index == nil {
			continue
		}
		if !g.wanted() || g.others != nil || cached[pair] != nil {
			members, ok := r.cache.Watched(pair, g.index, cached[pair], written[pair.Kind], r.desired.has)
			if !ok {
				continue
			}
			for _, obj := range members {
				l.members[pair.Ref(obj.Name)] = obj
			}
			for ref, e := range cached[pair] {
				if l.members[ref] == nil {
					r.cache.Gone(ref, g.index, e.Version)
				}
			}
			r.found(l)
		}
		r.pairs[pair] = l
	}
}

// mayHaveAliases reports whether one kind's name is in two groups. Only lists show whether two names are one object.
func (r *pruner) mayHaveAliases() bool {
	groupOf := map[string]string{}
	for pair := range r.groups {
		if group, seen := groupOf[pair.Kind.Kind]; seen && group != pair.Kind.Group {
			return true
		}
		groupOf[pair.Kind.Kind] = pair.Kind.Group
	}
	return false
}

// due returns the pairs that need a live list, other than those just listed.
func (r *pruner) due(listed record.Scope) (pairs []record.Pair) {
	everything, left := r.delete == nil, false
	for _, l := range r.pairs {
		for ref := range l.members {
			if !r.desired.has(ref) {
				left = true
				// Deleting one of these takes other objects along, so it must not miss any.
				everything = everything || l.Kind == object.Namespace || l.Kind == object.CRD
				break
			}
		}
	}
	proveAbsence := !left || !r.narrowsAtTheEnd()
	for _, pair := range record.Sorted(r.parent.record.Scope.Difference(listed)) {
		l, g := r.pairs[pair], r.groups[pair]
		if everything || l == nil || g.index == nil || proveAbsence && len(l.members) == 0 && !g.wanted() {
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

// narrowsAtTheEnd reports whether the record need not be narrowed on the way: the
// parent goes with its finalizer, and no member can be what listing another needs.
func (r *pruner) narrowsAtTheEnd() bool {
	if parent := r.parent.obj; r.delete == nil || parent.GetDeletionTimestamp() == nil || len(parent.GetFinalizers()) != 1 {
		return false
	}
	for pair, g := range r.groups {
		if g.index == nil || !object.IsBuiltIn(pair.Kind.Group) || pair.Kind.Group == rbacv1.GroupName || pair.Kind == object.Namespace || pair.Kind == object.APIService {
			return false
		}
	}
	return true
}

func (r *pruner) relist(ctx context.Context, pairs []record.Pair) error {
	all, err := r.list(ctx, pairs)
	if err != nil {
		return err
	}
	cached := r.cachedByPair()
	if err := r.reclaim(ctx, all, cached); err != nil {
		return err
	}
	for _, l := range all {
		r.pairs[l.Pair] = l
		r.remember(l, cached[l.Pair])
	}
	return nil
}

// narrow drops each unwanted pair that a live list has shown empty.
func (r *pruner) narrow(ctx context.Context) error {
	maps.DeleteFunc(r.pairs, func(pair record.Pair, l *listing) bool {
		return l.live && len(l.members) == 0 && !r.groups[pair].wanted() && !r.groups[pair].unserved
	})
	next := sets.KeySet(r.pairs)
	for pair, entries := range r.cachedByPair() {
		for ref := range entries {
			if !next.Has(pair) {
				r.cache.Gone(ref, nil, "")
			}
		}
	}
	if r.narrowsAtTheEnd() {
		r.parent.record.Scope = next
		return nil
	}
	if err := r.parent.write(ctx, next, "", nil); err != nil {
		return err
	}
	r.cache.Narrow(next)
	observer(r.inventory).releaseWatches()
	return nil
}

// confirmForDelete reads the parent again after the last apply. Applies take time, in which the user may take a change back.
func (r *pruner) confirmForDelete(ctx context.Context) error {
	if r.mayDelete {
		return r.parent.confirm(ctx)
	}
	r.mayDelete = true
	return r.parent.reconfirm(ctx)
}

// remove holds back what old Pods may need, and deletes the rest. Unlike a gate, it knows
// the live workloads without a request, also one on which a person has set a partition.
func (r *pruner) remove(ctx context.Context, objs []client.Object) (report.Entries, error) {
	users := map[string]report.Ref{}
	for _, m := range slices.Backward(r.desired.all) {
		if m.Cached != nil && m.Cached.OldPods {
			users[m.Ref.Namespace] = m.Ref
		}
	}
	return step.Unless(func(_ context.Context, obj client.Object) report.Entry {
		ref := refOfTyped(obj)
		if user, has := users[ref.Namespace]; has && podtemplate.CanNeed(object.GroupKind(ref)) && obj.GetDeletionTimestamp() == nil {
			return podtemplate.InUse(ref, user)
		}
		return report.Entry{}
	}, r.send)(ctx, objs)
}

// send confirms the parent, calls the caller's function, and notes what that did.
func (r *pruner) send(ctx context.Context, objs []client.Object) (report.Entries, error) {
	if len(objs) == 0 {
		return nil, nil
	}
	cached := r.cache.Undesired(r.cached, r.desired.has)
	parent := r.tracker.hasher.Value(r.parent.obj.GetResourceVersion())
	// The gate writes nothing to a Namespace that is in use, or to a terminating member that it has seen as it is.
	if slices.ContainsFunc(objs, func(obj client.Object) bool {
		e := cached[refOfTyped(obj)]
		return obj.GetResourceVersion() != "" && (e == nil || e.Version != obj.GetResourceVersion() || e.Desired != parent)
	}) {
		if err := r.confirmForDelete(ctx); err != nil {
			return nil, err
		}
	}
	entries, err := r.delete(ctx, objs)
	for i, obj := range objs[:min(len(objs), len(entries))] {
		ref := refOfTyped(obj)
		if l := r.pairs[record.PairOf(ref)]; l != nil && l.members[ref] != nil && cached[ref] != nil {
			r.note(l, ref, *cached[ref], entries[i], parent)
		} else if entries[i].Action != report.InUse {
			delete(r.pairs, record.PairOf(ref))
		}
	}
	return entries, err
}

// note takes the answer to a delete as a live read of that one object.
func (r *pruner) note(l *listing, ref report.Ref, e cache.Entry, result report.Entry, parent uint64) {
	obj, index := l.members[ref], r.groups[l.Pair].index
	e.Final = false // it may be desired again
	switch ok := result.Err == nil; {
	case ok && result.Action == report.Deleted:
		now := time.Now()
		if e.Deleted = obj.GetLabels()[keys.ManagedBy] == r.tracker.name; e.Deleted { // else no watch will tell when it is gone
			index.Expect(obj, true, now)
		}
		if l.live = false; !result.Waiting {
			delete(l.members, ref)
			r.cache.Gone(ref, index, e.Version)
			return
		}
		obj = object.Shallow(obj)
		obj.SetDeletionTimestamp(&metav1.Time{Time: now})
		l.members[ref] = obj
	case ok && result.Action == report.Pending && !result.Since.IsZero():
		e.Desired = parent
	case ok && (result.Action == report.InUse || result.Action == report.Held || result.Action == report.Paused):
		return
	default:
		e.Version = "" // only a list can tell what became of it
		delete(r.pairs, l.Pair)
	}
	r.cache.Put(&cache.State{Ref: ref}, &e)
}

func refOfTyped(obj client.Object) report.Ref {
	return refOf(obj.GetObjectKind().GroupVersionKind().GroupKind(), obj)
}
