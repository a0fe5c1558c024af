// Package inventory finds a set's members, says which of them are dropped, and narrows the record as they go.
package inventory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/marks"
	"github.com/reconcilekit/reconcilekit/applyset/internal/members"
	"github.com/reconcilekit/reconcilekit/applyset/internal/observe"
	"github.com/reconcilekit/reconcilekit/applyset/internal/parent"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/parallel"
	"github.com/reconcilekit/reconcilekit/report"
)

// Inventory is one set's, during one pass.
type Inventory struct {
	View   *observe.View
	Parent *parent.Parent
	Marks  *marks.Set
	Engine *converge.Engine
}

// Members lists all recorded pairs.
func (v *Inventory) Members(ctx context.Context) (map[report.Ref]client.Object, error) {
	return v.MembersIn(ctx, v.Parent.Record.Scope)
}

// MembersIn lists those pairs. With an error, it still returns the members of those that could be listed.
func (v *Inventory) MembersIn(ctx context.Context, pairs record.Scope) (map[report.Ref]client.Object, error) {
	all, err := v.list(ctx, record.Sorted(pairs))
	return membersOf(all), err
}

// CheckEmpty fails unless the record has nothing left that could be listed.
func (v *Inventory) CheckEmpty() error {
	for _, pair := range record.Sorted(v.Parent.Record.Scope) {
		if g := v.View.Groups[pair]; g == nil || !g.Unserved {
			return fail.On(v.Parent.Ref, fmt.Errorf("its set may still have members, such as a %s", pair))
		}
	}
	return nil
}

// listing is the members of one pair.
type listing struct {
	record.Pair
	// members may lack the desired ones, unless it is live.
	members map[report.Ref]client.Object
	// unproven have the label without the marker.
	unproven []client.Object
	// live means that it comes from a list, and that nothing was deleted since.
	live bool
	// version is the list's, or "" for a kind that is gone.
	version string
	err     error
}

// manyNamespaces is from how many on one list of all namespaces is tried, in place of a list of each.
const manyNamespaces = 10

// list fails if any pair cannot be listed: unknown is not empty.
func (v *Inventory) list(ctx context.Context, pairs []record.Pair) ([]*listing, error) {
	var all, each []*listing
	byKind := map[schema.GroupKind]map[string]*listing{}
	for _, pair := range pairs {
		l := &listing{Pair: pair, live: true, members: map[report.Ref]client.Object{}}
		all = append(all, l)
		if g := v.View.Groups[pair]; g != nil && g.Unserved {
			continue
		}
		if byKind[l.Kind] == nil {
			byKind[l.Kind] = map[string]*listing{}
		}
		byKind[l.Kind][l.Namespace] = l
	}
	for kind, byNamespace := range byKind {
		if len(byNamespace) < manyNamespaces || apierrors.IsForbidden(v.fill(ctx, record.Pair{Kind: kind}, byNamespace)) {
			each = slices.AppendSeq(each, maps.Values(byNamespace))
		}
	}
	parallel.Each(v.View.Concurrency, each, func(l *listing) {
		_ = v.fill(ctx, l.Pair, map[string]*listing{l.Namespace: l}) // l has the error
	})
	for _, l := range all {
		if g := v.View.Groups[l.Pair]; g != nil && errors.Is(l.err, kube.ErrNotServed) {
			l.err = v.judgeUnserved(ctx, g)
		}
	}
	return all, v.failures(all)
}

// fill lists one pair, or a kind in all namespaces, into the listings by namespace.
func (v *Inventory) fill(ctx context.Context, from record.Pair, into map[string]*listing) error {
	q := kube.Query{Kind: from.Kind.WithVersion(""), Namespace: from.Namespace, Options: marks.Selector(v.Marks.ID)}
	q.Whole = from.Kind == object.ClusterRole // their order depends on which feeds which
	version, err := v.View.API.List(ctx, q, func(obj client.Object) {
		switch l, ref := into[obj.GetNamespace()], object.RefOf(from.Kind, obj); {
		case l == nil:
		case v.Marks.Has(ref, obj):
			l.members[ref] = obj
		default:
			l.unproven = append(l.unproven, obj)
		}
	})
	for _, l := range into {
		l.version, l.err = version, err
	}
	return err
}

