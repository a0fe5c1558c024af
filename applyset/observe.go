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
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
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
	// others are names that the watch shows, and that may not be desired.
	others []string
	// unserved means that the kind is not served, and that nothing tells whether its objects are gone.
	unserved bool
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
	o.began = time.Now()
	o.streaks = o.cache.Streaks(o.began, o.parent.obj.GetGeneration(), func(ref report.Ref) uint64 {
		if m := o.desired.byRef[ref]; m != nil {
			return m.hash
		}
		return 0
	})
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
	o.releaseWatches()
}

// withoutWatch reports whether the pass goes on from live reads after a failure to watch.
func (o observer) withoutWatch(ctx context.Context, err error, required bool) bool {
	if err == nil || errors.Is(err, kube.ErrNotServed) || required && apierrors.IsForbidden(err) {
		return false
	}
	log.FromContext(ctx).V(1).Info("Polling, as a watch could not be started", "cause", err.Error())
	o.tracker.wake(o.marks.id, unwatched)
	return true
}

// watch gives g its index, or its error, or neither.
func (o observer) watch(ctx context.Context, g *group) {
	if o.marks.parentUID == "" {
		return
	}
	var version string
	if g.wanted() {
		version = g.members[0].gvk.Version
	}
	complete := o.parent.record.Scope.Has(g.Pair) && !o.cache.Knows(g.Pair)
	if g.index, g.err = o.tracker.watches.Members(ctx, o.marks.id, g.Pair, version, complete); o.withoutWatch(ctx, g.err, g.wanted()) {
		g.err = nil
	}
}

// observeUnowned uses other watches for a shared or external object, since it bears no label of ours.
func (o observer) observeUnowned(ctx context.Context, m *member) {
	if m.Exists = true; o.marks.parentUID == "" {
		return
	}
	if m.index, m.err = o.tracker.watches.Unowned(ctx, o.marks.id, m.Ref); m.index != nil {
		m.index.CheckUnowned(&m.State)
	} else if o.withoutWatch(ctx, m.err, false) {
		m.err = nil
	}
}

func (o observer) observeGroup(ctx context.Context, g *group) {
	g.unserved = !g.wanted() && o.knownUnserved(g.Kind)
	if g.unserved {
		return
	}
	o.watch(ctx, g)
	for _, m := range g.members {
		m.index = g.index
	}
	known := false
	if g.index != nil {
		checked := o.cache.Check(g.Pair, g.index, o.parent.record.Scope.Has(g.Pair), states(g.members))
		g.others, known = checked.Others, checked.Known && o.useSummaries(g, checked.Summaries)
	}
	// A teardown has nothing to compare, and lists when it deletes.
	if g.err == nil && !known && len(o.desired.all) > 0 {
		g.err = o.list(ctx, g)
	}
	if g.err != nil {
		for _, m := range g.members {
			m.err = cmp.Or(m.err, g.err)
		}
	} else if object.IsWorkload(g.Kind) {
		for _, m := range g.members {
			m.settled = m.Fresh && m.Cached.Desired == m.hash && !m.Cached.Outdated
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
	_, err := o.tracker.api.List(ctx, q, func(obj client.Object) {
		ref := refOf(g.Kind, obj)
		if o.marks.isMember(ref, obj) {
			found[ref] = o.entryOf(obj, g.index)
			if live, whole := obj.(*unstructured.Unstructured); whole {
				o.noteIDLabel(live)
			}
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
	o.cache.Found(found, o.desired.has)
	o.cache.Listed(g.Pair, g.index)
	return nil
}

// examine deals with a listed object on the spot if it needs nothing, so that it need not stay in memory.
func (o observer) examine(ctx context.Context, m *member, live *unstructured.Unstructured) {
	if e := m.Cached; e != nil && e.Version == live.GetResourceVersion() && e.UID == live.GetUID() && e.Desired == m.hash && e.Final && e.RecheckAt.IsZero() {
		m.Fresh = true
		return
	}
	if o.marks.isMember(m.Ref, live) && o.prepare(m) == nil {
		t := &task{pass: o.pass, member: m}
		if t.observe(ctx, live); decide.Next(t.facts()).Reason == decide.AsDesired {
			t.judge(ctx, live, t.drift.Sum)
			m.content = nil
			return
		}
	}
	m.listed = live
}

// releaseWatches ends the use of those that neither the record nor a desired object needs.
func (o observer) releaseWatches() {
	needed := make([]*cache.Index, 0, len(o.groups))
	for pair, g := range o.groups {
		if g.wanted() || o.parent.record.Scope.Has(pair) {
			needed = append(needed, g.index)
		}
	}
	unowned := sets.New[report.Ref]()
	for _, m := range o.desired.all {
		if m.ownership != decide.Member {
			unowned.Insert(m.Ref)
		}
	}
	o.cache.Undesired(o.cached, o.desired.has) // an entry must not outlast the watch's interest in its object
	o.tracker.watches.Release(o.marks.id, needed, unowned)
	if !o.tracker.sets.Holds(o.cache) {
		o.tracker.forget(o.marks.id, o.parent.obj) // the parent went while we were joining watches
	}
}
