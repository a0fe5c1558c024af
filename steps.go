package reconcilekit

import (
	"context"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/kit/preview"
	"github.com/reconcilekit/reconcilekit/internal/step"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// mode is what a walk through the steps is for.
type mode uint8

const (
	applying   mode = 1 << iota // the objects' turn has come
	repairing                   // it has not, so only drift is put back
	dryRunning                  // nothing is written
	writing    = applying | repairing
)

// walker takes the objects of a wave, as far as they can go together, through the list in [pass.steps].
type walker []walkStep

type walkStep struct {
	modes mode
	// used is false if the step's feature is off.
	used bool
	run  func(context.Context, *step.Batch) error
}

// steps is all that happens to a desired object, in order. A step before the write may
// answer for an object, which then skips the others up to and including the write.
func (p *pass) steps() walker {
	guarded, grows, restarts := p.guard != nil, p.volumes != nil, p.restarts != nil
	prerequisites := preview.NewPrerequisites(p.set)
	rolledOut := sync.OnceValue(func() bool {
		digest, err := p.set.Digest()
		return err == nil && digest == p.store.Progress.Applied
	})
	return walker{
		// A webhook that would shut out its own backend waits, and so does what it is to review. This
		// comes first, so that no other step writes for an object that is not going to be applied.
		{applying, guarded, func(ctx context.Context, b *step.Batch) error { return b.Intercept(ctx, p.guard.Before) }},
		// A StatefulSet's claims grow before any other change to it, which may start a rollout. If it can be replaced now, its
		// restart and those changes follow in a later pass. If that is put off, the write keeps its sizes as they are.
		{applying, grows, func(ctx context.Context, b *step.Batch) error { return b.Intercept(ctx, p.volumes.Grow) }},
		{dryRunning, grows, func(ctx context.Context, b *step.Batch) error { return b.Intercept(ctx, p.volumes.Preview) }},
		// A workload notes that its new template also brings the new data. Noted after the write, a crash would roll it twice.
		{applying, restarts, func(ctx context.Context, b *step.Batch) error { return b.Intercept(ctx, p.restarts.Expect) }},
		// A ConfigMap or Secret does not change, even by a repair, while a workload lacks a note of its old data.
		{writing, restarts, func(ctx context.Context, b *step.Batch) error { return b.Intercept(ctx, p.restarts.HoldInput) }},

		// The write. All go through one decision, in package converge.
		{applying, true, func(ctx context.Context, b *step.Batch) error { return b.Intercept(ctx, p.handover.ApplyAlone) }},
		{applying, true, func(ctx context.Context, b *step.Batch) error { return b.Complete(ctx, p.set.Apply) }},
		{dryRunning, true, func(ctx context.Context, b *step.Batch) error { return b.Complete(ctx, p.set.Preview) }},
		{repairing, true, func(ctx context.Context, b *step.Batch) error {
			return b.Complete(ctx, func(ctx context.Context, objs []client.Object) (report.Entries, error) {
				return p.set.Repair(ctx, objs, rolledOut())
			})
		}},

		// A dry run cannot build on an earlier one, so it misses the ServiceAccount that a Sync would have made.
		{dryRunning, true, func(ctx context.Context, b *step.Batch) error {
			prerequisites.Excuse(ctx, b.Objects, b.Entries)
			return nil
		}},
		// What the successor of a recreate has inherited is made to last, before a restart changes it.
		{writing, true, p.handover.Settle},
		// A generated Secret gets the keys that it lacks, or fails. That comes before restarts, so that no Pod starts without a password.
		{writing, p.receipts.Any(), func(ctx context.Context, b *step.Batch) error { return p.receipts.Fill(ctx, p.set, b.Entries) }},
		// Restarts must see the data that was just written, and must know which inputs are yet to change.
		{writing, restarts, func(_ context.Context, b *step.Batch) error {
			p.kit.inputs.Wrote(b.Entries)
			p.restarts.NoteInputs(b.Entries)
			return nil
		}},
		// A workload whose data has changed, and whose template has not, is restarted. A repair rolls nothing out.
		{applying, restarts, func(ctx context.Context, b *step.Batch) error { return p.restarts.Restart(ctx, b.Entries) }},
		{dryRunning, restarts, func(ctx context.Context, b *step.Batch) error { return p.restarts.Preview(ctx, b.Entries) }},
		// A StatefulSet that was created, scaled or replaced may have claims that are too small. Only now is its scale known.
		{applying, grows, func(ctx context.Context, b *step.Batch) error { return p.volumes.CheckClaims(ctx, b, p.store.Save) }},
		// That step also passes on the claims of a recreate's predecessor. Without it, this one does.
		{writing, !grows, p.handover.PassOnClaims},
		// The guard learns which backends are up. That comes after the restart, which makes one unready.
		{writing, guarded, func(_ context.Context, b *step.Batch) error {
			p.guard.After(b.Entries)
			return nil
		}},
		// Receipts come last, as they replace a Job's entry. They are stored before the next objects can rely on them.
		{writing, p.receipts.Any(), func(ctx context.Context, b *step.Batch) error {
			p.receipts.Settle(b.Entries)
			return p.store.Save(ctx)
		}},
	}
}

// walk returns the function that a plan calls for the objects that can go together.
func (w walker) walk(m mode) waves.Func {
	return func(ctx context.Context, objs []client.Object) (report.Entries, error) {
		batch := step.NewBatch(objs)
		for _, s := range w {
			if !s.used || s.modes&m == 0 {
				continue
			}
			if err := s.run(ctx, batch); err != nil {
				return batch.Result(err)
			}
		}
		return batch.Result(nil)
	}
}
