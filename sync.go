package reconcilekit

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/kit/preview"
	"github.com/reconcilekit/reconcilekit/internal/kit/rollout"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Sync makes desired the members of parent. It records the set on the parent, with a
// finalizer unless Options.Collect is set, and protects the members that are to be kept. It applies
// wave by wave as far as readiness allows, and, once all is ready, prunes the other members in reverse order.
//
// desired is not modified, and of parent only the metadata is. The Result is
// meaningful even with an error.
func (k *Kit) Sync(ctx context.Context, parent client.Object, desired []client.Object, opts Options) (Result, error) {
	return k.run(syncing, parent, opts, func(p *pass) (report.Entries, error) { return p.sync(ctx, desired) })
}

// Preview returns what Sync would create, change and prune if every wave became
// ready, in that order, with a diff for each change. It writes nothing. parent
// need not exist yet.
func (k *Kit) Preview(ctx context.Context, parent client.Object, desired []client.Object, opts Options) (Result, error) {
	return k.run(previewing, parent, opts, func(p *pass) (report.Entries, error) { return p.preview(ctx, desired) })
}

func (p *pass) sync(ctx context.Context, desired []client.Object) (report.Entries, error) {
	if err := p.store.Load(ctx, false); err != nil || p.opts.Paused {
		return nil, err
	}
	// 1. Finish a resize. Until its StatefulSet is back, an apply would create it from the desired object.
	replacing, err := p.kit.grower.Resume(ctx, p.parent)
	// 2. Read and check everything, and then put on the parent all that a teardown needs.
	if err = cmp.Or(err, p.open(ctx, desired)); err == nil && replacing == nil {
		replacing, err = p.handover.Open(ctx, p.opts.Incomplete) // it brings back a workload whose Pods would get no successor
	}
	if err == nil && replacing == nil {
		if replacing, err = p.volumes.Open(ctx, &p.store.Progress, p.set.Past().Erased, p.opts.Incomplete); err == nil {
			err = p.record(ctx)
		}
	}
	// 3. Protect. The parent can be deleted at any time, so nothing holds this back.
	if errors.Is(err, report.ErrStale) {
		return replacing, err
	} else if err != nil || replacing != nil {
		return replacing, fail.Join(err, p.protectAnyway(ctx))
	}
	unprotected := fail.Join(p.set.Protect(ctx), p.restarts.RecordBaselines(ctx))
	if errors.Is(unprotected, report.ErrStale) {
		return nil, unprotected
	}
	locals := p.local.Skipped()
	if p.local.Any() {
		locals = append(locals, p.local.Release(ctx, p.set, p.gate(), p.liveOrder())...)
	}
	// 4. Apply wave by wave, and prune.
	entries, err := p.applyAndPrune(ctx, unprotected)
	// 5. Leave the teardown to the garbage collector, once the members of all stages have the right ownerRefs.
	if p.collector != nil && !p.opts.Incomplete && !errors.Is(err, report.ErrStale) {
		var errHandOver error
		entries, errHandOver = p.collector.HandOver(ctx, p.set, entries)
		err = cmp.Or(err, errHandOver)
	}
	return append(entries, locals...), err
}

// record writes the set's record, the finalizer and the progress, before any member is written.
func (p *pass) record(ctx context.Context) error {
	name := keys.Finalizer(p.kit.setName)
	// A finalizer without a record reads as damage, so it comes second, unless
	// another tool's record is there: taking that over writes to members.
	if p.takesOverSet() && !slices.Contains(p.parent.GetFinalizers(), name) {
		// A teardown could not finish if the other tool's members cannot be listed.
		if _, err := p.set.Members(ctx); err != nil {
			return err
		}
		if err := finalizer.Add(ctx, p.kit.parents, p.parent, name); err != nil {
			return err
		}
	}
	if !p.opts.Collect {
		p.set.Finalizer = name
	}
	p.store.AddStages(p.opts.Order.Stages)
	if !p.opts.RestartOnChange && !p.opts.Incomplete {
		rollout.EndEpoch(&p.store.Progress)
	}
	// The progress goes in the same write as the record. Once the record is there, nothing shows that the progress was lost.
	p.set.Annotations = p.store.Progress.Annotations(p.kit.setName)
	return p.set.Record(ctx)
}

