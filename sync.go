package reconcilekit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/idlabel"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/webhook"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// Sync makes desired the members of parent. It records the set on the parent, with a
// finalizer unless Options.Collect is set, and protects the members that are to be kept. It applies
// wave by wave as far as readiness allows, and, once all is ready, prunes the other members in reverse order.
//
// desired is not modified, and of parent only the metadata is. The Result is
// meaningful even with an error.
func (k *Kit) Sync(ctx context.Context, parent client.Object, desired []client.Object, opts Options) (Result, error) {
	return k.run(ctx, syncing, parent, opts, func(p *pass) (report.Entries, error) {
		if opts.Paused {
			return nil, nil
		}
		resize, err := k.grower.Resume(ctx, parent)
		if err = cmp.Or(err, p.open(ctx, desired)); err == nil && resize == nil {
			err = p.begin(ctx)
		}
		if err != nil || resize != nil {
			// Nothing is applied, but the parent can still be deleted.
			if !errors.Is(err, report.ErrStale) {
				err = fail.Join(err, p.protectAnyway(ctx))
			}
			return resize, err
		}
		unprotected := fail.Join(p.set.Protect(ctx), p.restarts.recordBaselines(ctx))
		if errors.Is(unprotected, report.ErrStale) {
			return nil, unprotected
		}
		local := append(p.local.skipped(), p.local.release(ctx, p)...)
		entries, err := p.sync(ctx, unprotected)
		entries, err = collection{p}.handOver(ctx, entries, err)
		return append(entries, local...), err
	})
}

// Teardown deletes all of parent's members in reverse order, and then removes
// the finalizer. It needs no desired state. On a parent that is not being
// deleted, it also erases the set's record.
//
// Under Options.Collect, a deleted parent without the finalizer is left to the garbage collector.
func (k *Kit) Teardown(ctx context.Context, parent client.Object, opts Options) (Result, error) {
	return k.run(ctx, tearingDown, parent, opts, func(p *pass) (report.Entries, error) { return p.teardown(ctx) })
}

// Preview returns what Sync would create, change and prune if every wave became
// ready, in that order, with a diff for each change. It writes nothing. parent
// need not exist yet.
func (k *Kit) Preview(ctx context.Context, parent client.Object, desired []client.Object, opts Options) (Result, error) {
	return k.run(ctx, previewing, parent, opts, func(p *pass) (report.Entries, error) {
		if err := p.open(ctx, desired); err != nil {
			return nil, err
		}
		entries, err := p.preview(ctx)
		return append(entries, p.local.skipped()...), err
	})
}

// PreviewTeardown returns what Teardown would delete and keep, in order. It writes nothing.
func (k *Kit) PreviewTeardown(ctx context.Context, parent client.Object, opts Options) (Result, error) {
	return k.run(ctx, previewing, parent, opts, func(p *pass) (report.Entries, error) {
		if err := p.openForTeardown(ctx); err != nil {
			return nil, err
		}
		p.teardownPath = true
		p.opts.Prune.Orphan = opts.Prune.Orphan || p.progress.Orphan || k.orphans.seen(parent)
		return p.previewPrune(ctx)
	})
}

// pass is one call of a Kit.
type pass struct {
	*Kit
	parent       client.Object
	ref          report.Ref
	opts         Options
	progress     progress
	teardownPath bool

	set  *applyset.Set
	plan waves.Plan
	// given is the desired list as the caller gave it.
	given    []client.Object
	local    localConfig
	receipts receipts
	restarts *restarts
	// idLabel is as the render saw it, before any write to the parent.
	idLabel idlabel.Label
	// volumesGo means that the desired objects have claims, and that none of those outlives the set.
	volumesGo bool
	// serves means that a desired object may bring a webhook or an aggregated API.
	serves bool
}

