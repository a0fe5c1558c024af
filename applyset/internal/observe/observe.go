// Package observe learns what has changed among a set's members: from the watches if there are any, else by listing.
package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/marks"
	"github.com/reconcilekit/reconcilekit/applyset/internal/members"
	"github.com/reconcilekit/reconcilekit/applyset/internal/memory"
	"github.com/reconcilekit/reconcilekit/applyset/internal/notes"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/parallel"
	"github.com/reconcilekit/reconcilekit/report"
)

const (
	// unwatched is how soon a set is looked at again when a watch that it should have is not to be had.
	unwatched = 15 * time.Second
	// maxReads is how many members of a pair are read one by one at a start. For more, the pair is listed.
	maxReads = 2
)

// Group is one recorded or desired pair during one pass.
type Group struct {
	record.Pair
	Members []*members.Member
	// Index is nil if there is no watch.
	Index *cache.Index
	// Err says why the pair cannot be listed.
	Err error
	// Others are names that the watch shows, and that may not be desired.
	Others []string
	// Unserved means that the kind is not served, and that nothing tells whether its objects are gone.
	Unserved bool
}

// Wanted reports whether the pair has a desired member. g may be nil.
func (g *Group) Wanted() bool { return g != nil && len(g.Members) > 0 }

// View is what one pass knows of the cluster. Set the fields down to Incomplete, and call Observe.
type View struct {
	API     kube.API
	Memory  *memory.Memory
	Notes   *notes.Keeper
	Record  *record.Record
	Desired *members.List
	// Concurrency bounds the pairs that are looked at at once.
	Concurrency int
	// Incomplete means that more objects are desired than these, so nothing is forgotten about the others.
	Incomplete bool

	Groups map[record.Pair]*Group

	marks *marks.Set
	cache *cache.Set
	// cached counts the desired objects that had an entry when the pass began.
	cached int
}

// Observe fills in the groups, and the state of each desired object.
func (v *View) Observe(ctx context.Context) {
	v.marks, v.cache = v.Notes.Marks, v.Notes.Cache
	v.cached = v.cache.Load(members.States(v.Desired.All))
	v.Groups = map[record.Pair]*Group{}
	for pair := range v.Record.Scope {
		v.Groups[pair] = &Group{Pair: pair}
	}
	var unowned []*members.Member
	for _, m := range v.Desired.All {
		pair := record.PairOf(m.Ref)
		switch g := v.Groups[pair]; {
		case m.Err != nil:
		case g == nil && pair.Namespace != "" && !record.IsNamespace(pair.Namespace):
			m.Err = fail.Permanent(m.Ref, "no namespace can have that name")
		case m.Ownership != decide.Member:
			unowned = append(unowned, m)
		case g == nil:
			v.Groups[pair] = &Group{Pair: pair, Members: []*members.Member{m}}
		default:
			g.Members = append(g.Members, m)
		}
	}
	parallel.Each(v.Concurrency, slices.Collect(maps.Values(v.Groups)), func(g *Group) { v.observeGroup(ctx, g) })
	parallel.Each(v.Concurrency, unowned, func(m *members.Member) { v.observeUnowned(ctx, m) })
	v.ReleaseWatches()
}

// Add returns the pair's group. If the pair is new, it gets a watch.
func (v *View) Add(ctx context.Context, pair record.Pair) *Group {
	if v.Groups[pair] == nil {
		v.Groups[pair] = &Group{Pair: pair}
		v.watch(ctx, v.Groups[pair])
	}
	return v.Groups[pair]
}

// mayBeDesired is true of any object while the list is incomplete.
func (v *View) mayBeDesired(ref report.Ref) bool { return v.Incomplete || v.Desired.Has(ref) }

// CachedUndesired returns the entries of the members that are not desired.
func (v *View) CachedUndesired() map[report.Ref]*cache.Entry {
	return v.cache.Undesired(v.cached, v.Desired.Has)
}

// Undesired names the members that were last seen to exist and are not desired, sorted.
func (v *View) Undesired() []report.Ref {
	refs := sets.KeySet(v.CachedUndesired())
	for _, g := range v.Groups {
		for _, name := range g.Others {
			if ref := g.Ref(name); !v.Desired.Has(ref) {
				refs.Insert(ref)
			}
		}
	}
	return slices.SortedFunc(maps.Keys(refs), report.Ref.Compare)
}

