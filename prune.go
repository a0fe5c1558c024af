package reconcilekit

import (
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/kit/preview"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// This file has the ways to the gate in a Sync: the prune, which a teardown shares, and the recreate.

func (p *pass) gate() *prune.Gate {
	return &prune.Gate{
		Client:   direct.AroundConversion(p.kit.members),
		Parent:   p.parent,
		Remote:   p.kit.remote,
		Desired:  p.set.Desired(),
		Teardown: p.op == tearingDown,
		Options:  p.opts.Prune,
	}
}

// liveOrder is the order that the members and the parent's record give.
func (p *pass) liveOrder() waves.Options {
	return waves.Options{Stages: p.store.LiveStages(p.opts.Order.Stages), StuckTimeout: p.opts.Order.StuckTimeout}
}

func (p *pass) prune(ctx context.Context) (report.Entries, error) {
	gate := p.gate()
	if p.opts.Prune.BeforeDelete != nil {
		gate.Confirm = p.set.Confirm // the Pruner's own check comes before the hook
	}
	pruner := p.set.Pruner(func(ctx context.Context, objs []client.Object) (report.Entries, error) {
		return p.delete(ctx, gate, objs)
	})
	list := func(ctx context.Context) (_ []client.Object, err error) {
		if gate.Live, err = pruner.Dropped(ctx); err != nil {
			return nil, err
		}
		found, err := p.receipts.FindVolumes(ctx, gate.Live)
		if found {
			err = p.store.Save(ctx) // a StatefulSet is gone by the time that its Secrets have their turn
		}
		gate.Live = p.withMarks(gate.Live)
		return gate.Live, err
	}
	entries, err := waves.Backward(ctx, p.kit.members.Scheme(), list, pruner.Delete, p.liveOrder())
	if p.parent.GetDeletionTimestamp() == nil || p.opts.Order.StuckTimeout <= 0 || errors.Is(err, report.ErrStale) {
		return entries, err
	}
	entries, errDead := p.deleteDeadWebhooks(ctx, pruner, gate.Live, entries)
	return entries, fail.Join(err, errDead)
}

func (p *pass) delete(ctx context.Context, gate *prune.Gate, objs []client.Object) (report.Entries, error) {
	if p.receipts.Erase(objs) {
		if err := p.store.Save(ctx); err != nil {
			return nil, err
		}
	}
	entries, err := gate.Delete(ctx, objs)
	// A wait that a member's change will end needs no delay of its own. Result.Requeue knows whether a watch tells of that.
	for i, e := range entries {
		if e.Action != report.Pending || !e.Since.IsZero() {
			entries[i].RetryAfter = 0
		}
	}
	return entries, err
}

// withMarks shows the gate the keep markers that dropped members have had no Sync to get.
func (p *pass) withMarks(members []client.Object) []client.Object {
	members = p.local.Mark(members)
	p.receipts.MarkDropped(members)
	return members
}

func (p *pass) previewPrune(ctx context.Context, gate *prune.Gate) (_ report.Entries, err error) {
	if gate.Live, err = p.set.Members(ctx); err != nil {
		return nil, err
	}
	dropped, err := prune.Diff(p.kit.members.Scheme(), gate.Desired, gate.Live)
	if err == nil {
		_, err = p.receipts.FindVolumes(ctx, dropped)
	}
	if err != nil {
		return nil, err
	}
	gate.Live, dropped = p.withMarks(gate.Live), p.withMarks(dropped)
	if p.opts.Apply.NoUpdate {
		gate.Desired = preview.NotUpdated(gate.Desired)
	}
	plan, err := waves.SortLive(p.kit.members.Scheme(), dropped, p.liveOrder())
	if err != nil {
		return nil, err
	}
	return preview.Walk(ctx, slices.Backward(plan.Steps()), gate.Preview)
}

// replace sends a member that cannot be updated through the gate, if that was asked for.
func (p *pass) replace(ctx context.Context, desired, live client.Object, dryRun bool) report.Entry {
	ref, _, err := object.Identify(desired, p.kit.members.Scheme())
	if err != nil {
		return fail.Entry(ref, err)
	}
	if p.volumes != nil {
		if entry, grows := p.volumes.InsteadOfReplace(ctx, desired, live, dryRun); grows {
			return entry
		}
	}
	how := object.Annotation(desired, RecreateAnnotation)
	if how == "false" || p.receipts.IsSecret(ref) {
		return report.Entry{}
	}
	if how == "" && !p.opts.Recreate && !p.receipts.IsJob(ref) && !object.HoldsData(object.GroupKind(ref)) {
		advice := fail.Permanent(ref, `to have it deleted and created anew, give it the annotation %s: "true"`, RecreateAnnotation)
		return fail.Entry(ref, advice)
	}
	if entry, waits := p.receipts.InsteadOfReplace(ref, live, dryRun); waits {
		return entry
	}
	gate := p.gate()
	gate.Confirm = p.set.Confirm
	return p.handover.Replace(ctx, gate, ref, desired, live, dryRun)
}
