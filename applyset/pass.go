package applyset

import (
	"cmp"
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
	"github.com/reconcilekit/reconcilekit/internal/idlabel"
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

	past Past

	widened, protected bool
	// unprotected has the failures of a protection that the caller did not ask for, until their members' turn.
	unprotected map[report.Ref]error
	// mayDelete is set while the parent was confirmed later than the last apply.
	mayDelete bool
	// failed is set once an apply or a protection has failed, which rules out a prune.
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
	p.desired, p.takeover, p.marks.idLabel = newDesired(p), takeover{pass: p}, idlabel.Of(ref, obj, t.config.Set == "" && t.config.Remote == nil)
	if err = p.read(ctx, objs); err != nil && !p.cache.Confirmed.Load() {
		t.forget(p.marks.id, obj) // the parent may be gone already
	}
	return err
}

func (p *pass) read(ctx context.Context, objs []client.Object) error {
	if err := p.parent.read(ctx, p.opts.Takeover.Tool, p.desired.kinds); err != nil {
		return err
	}
	if err := p.parent.revealOrphaning(ctx); err != nil {
		return err
	}
	if err := p.desired.read(ctx, objs); err != nil {
		return err
	}
	if err := p.recoverRecord(ctx); err != nil {
		return err
	}
	p.takeover = newTakeover(p)
	observer{p}.observe(ctx)
	return p.completePast(ctx)
}

// sendsIDLabel reports whether the parent's ID label goes into the templates and selectors that a render has copied it to.
func (p *pass) sendsIDLabel() bool { return p.opts.SendIDLabel || p.cache.SendsIDLabel.Load() }

// noteIDLabel takes a live member. One that has the label decides for all, as a Service must go on selecting its Pods.
func (p *pass) noteIDLabel(live *unstructured.Unstructured) {
	if p.marks.idLabel.In(live.Object) {
		p.cache.SendsIDLabel.Store(true)
	}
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
	taken, err := p.takeover.run(ctx)
	if err == nil {
		err = p.extendRecord(ctx, wanted.Union(taken), p.hooks.Finalizer)
	}
	if err == nil && !p.cache.Confirmed.Load() && !p.tracker.hearsOfDeletion(ctx, p.parent.ref, p.marks.parentUID) {
		err = p.parent.confirm(ctx) // else a pass that runs after the parent is gone would leave a cache behind
	}
	if err == nil {
		p.cache.Confirmed.Store(true)
	}
	p.widened = err == nil
	return err
}

// extendRecord is the only way in which pairs get into the record.
func (p *pass) extendRecord(ctx context.Context, pairs record.Scope, finalizer string) error {
	recorded := p.parent.record.Scope
	if err := (inventory{p}).releaseRemnants(ctx, pairs.Difference(recorded)); err != nil {
		return err
	}
	return p.parent.write(ctx, recorded.Union(pairs), finalizer, p.hooks.Annotations)
}

// run takes each object through a task. Those that need no request are answered at once.
func (p *pass) run(ctx context.Context, objs []client.Object, turn decide.Turn, dryRun bool) (report.Entries, error) {
	if !dryRun {
		if err := p.widen(ctx); err != nil {
			return nil, err
		}
		if !p.protected {
			p.unprotected = map[report.Ref]error{}
			for _, failure := range p.protect(ctx) {
				p.unprotected[failure.Ref] = failure.Err
			}
		}
		p.mayDelete = false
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
	p.settleProvisional(entries)
	for i := 0; len(p.unprotected) > 0 && i < len(entries); i++ {
		entries[i].Err = cmp.Or(entries[i].Err, p.unprotected[entries[i].Ref])
	}
	p.failed = p.failed || slices.ContainsFunc(entries, func(e report.Entry) bool { return e.Action == report.Failed })
	return entries, entries.Err()
}

// settleProvisional lets a new object that has no status yet hold the prune, if it is going to get one.
func (p *pass) settleProvisional(entries report.Entries) {
	holdsPrune := sync.OnceValue(func() bool { return len(inventory{p}.undesired()) > 0 })
	for i := range entries {
		e := &entries[i]
		if e.Provisional == 0 {
			continue
		}
		m := p.desired.byRef[e.Ref]
		crd := p.desired.crds[m.gvk.GroupKind()]
		if !m.res.HasStatus && (crd == nil || !object.HasStatusSubresource(crd, m.gvk.Version)) {
			e.Provisional = 0
		} else if holdsPrune() {
			object.AwaitStatus(e)
		}
	}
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