// Watched returns the metadata that the watch has of a member, unless that is older than what was last seen.
func (v *View) Watched(ref report.Ref, index *cache.Index, seen *cache.Entry) client.Object {
	if index == nil {
		return nil
	}
	if obj := v.cache.Metadata(ref, index); obj != nil && !seen.After(obj.ResourceVersion) {
		return obj
	}
	return nil
}

// pollsAfter reports whether the pass goes on from live reads after a failure to watch.
func (v *View) pollsAfter(ctx context.Context, err error, required bool) bool {
	if err == nil || errors.Is(err, kube.ErrNotServed) || required && apierrors.IsForbidden(err) {
		return false
	}
	log.FromContext(ctx).V(1).Info("Polling, as a watch could not be started", "cause", err.Error())
	v.Memory.Watches.Wake(v.marks.ID, unwatched)
	return true
}

// watch gives g its index, or its error, or neither.
func (v *View) watch(ctx context.Context, g *Group) {
	if v.marks.Owner.UID == "" {
		return
	}
	var version string
	if g.Wanted() {
		version = g.Members[0].GVK.Version
	}
	complete := v.Record.Scope.Has(g.Pair) && !v.cache.Knows(g.Pair)
	g.Index, g.Err = v.Memory.Watches.Members(ctx, v.marks.ID, g.Pair, version, complete)
	if v.pollsAfter(ctx, g.Err, g.Wanted()) {
		g.Err = nil
	}
}

// observeUnowned uses other watches for a shared or external object, since it bears no label of ours.
func (v *View) observeUnowned(ctx context.Context, m *members.Member) {
	m.Exists = true
	if v.marks.Owner.UID == "" {
		return
	}
	if m.Index, m.Err = v.Memory.Watches.Unowned(ctx, v.marks.ID, m.Ref); m.Index != nil {
		m.Index.CheckUnowned(&m.State)
	} else if v.pollsAfter(ctx, m.Err, false) {
		m.Err = nil
	}
}

// knownUnserved reports whether an earlier pass found the kind unserved and its CRD unreadable, and the kind has not come back since.
func (v *View) knownUnserved(gk schema.GroupKind) bool {
	_, unjudged := v.Memory.UnreadableCRDs.Load(gk)
	return unjudged && v.Memory.Absent.Known(gk, v.marks.ID)
}

// NoteUnserved has this pass and later ones pass over the group until its kind comes back.
func (v *View) NoteUnserved(g *Group) {
	g.Unserved = true
	v.Memory.UnreadableCRDs.Store(g.Kind, true)
	v.Memory.Absent.Note(g.Kind, v.marks.ID)
}

func (v *View) observeGroup(ctx context.Context, g *Group) {
	g.Unserved = !g.Wanted() && v.knownUnserved(g.Kind)
	if g.Unserved {
		return
	}
	v.watch(ctx, g)
	for _, m := range g.Members {
		m.Index = g.Index
	}
	known := false
	if g.Index != nil {
		checked := v.cache.Check(g.Pair, g.Index, v.Record.Scope.Has(g.Pair), members.States(g.Members))
		g.Others, known = checked.Others, checked.Known && v.useSummaries(g, checked.Summaries)
	}
	// A teardown has nothing to compare, and lists when it deletes.
	if g.Err == nil && !known && len(v.Desired.All) > 0 {
		g.Err = v.list(ctx, g)
	}
	if g.Err != nil {
		for _, m := range g.Members {
			m.Err = cmp.Or(m.Err, g.Err)
		}
	} else if object.IsWorkload(g.Kind) {
		for _, m := range g.Members {
			m.AtRest = m.Fresh && m.Cached.Desired == m.Hash && !m.Cached.Outdated
		}
	}
}