func (v *Inventory) failures(all []*listing) error {
	var failures report.Entries
	for _, l := range all {
		if err := kube.IgnoreNotServed(l.err); err != nil {
			failures = append(failures, fail.Entry(v.Parent.Ref, fmt.Errorf("listing %s: %w", l.Pair, err)))
		}
	}
	return failures.Err()
}

func membersOf(all []*listing) map[report.Ref]client.Object {
	found := map[report.Ref]client.Object{}
	for _, l := range all {
		maps.Copy(found, l.members)
	}
	return found
}

// Sorted returns the objects in the order of their refs.
func Sorted(byRef map[report.Ref]client.Object) (objs []client.Object) {
	for _, ref := range slices.SortedFunc(maps.Keys(byRef), report.Ref.Compare) {
		objs = append(objs, byRef[ref])
	}
	return objs
}

// withoutDesired goes by UID too, as an object can have a second name in another group.
func (v *Inventory) withoutDesired(all []*listing) []client.Object {
	wanted := sets.New[types.UID]()
	for _, l := range all {
		for _, obj := range slices.AppendSeq(slices.Clip(l.unproven), maps.Values(l.members)) {
			if v.View.Desired.Has(object.RefOf(l.Kind, obj)) {
				wanted.Insert(obj.GetUID())
			}
		}
	}
	dropped := membersOf(all)
	maps.DeleteFunc(dropped, func(_ report.Ref, obj client.Object) bool { return wanted.Has(obj.GetUID()) })
	return Sorted(dropped)
}

// onlyInUse reports whether all that is dropped are Namespaces and CRDs that
// desired objects need. Those stay as they are, so their names are enough.
func (v *Inventory) onlyInUse() ([]client.Object, bool) {
	var stubs []client.Object
	explained := record.Scope{}
	for _, ref := range v.View.Undesired() {
		gk := object.GroupKind(ref)
		if !slices.ContainsFunc(v.View.Desired.All, func(m *members.Member) bool {
			inNamespace := gk == object.Namespace && m.Ref.Namespace == ref.Name
			ofCRD := gk == object.CRD && m.Resource.Plural+"."+m.Resource.Group == ref.Name
			return m.Err == nil && (inNamespace || ofCRD)
		}) {
			return nil, false
		}
		stub := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: ref.Name}}
		stub.SetGroupVersionKind(gk.WithVersion("v1"))
		stubs = append(stubs, stub)
		explained.Insert(record.PairOf(ref))
	}
	for pair := range v.Parent.Record.Scope {
		if g := v.View.Groups[pair]; g == nil || !g.Unserved && (g.Err != nil || !g.Wanted() && !explained.Has(pair)) {
			return nil, false
		}
	}
	return stubs, true
}

// remember brings the cache in line with a live listing.
func (v *Inventory) remember(l *listing, cached map[report.Ref]*cache.Entry) {
	g := v.View.Groups[l.Pair]
	gone := sets.KeySet(cached)
	for _, name := range g.Others {
		gone.Insert(l.Ref(name))
	}
	for ref := range gone {
		if l.members[ref] == nil && !v.View.Desired.Has(ref) {
			v.Parent.Cache.Gone(ref, g.Index, l.version)
		}
	}
	v.found(l)
	v.Parent.Cache.Listed(l.Pair, g.Index)
}

// found gives each member in l an entry.
func (v *Inventory) found(l *listing) {
	entries := make(map[report.Ref]*cache.Entry, len(l.members))
	for ref, obj := range l.members {
		entries[ref] = v.Marks.Entry(obj, nil)
	}
	v.Parent.Cache.Found(entries, v.View.Desired.Has)
	v.View.Groups[l.Pair].Others = nil
}

// cachedByPair returns the entries of the undesired members.
func (v *Inventory) cachedByPair() map[record.Pair]map[report.Ref]*cache.Entry {
	byPair := map[record.Pair]map[report.Ref]*cache.Entry{}
	for ref, e := range v.View.CachedUndesired() {
		pair := record.PairOf(ref)
		if byPair[pair] == nil {
			byPair[pair] = map[report.Ref]*cache.Entry{}
		}
		byPair[pair][ref] = e
	}
	return byPair
}
