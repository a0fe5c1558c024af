package applyset

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/decide"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/report"
)

// pass is the state behind a Set, which its parts share.
type pass struct {
	tracker *Tracker
	opts    Options
	// hooks has the caller's functions, which are set after Open.
	hooks *Set
	// hooking makes the calls of a hook one at a time.
	hooking sync.Mutex

	parent   *parent
	marks    marks
	cache    *cache.Set
	desired  *desired
	takeover takeover
	groups   map[record.Pair]*group
	// cached counts the desired objects that had an entry when the pass began.
	cached int
	// streaks is as of began.
	streaks map[report.Ref]cache.Streak
	began   time.Time

	widened bool
	// failed is set once an apply has failed, which rules out a prune.
	failed bool
}

// open reads the parent and the desired objects, and observes the cluster.
func (p *pass) open(ctx context.Context, obj client.Object, objs []client.Object) error {
	t := p.tracker
	ref, kind, err := object.Identify(obj, t.parents.Scheme())
	if err != nil {
		return err
	}
	if obj.GetDeletionTimestamp() != nil && len(objs) > 0 {
		return fail.Permanent(ref, "it is being deleted, so its members can only be torn down")
	}
	if p.opts.Takeover.AllChildren && len(p.opts.Takeover.Kinds) == 0 && len(objs) > 0 {
		return fail.Permanent(ref, "Takeover.AllChildren needs Takeover.Kinds, the kinds to look for")
	}
	p.marks = marks{id: t.id(ref), manager: t.name, parent: ref, parentKind: kind, parentUID: obj.GetUID(),
		ownerRefs: (p.opts.OwnerRefs || p.opts.OwnerRefIf != nil) && t.config.Remote == nil, ownerRefIf: p.opts.OwnerRefIf}
	p.cache = t.sets.Open(p.marks.id, ref, obj.GetUID())
	p.parent = &parent{tracker: t, obj: obj, ref: ref, kind: kind, id: p.marks.id, cache: p.cache}
	p.desired = newDesired(p)
	if err = p.parent.read(ctx, p.opts.Takeover.Tool, p.desired.kinds); err == nil {
		p.takeover = newTakeover(p)
		err = p.desired.read(ctx, objs)
	}
	if err != nil {
		if !p.cache.Confirmed.Load() {
			t.forget(p.marks.id, obj) // the parent may be gone already
		}
		return err
	}
	observer{p}.observe(ctx)
	return nil
}

// widen puts the pairs of the desired objects in the parent's record.
func (p *pass) widen(ctx context.Context) error {
	if p.widened {
		return nil
	}
	wanted := record.Scope{}
	for pair, g := range p.groups {
		// A pair that cannot be listed could never be dropped again.
		if g.wanted() && g.err == nil {
			wanted.Insert(pair)
		}
	}
	rec := p.parent.record
	if err := rec.CheckSize(rec.Scope.Union(wanted)); err != nil {
		return fail.Permanent(p.parent.ref, "%w", err)
	}
	if err := p.takeover.run(ctx); err != nil {
		return err
	}
	err := p.parent.write(ctx, rec.Scope.Union(wanted), p.hooks.Finalizer)
	if err == nil && !p.cache.Confirmed.Load() && !p.tracker.hearsOfDeletion(ctx, p.parent.ref, p.marks.parentUID) {
		err = p.parent.confirm(ctx) // else a pass that runs after the parent is gone would leave a cache behind
	}
	if err == nil {
		p.cache.Confirmed.Store(true)
	}
	p.widened = err == nil
	return err
}

// run takes each object through a task. Those that need no request are answered at once.
func (p *pass) run(ctx context.Context, objs []client.Object, turn decide.Turn, dryRun bool) (report.Entries, error) {
	if !dryRun {
		if err := p.widen(ctx); err != nil {
			return nil, err
		}
	}
	entries := make(report.Entries, len(objs))
	var busy []*member
	position := map[*member]int{}
	for i, obj := range objs {
		m, err := p.desired.find(obj)
		if _, twice := position[m]; twice {
			err = fail.Permanent(m.Ref, "it is in the list twice")
		}
		if err != nil {
			return nil, err
		}
		idle := task{pass: p, member: m, turn: turn, dryRun: dryRun}
		if entries[i] = idle.fromCache(); entries[i].Action == "" {
			position[m], busy = i, append(busy, m)
		}
	}
	forEach(p, busy, func(m *member) {
		entries[position[m]] = (&task{pass: p, member: m, turn: turn, dryRun: dryRun}).run(ctx)
	})
	if p.parent.stale != nil {
		return nil, p.parent.stale
	}
	p.failed = p.failed || slices.ContainsFunc(entries, func(e report.Entry) bool { return e.Action == report.Failed })
	return entries, entries.Err()
}

// forEach runs do concurrently, within the Tracker's limit. The caller takes part,
// so work that needs no request is mostly done before another goroutine has started.
func forEach[T any](p *pass, all []T, do func(T)) {
	var next atomic.Int64
	work := func() {
		for i := next.Add(1) - 1; i < int64(len(all)); i = next.Add(1) - 1 {
			do(all[i])
		}
	}
	var helpers sync.WaitGroup
	for range min(len(all), p.tracker.config.Concurrency) - 1 {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
}

// patchMeta changes the metadata of the version of a member that was read.
func (p *pass) patchMeta(ctx context.Context, live client.Object, change patch.Meta) (*unstructured.Unstructured, error) {
	data, err := change.Body(live)
	if err == nil {
		err = p.parent.confirm(ctx)
	}
	if err != nil {
		return nil, err
	}
	return p.tracker.api.Patch(ctx, live, client.RawPatch(client.Merge.Type(), data), client.FieldOwner(direct.Marker(p.tracker.name)))
}

func (p *pass) get(ctx context.Context, obj client.Object) error {
	m, err := p.desired.find(obj)
	if err != nil {
		return err
	}
	var live *unstructured.Unstructured
	gvk, err := object.Kind(obj, p.tracker.scheme)
	if err == nil {
		live, err = p.liveAs(ctx, m, gvk)
	}
	if err != nil {
		return fail.On(m.Ref, err)
	}
	if u, ok := obj.(*unstructured.Unstructured); ok {
		live.DeepCopyInto(u)
		return nil
	}
	return fail.On(m.Ref, runtime.DefaultUnstructuredConverter.FromUnstructured(live.DeepCopy().Object, obj))
}

// liveAs returns the live object in that version. Do not modify it.
func (p *pass) liveAs(ctx context.Context, m *member, gvk schema.GroupVersionKind) (*unstructured.Unstructured, error) {
	if m.Fresh && m.Cached.Live != nil && m.Cached.Live.GroupVersionKind() == gvk {
		return m.Cached.Live, nil
	}
	res, err := p.desired.kinds.find(ctx, gvk)
	if err != nil {
		return nil, err
	}
	live, err := p.tracker.api.Get(ctx, res, m.Ref.Namespace, m.Ref.Name)
	if err == nil && live == nil {
		err = apierrors.NewNotFound(res.GVR().GroupResource(), m.Ref.Name)
	}
	if err == nil && m.Fresh && m.Cached.Version == live.GetResourceVersion() && gvk.GroupKind() != object.Secret {
		entry := *m.Cached
		entry.Live = live
		p.cache.Put(&m.State, &entry)
	}
	return live, err
}