func (k *Kit) run(ctx context.Context, op operation, parent client.Object, opts Options, do func(*pass) (report.Entries, error)) (Result, error) {
	done := k.observer.start(op, parent)
	p := &pass{Kit: k, parent: parent, opts: opts, teardownPath: op == tearingDown}
	p.receipts = receipts{parent: parent, set: k.setName, members: k.members, idLabel: &p.idLabel, opts: &p.opts, progress: &p.progress, save: p.saveProgress}
	res := Result{op: op, paused: opts.Paused && op != previewing, incomplete: opts.Incomplete && op == syncing, watching: k.orphans.watching()}
	if p.ref, _, res.err = object.Identify(parent, k.parents.Scheme()); res.err == nil {
		res.generation, p.idLabel = parent.GetGeneration(), idlabel.Of(p.ref, parent, k.kubectlsSet)
		if res.collected = op == tearingDown && (collection{p}).tearsDown(); res.collected {
			res.paused = false
		} else if res.err = p.loadProgress(ctx, op); res.err == nil {
			res.Entries, res.err = do(p)
		}
		res.generation, res.set = parent.GetGeneration(), p.set
		res.unchecked = opts.Order.NoWait || slices.ContainsFunc(p.given, isNotWaitedFor)
		defer func() { k.backups.note(parent, k.setName, res) }()
	}
	// A cache that lags behind our own last write is no failure.
	if errors.Is(res.err, report.ErrStale) {
		res.stale, res.err = true, res.Entries.Err()
	}
	copies{k.members.Scheme(), parent, p.given}.explain(&res)
	k.inputs.end(parent, res)
	done(res)
	return res, res.err
}

func isNotWaitedFor(obj client.Object) bool {
	return !object.IsNil(obj) && object.Annotation(obj, waves.WaitAnnotation) == "false"
}

// open reads and checks everything, so that bad input is refused before any write.
func (p *pass) open(ctx context.Context, desired []client.Object) (err error) {
	if p.parent.GetDeletionTimestamp() != nil {
		return fail.Permanent(p.ref, "it is being deleted: call Teardown")
	}
	p.given, p.local = desired, localConfig{scheme: p.members.Scheme(), namespace: p.ref.Namespace}
	if desired = p.local.take(desired); len(desired) == 0 && !p.opts.Prune.AllowEmpty && !p.opts.Incomplete {
		return fail.Permanent(p.ref, "%w", prune.ErrEmpty)
	}
	if p.opts.Apply.OwnerRefIf != nil { // it would not know what the options keep
		return fail.Permanent(p.ref, "Options.Apply.OwnerRefIf is for package applyset alone; use Options.Collect")
	}
	if err := p.openSet(ctx, desired); err != nil {
		return err
	}
	if p.reviseProgress(p.set.Past()) {
		if err := p.openSet(ctx, desired); err != nil {
			return err
		}
	}
	if err := (collection{p}).check(); err != nil {
		return err
	}
	p.plan, err = waves.Sort(p.members.Scheme(), p.set.Desired(), waves.Options{Stages: p.opts.Order.Stages, NoWait: p.opts.Order.NoWait})
	if err == nil {
		err = p.doubtJobs(ctx)
	}
	if err == nil {
		p.restarts, err = newRestarts(p)
	}
	p.set.Replace, p.set.OnCreate = p.replace, p.receipts.onCreate()
	return err
}

func (p *pass) openSet(ctx context.Context, desired []client.Object) (err error) {
	if desired, err = p.annotate(ctx, desired); err != nil {
		return err
	}
	p.markGenerated(desired)
	p.set, err = p.tracker.Open(ctx, p.parent, desired, p.applyOptions())
	return err
}

func (p *pass) applyOptions() applyset.Options {
	apply := p.opts.Apply
	apply.SendIDLabel = apply.SendIDLabel || p.progress.IDLabel
	apply.OwnerRefIf = nil
	if keep := p.opts.Prune.Keep; p.opts.Prune.Orphan || keep != "" && keep != prune.KeepNever {
		apply.OwnerRefs = false // the garbage collector would not ask
	}
	if p.opts.Collect {
		apply.OwnerRefIf = collection{p}.takes
	}
	return apply
}

// annotate returns desired with shallow copies of the objects that need more
// annotations. A computed wave is one, as a pruned member must carry its own.
func (p *pass) annotate(ctx context.Context, desired []client.Object) ([]client.Object, error) {
	desired = slices.Clone(desired)
	for i, obj := range desired {
		ref, _, err := object.Identify(obj, p.members.Scheme())
		if err != nil {
			return nil, err
		}
		p.serves = p.serves || webhook.Serves(ref)
		if _, err = object.Choice(obj, RecreateAnnotation, "true", "false", "orphan"); err == nil && p.opts.Order.Wave != nil {
			var wave int
			wave, err = p.opts.Order.Wave(obj)
			obj = object.Annotated(obj, waves.WaveAnnotation, strconv.Itoa(wave))
		}
		if err != nil {
			return nil, fail.Permanent(ref, "%w", err)
		}
		if desired[i], err = p.receipts.note(ctx, ref, obj); err != nil {
			return nil, err
		}
	}
	return desired, nil
}

