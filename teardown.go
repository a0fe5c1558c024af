package reconcilekit

import (
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/kit/webhooks"
	"github.com/reconcilekit/reconcilekit/internal/progress"
	"github.com/reconcilekit/reconcilekit/internal/witness"
	"github.com/reconcilekit/reconcilekit/report"
)

// Teardown deletes all of parent's members in reverse order, and then removes
// the finalizer. It needs no desired state. On a parent that is not being
// deleted, it also erases the set's record.
//
// Under Options.Collect, a deleted parent without the finalizer is left to the garbage collector.
func (k *Kit) Teardown(ctx context.Context, parent client.Object, opts Options) (Result, error) {
	return k.run(tearingDown, parent, opts, func(p *pass) (report.Entries, error) { return p.teardown(ctx) })
}

// PreviewTeardown returns what Teardown would delete and keep, in order. It writes nothing.
func (k *Kit) PreviewTeardown(ctx context.Context, parent client.Object, opts Options) (Result, error) {
	return k.run(previewing, parent, opts, func(p *pass) (report.Entries, error) {
		if err := p.store.Load(ctx, true); err != nil {
			return nil, err
		}
		if err := p.openForTeardown(ctx); err != nil {
			return nil, err
		}
		gate := p.gate()
		gate.Teardown = true
		gate.Options.Orphan = opts.Prune.Orphan || p.store.Progress.Orphan || k.orphans.Seen(parent)
		return p.previewPrune(ctx, gate)
	})
}

func (p *pass) teardown(ctx context.Context) (entries report.Entries, err error) {
	if err := p.store.Load(ctx, false); err != nil {
		return nil, err
	}
	orphan, known := p.kit.orphans.Policy(p.ref, p.parent)
	if !known {
		return nil, report.ErrStale
	}
	if err := p.noteOrphaning(ctx, orphan); err != nil || p.opts.Paused {
		return nil, err
	}
	if entries, err = p.kit.grower.Resume(ctx, p.parent); err != nil || entries != nil {
		return entries, err
	}
	if entries, err = p.kit.keeper.Resume(ctx, p.parent); err != nil || entries != nil {
		return entries, err
	}
	if err = p.openForTeardown(ctx); err != nil {
		return nil, err
	}
	// Where a cache strips managedFields, the parent shows its policy only now.
	if err := p.noteOrphaning(ctx, orphan); err != nil {
		return nil, err
	}
	if entries, err = p.prune(ctx); err != nil || !entries.Done() {
		return entries, err
	}
	if left := p.set.Undesired(); len(left) > 0 {
		return entries, fail.On(left[0], errors.New("it is still a member after its release"))
	}
	if p.parent.GetDeletionTimestamp() == nil {
		p.store.Progress = progress.Progress{}
		if err := p.store.Save(ctx); err != nil {
			return entries, err
		}
	}
	// The record outlasts the finalizer, as a finalizer without a record reads as damage.
	if err := finalizer.Remove(ctx, p.kit.parents, p.parent, keys.Finalizer(p.kit.setName)); err != nil {
		return entries, err
	}
	return entries, p.set.Erase(ctx)
}

func (p *pass) openForTeardown(ctx context.Context) (err error) {
	opts := p.opts.Apply
	// These play no part, so a wrong one must not stop a teardown.
	opts.IgnoreFields, opts.IgnoreKeepMarkers, opts.OwnerRefIf, opts.Incomplete = nil, nil, nil, false
	if p.parent.GetDeletionTimestamp() == nil {
		// No children are searched for. With a record, Kinds only make Erase note that they were.
		opts.Takeover.AllChildren = false
		if !p.hasRecord() {
			opts.Takeover.Kinds = nil
		}
	}
	p.set, err = p.kit.tracker.Open(ctx, p.parent, nil, opts)
	return err
}

// noteOrphaning takes in whether the parent was deleted with the orphan policy. seen says that an informer has shown
// that. It is stored in the progress, as managedFields may lack it and an earlier release does not read those.
func (p *pass) noteOrphaning(ctx context.Context, seen bool) error {
	id, err := p.kit.ID(p.parent)
	orphaned := seen || witness.Orphaned(p.parent, id)
	p.opts.Prune.Orphan = p.opts.Prune.Orphan || p.store.Progress.Orphan || orphaned
	if err != nil || !orphaned || !slices.Contains(p.parent.GetFinalizers(), keys.Finalizer(p.kit.setName)) {
		return err
	}
	p.store.Progress.Orphan = true
	return p.store.Save(ctx)
}

// deleteDeadWebhooks takes the set's own webhook configurations out of the way, ahead of their turn, if they have held
// up the teardown for too long. The server takes a moment to stop calling them, so the rest is left to the next pass.
func (p *pass) deleteDeadWebhooks(
	ctx context.Context, pruner *applyset.Pruner, members []client.Object, entries report.Entries,
) (report.Entries, error) {
	finder := webhooks.Teardown{Client: p.kit.members, Progress: &p.store.Progress, Timeout: p.opts.Order.StuckTimeout}
	dead, err := finder.Dead(ctx, members, entries)
	if err == nil {
		err = p.store.Save(ctx)
	}
	if err != nil || len(dead) == 0 {
		return entries, err
	}
	early, err := pruner.Delete(ctx, dead)
	for _, e := range early {
		entries = append(slices.DeleteFunc(entries, func(held report.Entry) bool { return held.Ref == e.Ref }), e)
	}
	return entries, err
}
