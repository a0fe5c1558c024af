package applyset

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// inventory finds the members, for those that are not desired to be pruned.
type inventory struct{ *pass }

// listing is one live list of one pair.
type listing struct {
	record.Pair
	members map[report.Ref]client.Object
	// unproven have the label without the marker.
	unproven []client.Object
	// version is "" for a kind that is gone.
	version string
	err     error
}

// listAll fails if any pair cannot be listed: unknown is not empty.
func (v inventory) listAll(ctx context.Context) ([]*listing, error) {
	var all []*listing
	for _, pair := range record.Sorted(v.parent.record.Scope) {
		all = append(all, &listing{Pair: pair, members: map[report.Ref]client.Object{}})
	}
	forEach(v.pass, all, func(l *listing) {
		q := kube.Query{Kind: l.Kind.WithVersion(""), Namespace: l.Namespace, Options: v.marks.selector()}
		l.version, l.err = v.tracker.api.List(ctx, q, func(obj client.Object) {
			if ref := refOf(l.Kind, obj); v.marks.isMember(ref, obj) && record.PairOf(ref) == l.Pair {
				l.members[ref] = obj
			} else {
				l.unproven = append(l.unproven, obj)
			}
		})
	})
	return all, v.failures(all)
}

func (v inventory) failures(all []*listing) error {
	var failures report.Entries
	for _, l := range all {
		if err := ignoreNotServed(l.err); err != nil {
			failures = append(failures, fail.Entry(v.parent.ref, fmt.Errorf("listing %s: %w", l.Pair, err)))
		}
	}
	return failures.Err()
}

func membersOf(all []*listing) map[report.Ref]client.Object {
	members := map[report.Ref]client.Object{}
	for _, l := range all {
		maps.Copy(members, l.members)
	}
	return members
}

func sorted(members map[report.Ref]client.Object) (objs []client.Object) {
	for _, ref := range slices.SortedFunc(maps.Keys(members), report.Ref.Compare) {
		objs = append(objs, members[ref])
	}
	return objs
}

func (v inventory) members(ctx context.Context) ([]client.Object, error) {
	all, err := v.listAll(ctx)
	if err != nil {
		return nil, err
	}
	members := membersOf(all)
	err = v.takeover.inherited(ctx, func(ref report.Ref, live *unstructured.Unstructured) error {
		members[ref] = live
		return nil
	})
	if err != nil {
		return nil, err
	}
	return sorted(members), nil
}

func (v inventory) undesired() []report.Ref {
	refs := sets.KeySet(v.cache.Undesired(v.cached, v.desired.has))
	for _, g := range v.groups {
		for _, name := range g.others {
			if ref := g.Ref(name); !v.desired.has(ref) {
				refs.Insert(ref)
			}
		}
	}
	return slices.SortedFunc(maps.Keys(refs), report.Ref.Compare)
}

func (v inventory) dropped(ctx context.Context) ([]client.Object, error) {
	defer observer(v).releaseWatches()
	if inUse, nothingElse := v.onlyInUse(); nothingElse && !v.takeover.pending() {
		return inUse, nil
	}
	if err := v.mayPrune(ctx); err != nil {
		return nil, err
	}
	all, err := v.listAll(ctx)
	if err == nil {
		err = v.parent.confirm(ctx)
	}
	if err == nil {
		err = v.reclaim(ctx, all)
	}
	if err == nil {
		err = v.narrow(ctx, all)
	}
	if err != nil {
		return nil, err
	}
	return v.withoutDesired(all), nil
}

// mayPrune makes sure that the desired list can be relied on, and that the record covers it.
func (v inventory) mayPrune(ctx context.Context) error {
	for _, m := range v.desired.all {
		if m.err != nil && !m.awaitsCRD() {
			return fail.Both(m.Ref, m.err, fail.Permanent(m.Ref, "nothing is pruned while this stands"))
		}
	}
	if v.failed {
		return fail.On(v.parent.ref, errors.New("nothing is pruned after a failed apply"))
	}
	return v.widen(ctx)
}

// withoutDesired goes by UID too, as an object can have a second name in another group.
func (v inventory) withoutDesired(all []*listing) []client.Object {
	wanted := sets.New[types.UID]()
	for _, l := range all {
		for _, obj := range slices.AppendSeq(slices.Clip(l.unproven), maps.Values(l.members)) {
			if v.desired.has(refOf(l.Kind, obj)) {
				wanted.Insert(obj.GetUID())
			}
		}
	}
	members := membersOf(all)
	maps.DeleteFunc(members, func(_ report.Ref, obj client.Object) bool { return wanted.Has(obj.GetUID()) })
	return sorted(members)
}

// onlyInUse reports whether all that is dropped are Namespaces and CRDs that
// desired objects need. Those stay as they are, so their names are enough.
func (v inventory) onlyInUse() ([]client.Object, bool) {
	var stubs []client.Object
	explained := record.Scope{}
	for _, ref := range v.undesired() {
		gk := object.GroupKind(ref)
		if !slices.ContainsFunc(v.desired.all, func(m *member) bool {
			return m.err == nil && (gk == object.Namespace && m.Ref.Namespace == ref.Name || gk == object.CRD && m.res.Plural+"."+m.res.Group == ref.Name)
		}) {
			return nil, false
		}
		stub := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: ref.Name}}
		stub.SetGroupVersionKind(gk.WithVersion("v1"))
		stubs = append(stubs, stub)
		explained.Insert(record.PairOf(ref))
	}
	for pair := range v.parent.record.Scope {
		if g := v.groups[pair]; g == nil || g.err != nil || !g.wanted() && !explained.Has(pair) {
			return nil, false
		}
	}
	return stubs, true
}

// narrow brings the record and the cache in line with the lists.
func (v inventory) narrow(ctx context.Context, all []*listing) error {
	next := record.Scope{}
	for _, l := range all {
		if len(l.members) > 0 || v.groups[l.Pair].wanted() {
			next.Insert(l.Pair)
		}
	}
	if err := v.parent.write(ctx, next); err != nil {
		return err
	}
	v.cache.Narrow(next, v.desired.has)
	for _, l := range all {
		g := v.groups[l.Pair]
		if g.others = nil; !next.Has(l.Pair) {
			continue
		}
		entries := make(map[report.Ref]*cache.Entry, len(l.members))
		for ref, obj := range l.members {
			entries[ref] = v.entryOf(obj, nil)
		}
		v.cache.Listed(l.Pair, g.index, l.version, entries)
	}
	return nil
}
