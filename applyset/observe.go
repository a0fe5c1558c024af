package applyset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/decide"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/applyset/internal/watch"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/report"
)

// unwatched is how soon a set is looked at again when a watch that it should have is not to be had.
const unwatched = 15 * time.Second

// group is one recorded or desired pair during one pass.
type group struct {
	record.Pair
	members []*member
	// index is nil if there is no watch.
	index *cache.Index
	// err says why the pair cannot be listed.
	err error
	// others are names that the watch has shown since the last list. Some are not desired.
	others []string
}

func (g *group) wanted() bool { return g != nil && len(g.members) > 0 }

func states(members []*member) iter.Seq[*cache.State] {
	return func(yield func(*cache.State) bool) {
		for _, m := range members {
			if !yield(&m.State) {
				return
			}
		}
	}
}

// observer learns what has changed: from the watches if there are any, else by listing.
type observer struct{ *pass }

func (o observer) observe(ctx context.Context) {
	o.cached = o.cache.Load(states(o.desired.all))
	o.groups = map[record.Pair]*group{}
	for pair := range o.parent.record.Scope {
		o.groups[pair] = &group{Pair: pair}
	}
	var unowned []*member
	for _, m := range o.desired.all {
		pair := record.PairOf(m.Ref)
		switch g := o.groups[pair]; {
		case m.err != nil:
		case g == nil && pair.Namespace != "" && !record.IsNamespace(pair.Namespace):
			m.err = fail.Permanent(m.Ref, "no namespace can have that name")
		case m.ownership != decide.Member:
			unowned = append(unowned, m)
		case g == nil:
			o.groups[pair] = &group{Pair: pair, members: []*member{m}}
		default:
			g.members = append(g.members, m)
		}
	}
	forEach(o.pass, slices.Collect(maps.Values(o.groups)), func(g *group) { o.observeGroup(ctx, g) })
	forEach(o.pass, unowned, func(m *member) { o.observeUnowned(ctx, m) })
}

// watch returns nil, nil if the pass has to do with live reads.
func (o observer) watch(ctx context.Context, key watch.Key, required bool) (*cache.Index, error) {
	if o.marks.parentUID == "" {
		return nil, nil
	}
	index, err := o.tracker.watches.Acquire(ctx, key, o.marks.id)
	if err == nil || errors.Is(err, kube.ErrNotServed) || required && apierrors.IsForbidden(err) {
		return index, err
	}
	log.FromContext(ctx).V(1).Info("Polling, as a watch could not be started", "kind", key.Kind.String(), "cause", err.Error())
	o.tracker.wake(o.marks.id, unwatched)
	return nil, nil
}

// observeUnowned watches a shared or external object by name, since it bears no label of ours.
func (o observer) observeUnowned(ctx context.Context, m *member) {
	m.Exists = true
	if m.index, m.err = o.watch(ctx, watch.Key{Kind: m.gvk.GroupKind(), Namespace: m.Ref.Namespace, Name: m.Ref.Name}, false); m.index != nil {
		m.index.CheckUnowned(&m.State)
	}
}

func (o observer) observeGroup(ctx context.Context, g *group) {
	g.index, g.err = o.watch(ctx, watch.Key{Kind: g.Kind, Namespace: g.Namespace}, g.wanted())
	for _, m := range g.members {
		m.index = g.index
	}
	// A teardown has nothing to compare, and lists when it deletes.
	if g.err == nil && len(o.desired.all) > 0 {
		var known bool
		if g.index != nil {
			g.others, known = o.cache.Check(g.Pair, g.index, o.parent.record.Scope.Has(g.Pair), states(g.members))
		}
		if !known {
			g.err = o.list(ctx, g)
		}
	}
	if g.err != nil {
		for _, m := range g.members {
			m.err = cmp.Or(m.err, g.err)
		}
	}
}

// list compares the live objects with the desired ones, page by page.
func (o observer) list(ctx context.Context, g *group) error {
	q := kube.Query{Kind: g.Kind.WithVersion(""), Namespace: g.Namespace, Options: o.marks.selector(), Whole: g.wanted()}
	if g.wanted() {
		q.Kind = g.members[0].gvk
	}
	found := map[report.Ref]*cache.Entry{}
	version, err := o.tracker.api.List(ctx, q, func(obj client.Object) {
		ref := refOf(g.Kind, obj)
		if o.marks.isMember(ref, obj) {
			found[ref] = o.entryOf(obj, g.index)
		}
		if m := o.desired.byRef[ref]; m != nil && m.ownership == decide.Member {
			m.Exists = true
			if live, _ := obj.(*unstructured.Unstructured); live != nil && live.GroupVersionKind() == m.gvk && m.err == nil {
				o.examine(ctx, m, live)
			}
		}
	})
	if err != nil {
		return fmt.Errorf("listing %s: %w", g.Pair, err)
	}
	o.cache.Listed(g.Pair, g.index, version, found)
	return nil
}

// examine deals with a listed object on the spot if it needs nothing, so that it need not stay in memory.
func (o observer) examine(ctx context.Context, m *member, live *unstructured.Unstructured) {
	if e := m.Cached; e != nil && e.Version == live.GetResourceVersion() && e.UID == live.GetUID() && e.Desired == m.hash && e.Final && e.RecheckAt.IsZero() {
		m.Fresh = true
		return
	}
	if o.marks.isMember(m.Ref, live) && m.prepare() == nil {
		t := &task{pass: o.pass, member: m}
		if t.observe(ctx, live); decide.Next(t.facts()).Reason == decide.AsDesired {
			t.judge(ctx, live, t.drift.Sum)
			m.content = nil
			return
		}
	}
	m.listed = live.DeepCopy() // which lets go of the rest of its page
}

// releaseWatches ends the use of those that neither the record nor a desired object needs.
func (o observer) releaseWatches() {
	needed := sets.New[*cache.Index]()
	for pair, g := range o.groups {
		if g.wanted() || o.parent.record.Scope.Has(pair) {
			needed.Insert(g.index)
		}
	}
	for _, m := range o.desired.all {
		if m.ownership != decide.Member {
			needed.Insert(m.index)
		}
	}
	o.tracker.watches.Release(o.marks.id, needed)
}
