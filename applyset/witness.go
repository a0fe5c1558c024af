package applyset

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/internal/witness"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file keeps the set's entry in the parent's managedFields. Many caches strip those.

// withManagers returns the parent with its managedFields, which may take a read. That is of
// the same version unless the parent in hand is stale, and then no write of it gets through.
func (p *parent) withManagers(ctx context.Context) (client.Object, error) {
	if known := p.knownManagers(); known != nil {
		return known, nil
	}
	live, err := direct.Confirm(ctx, p.tracker.parents, p.obj)
	switch {
	case err == nil:
		p.noteCurrent()
	case !errors.Is(err, report.ErrStale):
		return nil, fail.On(p.ref, fmt.Errorf("reading the parent: %w", err))
	case live == nil:
		return p.obj, nil
	}
	p.managers = live
	return live, nil
}

func (p *parent) knownManagers() client.Object {
	switch {
	case p.obj.GetUID() == "" || len(p.obj.GetManagedFields()) > 0:
		return p.obj
	case p.managers != nil && p.managers.GetResourceVersion() == p.obj.GetResourceVersion():
		return p.managers
	}
	return nil
}

// revealOrphaning gives a deleted parent its managedFields if they show the orphan policy, so that any gate obeys it.
func (p *parent) revealOrphaning(ctx context.Context) error {
	if p.obj.GetDeletionTimestamp() == nil {
		return nil
	}
	live, err := p.withManagers(ctx)
	if err == nil && live != p.obj && witness.Orphaned(live, p.id) {
		p.obj.SetManagedFields(live.GetManagedFields())
	}
	return err
}

// takesWitness is false for a deleted parent, whose entry must go on showing how it was deleted.
func (p *parent) takesWitness() bool { return p.obj.GetDeletionTimestamp() == nil }

// lacksWitness reports whether the entry alone is worth a write.
func (p *parent) lacksWitness() bool {
	if !p.takesWitness() || p.cache.WitnessRefused.Load() {
		return false
	}
	if !p.record.Witnessed {
		return true
	}
	w := witness.Read(p.obj, p.id)
	if !w.Present {
		return len(p.obj.GetManagedFields()) > 0 // else the record's word stands
	}
	// Once a CRD has dropped the entry's version, the server can make nothing of it.
	return w.LostOrphan || w.APIVersion != p.kind.GroupVersion().String() || p.searched
}

// hasOlderRecord reports whether the entry has a pair that the record lacks, as when an earlier copy of the annotations was written back.
func (p *parent) hasOlderRecord() bool {
	if !p.record.Witnessed || !p.takesWitness() {
		return false
	}
	w := witness.Read(p.obj, p.id)
	return w.Present && !record.CoversDigests(p.record.Scope, w.Scope)
}

// store sends the change together with the entry, or else without it: the finalizer matters more.
func (p *parent) store(ctx context.Context, scope record.Scope, change func(witnessed bool) patch.Meta) error {
	if !p.takesWitness() {
		return patch.Send(ctx, p.tracker.parents, p.obj, change(p.record.Witnessed))
	}
	refusal := p.sendWithWitness(ctx, scope, change(true))
	if refusal == nil {
		p.record.Witnessed, p.searched = true, false
		p.cache.WitnessRefused.Store(false)
		p.cache.WitnessRefused.Store(p.lacksWitness()) // admission may have dropped it
		return nil
	}
	if errors.Is(refusal, report.ErrStale) {
		return refusal
	}
	if err := patch.Send(ctx, p.tracker.parents, p.obj, change(false)); err != nil {
		return err
	}
	log.FromContext(ctx).Error(refusal, "The set's entry could not be added to the parent's managedFields")
	p.record.Witnessed = false
	// Anything but a refusal may pass, so the next pass tries again.
	p.cache.WitnessRefused.Store(apierrors.IsInvalid(refusal) || apierrors.IsForbidden(refusal) || apierrors.IsBadRequest(refusal))
	return nil
}

func (p *parent) sendWithWitness(ctx context.Context, scope record.Scope, change patch.Meta) error {
	entry := witness.Entry(p.obj, p.kind.GroupVersion().String(), p.id, record.Digests(scope))
	if p.knownManagers() == nil && p.record.Present {
		// This spares the read, but fails if the server has no managedFields either.
		if err := patch.SendWithEntry(ctx, p.tracker.parents, p.obj, change, entry); err == nil || errors.Is(err, report.ErrStale) {
			return err
		}
	}
	live, err := p.withManagers(ctx)
	if err != nil {
		return err
	}
	entries := append(witness.Without(live.GetManagedFields(), p.id), entry)
	change.ManagedFields = &entries
	return patch.Send(ctx, p.tracker.parents, p.obj, change)
}

// withoutWitness returns the managedFields to store, or nil if they have no entry of the set.
func (p *parent) withoutWitness(ctx context.Context) (*[]metav1.ManagedFieldsEntry, error) {
	live, err := p.withManagers(ctx)
	if err != nil {
		return nil, err
	}
	entries := witness.Without(live.GetManagedFields(), p.id)
	if len(entries) == len(live.GetManagedFields()) {
		return nil, nil
	}
	if len(entries) == 0 {
		entries = []metav1.ManagedFieldsEntry{{}} // the server takes an empty list for no change
	}
	return &entries, nil
}
