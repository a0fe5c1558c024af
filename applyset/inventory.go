package applyset

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
func (v inventory) list(ctx context.Context, pairs []record.Pair) ([]*listing, error) {
	var all, each []*listing
	byKind := map[schema.GroupKind]map[string]*listing{}
	for _, pair := range pairs {
		l := &listing{Pair: pair, live: true, members: map[report.Ref]client.Object{}}
		all = append(all, l)
		if g := v.groups[pair]; g != nil && g.unserved {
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
	forEach(v.pass, each, func(l *listing) { _ = v.fill(ctx, l.Pair, map[string]*listing{l.Namespace: l}) }) // l has the error
	for _, l := range all {
		if g := v.groups[l.Pair]; g != nil && errors.Is(l.err, kube.ErrNotServed) {
			l.err = v.judgeUnserved(ctx, g)
		}
	}
	return all, v.failures(all)
}

// fill lists one pair, or a kind in all namespaces, into the listings by namespace.
func (v inventory) fill(ctx context.Context, from record.Pair, into map[string]*listing) error {
	q := kube.Query{Kind: from.Kind.WithVersion(""), Namespace: from.Namespace, Options: v.marks.selector()}
	q.Whole = from.Kind == object.ClusterRole // their order depends on which feeds which
	version, err := v.tracker.api.List(ctx, q, func(obj client.Object) {
		switch l, ref := into[obj.GetNamespace()], refOf(from.Kind, obj); {
		case l == nil:
		case v.marks.isMember(ref, obj):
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
	all, err := v.list(ctx, record.Sorted(v.parent.record.Scope))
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

// mayPrune makes sure that the desired list can be relied on, and that the record covers it.
func (v inventory) mayPrune(ctx context.Context) error {
	for _, m := range v.desired.all {
		if m.err != nil && !m.awaitsCRD() {
			return fail.Both(m.Ref, m.err, fail.Permanent(m.Ref, "nothing is pruned while this stands"))
		}
	}
	if v.failed {
		return fail.On(v.parent.ref, errors.New("nothing is pruned after a failed apply or protection"))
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
		if g := v.groups[pair]; g == nil || !g.unserved && (g.err != nil || !g.wanted() && !explained.Has(pair)) {
			return nil, false
		}
	}
	return stubs, true
}

// remember brings the cache in line with a live listing.
func (v inventory) remember(l *listing, cached map[report.Ref]*cache.Entry) {
	g := v.groups[l.Pair]
	gone := sets.KeySet(cached)
	for _, name := range g.others {
		gone.Insert(l.Ref(name))
	}
	for ref := range gone {
		if l.members[ref] == nil && !v.desired.has(ref) {
			v.cache.Gone(ref, g.index, l.version)
		}
	}
	v.found(l)
	v.cache.Listed(l.Pair, g.index)
}

// found gives each member in l an entry.
func (v inventory) found(l *listing) {
	entries := make(map[report.Ref]*cache.Entry, len(l.members))
	for ref, obj := range l.members {
		entries[ref] = v.entryOf(obj, nil)
	}
	v.cache.Found(entries, v.desired.has)
	v.groups[l.Pair].others = nil
}

// cachedByPair returns the entries of the undesired members.
func (v inventory) cachedByPair() map[record.Pair]map[report.Ref]*cache.Entry {
	byPair := map[record.Pair]map[report.Ref]*cache.Entry{}
	for ref, e := range v.cache.Undesired(v.cached, v.desired.has) {
		pair := record.PairOf(ref)
		if byPair[pair] == nil {
			byPair[pair] = map[report.Ref]*cache.Entry{}
		}
		byPair[pair][ref] = e
	}
	return byPair
}