// begin puts on the parent all that a teardown needs, before any member is written.
func (p *pass) begin(ctx context.Context) error {
	name := keys.Finalizer(p.setName)
	hold := func() error { return finalizer.Add(ctx, p.parents, p.parent, name) }
	// A finalizer without a record reads as damage, so it comes second, unless
	// another tool's record is there: taking that over writes to members.
	if p.opts.Apply.Takeover.Tool != "" && p.kubectlsSet && object.HasAnnotation(p.parent, keys.Tooling) && !slices.Contains(p.parent.GetFinalizers(), name) && !(collection{p}).hasTakenOver() {
		// A teardown could not finish if the other tool's members cannot be listed.
		if _, err := p.set.Members(ctx); err != nil {
			return err
		}
		if err := hold(); err != nil {
			return err
		}
	}
	if !p.opts.Collect {
		p.set.Finalizer = name
	}
	p.progress.Stages = mergeStages(p.progress.Stages, p.opts.Order.Stages)
	p.restarts.renewEpoch()
	// One write has the record and the progress: only a missing or foreign record tells that the progress needed revising.
	p.set.Annotations = p.progress.annotations(p.setName)
	return p.set.Record(ctx)
}

// sync applies and prunes. unprotected is the failure to protect a member, which holds only the prune.
func (p *pass) sync(ctx context.Context, unprotected error) (report.Entries, error) {
	var pruned report.Entries
	var pruneErr error
	pruneFirst := p.opts.PruneFirst && !p.opts.Incomplete && unprotected == nil
	guard := guardWebhooks(p.members, p.set, p.serves)
	apply := p.receipts.writing(guard.Hold(growth{p}.applying(p.restarts.applying(p.set.Apply))))
	rolledOut := sync.OnceValue(func() bool {
		digest, err := p.set.Digest()
		return err == nil && digest == p.progress.Applied
	})
	repair := p.receipts.writing(guard.Observe(p.restarts.observing(func(ctx context.Context, objs []client.Object) (report.Entries, error) {
		return p.set.Repair(ctx, objs, rolledOut())
	})))
	if pruneFirst {
		if pruned, pruneErr = p.prune(ctx); pruneErr != nil || slices.ContainsFunc(pruned, blocksApply) {
			apply = repair
		}
	}
	entries, err := guard.Explain(p.plan.Forward(ctx, apply, repair))
	if err == nil && !p.opts.Incomplete {
		err = p.noteRollout(ctx, entries)
	}
	switch {
	case p.opts.Incomplete:
		for i := range entries {
			object.AwaitStatus(&entries[i]) // the rest of the desired objects come after these
		}
		return entries, fail.Join(err, unprotected)
	case unprotected != nil:
		return append(entries, p.heldBack()...), fail.Join(err, unprotected)
	case pruneFirst:
		entries, err = append(pruned, entries...), errors.Join(pruneErr, err)
	case p.opts.PruneWhenApplied && !entries.Done() && (err == nil || entries.Err() != nil) && allApplied(entries, p.set):
		pruned, pruneErr = p.prune(ctx)
		return append(entries, pruned...), errors.Join(err, pruneErr)
	case err != nil || !entries.Done():
		return append(entries, p.heldBack()...), err
	default:
		pruned, err = p.prune(ctx)
		entries = append(entries, pruned...)
	}
	if err == nil && entries.Done() {
		err = p.retire(ctx, pruned)
	}
	return entries, err
}

// blocksApply lets changes go on past a member that has outlasted the stuck timeout, and what it holds.
func blocksApply(e report.Entry) bool {
	return e.Waiting && e.Action != report.Stuck && e.Action != report.Held
}

// allApplied reports whether each desired object is there in its current form, be it ready, unready or failed.
func allApplied(entries report.Entries, set *applyset.Set) bool {
	return len(entries) == len(set.Desired()) &&
		!slices.ContainsFunc(entries, func(e report.Entry) bool { return !object.Written(e.Action) && e.Action != report.Skipped })
}

func (p *pass) heldBack() report.Entries {
	var entries report.Entries
	message := pruneHeld + "ready"
	if p.opts.PruneWhenApplied || p.opts.Order.NoWait {
		message = pruneHeld + "applied"
	}
	for _, ref := range p.set.Undesired() {
		entries = append(entries, report.Entry{Ref: ref, Action: report.Held, Waiting: true, Message: message})
	}
	return entries
}
