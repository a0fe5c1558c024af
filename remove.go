package reconcilekit

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/witness"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// This file has the three ways to the gate: prune, recreate and teardown.

func (p *pass) gate() *prune.Gate {
	return &prune.Gate{Client: direct.AroundConversion(p.members), Parent: p.parent, Remote: p.remote, Desired: p.set.Desired(), Teardown: p.teardownPath, Options: p.opts.Prune}
}

// liveOrder is the order that the members and the parent's record give.
func (p *pass) liveOrder() waves.Options {
	return waves.Options{Stages: liveStages(p.progress.Stages, p.opts.Order.Stages), StuckTimeout: p.opts.Order.StuckTimeout}
}

func (p *pass) prune(ctx context.Context) (report.Entries, error) {
	gate := p.gate()
	if p.opts.Prune.BeforeDelete != nil {
		gate.Confirm = p.set.Confirm // the Pruner's own check comes before the hook
	}
	pruner := p.set.Pruner(p.receipts.erasing(withoutPolling(gate.Delete)))
	list := func(ctx context.Context) (_ []client.Object, err error) {
		if gate.Live, err = pruner.Dropped(ctx); err != nil {
			return nil, err
		}
		found, err := p.findVolumes(ctx, gate.Live)
		if found {
			err = p.saveProgress(ctx) // a StatefulSet is gone by the time that its Secrets have their turn
		}
		gate.Live = p.withMarks(gate.Live)
		return gate.Live, err
	}
	entries, err := waves.Backward(ctx, p.members.Scheme(), list, pruner.Delete, p.liveOrder())
	if p.parent.GetDeletionTimestamp() == nil || p.opts.Order.StuckTimeout <= 0 || errors.Is(err, report.ErrStale) {
		return entries, err
	}
	dead, errDead := p.deadConfigurations(ctx, gate.Live, entries)
	if len(dead) == 0 {
		return entries, fail.Join(err, errDead)
	}
	// The next pass finds the way clear. The server takes a moment to stop calling them.
	early, errDead := pruner.Delete(ctx, dead)
	for _, e := range early {
		entries = append(slices.DeleteFunc(entries, func(held report.Entry) bool { return held.Ref == e.Ref }), e)
	}
	return entries, fail.Join(err, errDead)
}

// withMarks shows the gate the keep markers that dropped members have had no Sync to get.
func (p *pass) withMarks(members []client.Object) []client.Object {
	members = p.local.mark(members)
	if p.progress.Volumes == "true" {
		p.markWithVolumes(members)
	}
	return members
}

// withoutPolling drops the delay of each wait that a member's change will end. [Result.Requeue]
// knows whether a watch tells of that.
func withoutPolling(remove waves.Func) waves.Func {
	return func(ctx context.Context, objs []client.Object) (report.Entries, error) {
		entries, err := remove(ctx, objs)
		for i, e := range entries {
			if e.Action != report.Pending || !e.Since.IsZero() {
				entries[i].RetryAfter = 0
			}
		}
		return entries, err
	}
}

// replace sends a member that cannot be updated through the gate, if that was asked for.
func (p *pass) replace(ctx context.Context, desired, live client.Object, dryRun bool) report.Entry {
	ref, _, err := object.Identify(desired, p.members.Scheme())
	if err != nil {
		return fail.Entry(ref, err)
	}
	if entry := (growth{p}).replacing(ctx, desired, live, dryRun); entry.Action != "" {
		return entry
	}
	how := object.Annotation(desired, RecreateAnnotation)
	o, isOnce := p.receipts.once[ref]
	if how == "false" || o.secret {
		return report.Entry{}
	}
	if how == "" && !p.opts.Recreate && !isOnce && !object.HoldsData(object.GroupKind(ref)) {
		return fail.Entry(ref, fail.Permanent(ref, "to have it deleted and created anew, give it the annotation %s: \"true\"", RecreateAnnotation))
	}
	gate := p.gate()
	gate.Confirm = p.set.Confirm
	if how == "orphan" {
		gate.Options.Propagation = metav1.DeletePropagationOrphan
	}
	// The gate compares the selector that would be sent.
	u, _ := asUpdatable(p, desired)
	if successor, err := u.over(nil); err == nil {
		gate.Desired = []client.Object{successor}
	}
	return gate.Replace(ctx, live, dryRun)
}

func (p *pass) openForTeardown(ctx context.Context) (err error) {
	opts := p.opts.Apply
	opts.IgnoreFields, opts.OwnerRefIf = nil, nil // they play no part, so a wrong one must not stop a teardown
	if p.parent.GetDeletionTimestamp() == nil {
		// No children are searched for. With a record, Kinds only make Erase note that they were.
		opts.Takeover.AllChildren = false
		if !object.HasAnnotation(p.parent, keys.OnParent("set", p.setName)) {
			opts.Takeover.Kinds = nil
		}
	}
	p.set, err = p.tracker.Open(ctx, p.parent, nil, opts)
	return err
}

// noteOrphaning takes in whether the parent was deleted with the orphan policy. seen is the watch's word. The
// progress keeps that for a parent whose managedFields do not, and for a release that does not read those.
func (p *pass) noteOrphaning(ctx context.Context, seen bool) error {
	id, err := p.ID(p.parent)
	orphaned := seen || witness.Orphaned(p.parent, id)
	p.opts.Prune.Orphan = p.opts.Prune.Orphan || p.progress.Orphan || orphaned
	if err != nil || !orphaned || !slices.Contains(p.parent.GetFinalizers(), keys.Finalizer(p.setName)) {
		return err
	}
	p.progress.Orphan = true
	return p.saveProgress(ctx)
}

func (p *pass) teardown(ctx context.Context) (entries report.Entries, err error) {
	name := keys.Finalizer(p.setName)
	orphan, known := p.orphans.policy(p.ref, p.parent)
	if !known {
		return nil, report.ErrStale
	}
	if err := p.noteOrphaning(ctx, orphan); err != nil || p.opts.Paused {
		return nil, err
	}
	if entries, err = p.grower.Resume(ctx, p.parent); err != nil || entries != nil {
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
		p.progress = progress{}
		if err := p.saveProgress(ctx); err != nil {
			return entries, err
		}
	}
	// The record outlasts the finalizer, as a finalizer without a record reads as damage.
	if err := finalizer.Remove(ctx, p.parents, p.parent, name); err != nil {
		return entries, err
	}
	return entries, p.set.Erase(ctx)
}