// useSummaries makes entries of them. It is false if the pair had better be listed.
func (v *View) useSummaries(g *Group, summaries map[string]*cache.Summary) bool {
	unknown := 0
	undesired := map[report.Ref]*cache.Entry{}
	for name, s := range summaries {
		if s != nil && v.Notes.Engine.IDLabel.Among(s.IDLabels) {
			v.cache.SendsIDLabel.Store(true)
		}
		switch m := v.Desired.Get(g.Ref(name)); {
		case m != nil && m.Fresh:
		case m != nil:
			if !v.useSummary(m, s) {
				unknown++
			}
		case s == nil:
			unknown += maxReads + 1 // an undesired member is never read, and its UID should be cached
		default:
			undesired[g.Ref(name)] = ptr.To(s.Entry)
		}
	}
	v.cache.Found(undesired, v.mayBeDesired)
	return unknown <= maxReads
}

// useSummary reports whether s, which may be nil, has shown that m needs nothing.
func (v *View) useSummary(m *members.Member, s *cache.Summary) bool {
	if s == nil || m.Ownership != decide.Member || m.Err != nil || v.Desired.Prepare(m) != nil {
		return false
	}
	defer m.DropForm()
	e := v.Notes.UpToDate(m, s)
	if e != nil {
		v.cache.Put(&m.State, e)
	}
	return e != nil
}

// list compares the live objects with the desired ones, page by page.
func (v *View) list(ctx context.Context, g *Group) error {
	q := kube.Query{Kind: g.Kind.WithVersion(""), Namespace: g.Namespace, Options: marks.Selector(v.marks.ID), Whole: g.Wanted()}
	if g.Wanted() {
		q.Kind = g.Members[0].GVK
	}
	found := map[report.Ref]*cache.Entry{}
	_, err := v.API.List(ctx, q, func(obj client.Object) {
		ref := object.RefOf(g.Kind, obj)
		live, whole := obj.(*unstructured.Unstructured)
		if v.marks.Has(ref, obj) {
			found[ref] = v.marks.Entry(obj, g.Index)
			if whole {
				v.Notes.Engine.IDLabel.Note(live)
			}
		}
		if m := v.Desired.Get(ref); m != nil && m.Ownership == decide.Member {
			m.Exists = true
			if whole && live.GroupVersionKind() == m.GVK && m.Err == nil {
				v.examine(ctx, m, live)
			}
		}
	})
	if err != nil {
		return fmt.Errorf("listing %s: %w", g.Pair, err)
	}
	v.cache.Found(found, v.mayBeDesired)
	v.cache.Listed(g.Pair, g.Index)
	return nil
}

// examine deals with a listed object on the spot if it needs nothing, so that it need not stay in memory.
func (v *View) examine(ctx context.Context, m *members.Member, live *unstructured.Unstructured) {
	e := m.Cached
	sameVersion := e != nil && e.Version == live.GetResourceVersion() && e.UID == live.GetUID()
	if sameVersion && e.Desired == m.Hash && e.Final && e.RecheckAt.IsZero() {
		m.Fresh = true
		return
	}
	if v.marks.Has(m.Ref, live) && v.Desired.Prepare(m) == nil {
		req := converge.Request{Form: m.Form, Known: v.Notes.Known(m, false), Live: live}
		if first, drift := v.Notes.Engine.Examine(ctx, req); first.Reason == decide.AsDesired {
			v.Notes.Settled(ctx, m, live, drift)
			m.DropForm()
			return
		}
	}
	m.Listed = live
}

// ReleaseWatches ends the use of those that neither the record nor a desired object needs.
func (v *View) ReleaseWatches() {
	if !v.Incomplete {
		needed := make([]*cache.Index, 0, len(v.Groups))
		for pair, g := range v.Groups {
			if g.Wanted() || v.Record.Scope.Has(pair) {
				needed = append(needed, g.Index)
			}
		}
		unowned := sets.New[report.Ref]()
		for _, m := range v.Desired.All {
			if m.Ownership != decide.Member {
				unowned.Insert(m.Ref)
			}
		}
		v.cache.ForgetUnowned(v.cached, v.Desired.Has) // an entry must not outlast the watch's interest in its object
		v.Memory.Watches.Release(v.marks.ID, needed, unowned)
	}
	if !v.Memory.Sets.Holds(v.cache) {
		v.Memory.Forget(v.marks.ID, v.marks.Owner.UID) // the parent went while we were joining watches
	}
}