// takesOverSet reports whether the parent may have the ApplySet of Takeover.Tool, and has to be held for the takeover.
func (p *pass) takesOverSet() bool {
	tool := p.opts.Apply.Takeover.Tool
	hasSet := tool != "" && p.kit.kubectlsSet && object.HasAnnotation(p.parent, keys.Tooling)
	return hasSet && (p.collector == nil || p.collector.AwaitsTakeover(tool))
}

// applyAndPrune takes the failure to protect a member, if there was one. That holds only the prune.
func (p *pass) applyAndPrune(ctx context.Context, unprotected error) (report.Entries, error) {
	var pruned report.Entries
	var pruneErr error
	due := applying
	pruneFirst := p.opts.PruneFirst && !p.opts.Incomplete && unprotected == nil
	if pruneFirst {
		if pruned, pruneErr = p.prune(ctx); pruneErr != nil || slices.ContainsFunc(pruned, blocksApply) {
			due = repairing
		}
	}
	steps := p.steps()
	entries, err := p.plan.Forward(ctx, steps.walk(due), steps.walk(repairing))
	p.restarts.HoldLateInputs(entries)
	if p.guard != nil {
		entries, err = p.guard.Explain(entries, err)
	}
	if err == nil && !p.opts.Incomplete {
		err = p.store.NoteRollout(ctx, p.plan, entries, p.set.Digest)
	}
	switch {
	case p.opts.Incomplete:
		return entries, fail.Join(err, unprotected)
	case unprotected != nil:
		return append(entries, p.holdPrune()...), fail.Join(err, unprotected)
	case pruneFirst:
		entries, err = append(pruned, entries...), errors.Join(pruneErr, err)
	case p.opts.PruneWhenApplied && !entries.Done() && (err == nil || entries.Err() != nil) && allApplied(entries, p.set):
		pruned, pruneErr = p.prune(ctx)
		return append(entries, pruned...), errors.Join(err, pruneErr)
	case err != nil || !entries.Done():
		return append(entries, p.holdPrune()...), err
	default:
		pruned, err = p.prune(ctx)
		entries = append(entries, pruned...)
	}
	if err != nil || !entries.Done() {
		return entries, err
	}
	p.store.RetireStages(p.opts.Order.Stages, pruned)
	p.receipts.Retire()
	return entries, p.store.Save(ctx)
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

// holdPrune returns the entries of the dropped members.
func (p *pass) holdPrune() (entries report.Entries) {
	message := "its prune waits until all desired objects are ready"
	if p.opts.PruneWhenApplied || p.opts.Order.NoWait {
		message = "its prune waits until all desired objects are applied"
	}
	p.heldPrunes = p.set.Undesired()
	for _, ref := range p.heldPrunes {
		entries = append(entries, report.Entry{Ref: ref, Action: report.Held, Waiting: true, Message: message})
	}
	return entries
}

func (p *pass) preview(ctx context.Context, desired []client.Object) (report.Entries, error) {
	if err := p.store.Load(ctx, true); err != nil {
		return nil, err
	}
	if err := p.open(ctx, desired); err != nil {
		return nil, err
	}
	entries, err := preview.Walk(ctx, slices.All(p.plan.Steps()), p.steps().walk(dryRunning))
	var pruned report.Entries
	if err == nil && !p.opts.Incomplete {
		pruned, err = p.previewPrune(ctx, p.gate())
	}
	if p.opts.PruneFirst {
		return slices.Concat(pruned, entries, p.local.Skipped()), err
	}
	return slices.Concat(entries, pruned, p.local.Skipped()), err
}
