package parent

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

// WithManagers returns the parent with its managedFields, which may take a read. That is of
// the same version unless the parent in hand is stale, and then no write of it gets through.
func (p *Parent) WithManagers(ctx context.Context) (client.Object, error) {
	if known := p.knownManagers(); known != nil {
		return known, nil
	}
	live, err := direct.Confirm(ctx, p.Client, p.Object)
	switch {
	case err == nil:
		p.noteCurrent()
	case !errors.Is(err, report.ErrStale):
		return nil, fail.On(p.Ref, fmt.Errorf("reading the parent: %w", err))
	case live == nil:
		return p.Object, nil
	}
	p.managers = live
	return live, nil
}

func (p *Parent) knownManagers() client.Object {
	switch {
	case p.Object.GetUID() == "" || len(p.Object.GetManagedFields()) > 0:
		return p.Object
	case p.managers != nil && p.managers.GetResourceVersion() == p.Object.GetResourceVersion():
		return p.managers
	}
	return nil
}

// revealOrphaning gives a deleted parent its managedFields if they show the orphan policy, so that any gate obeys it.
func (p *Parent) revealOrphaning(ctx context.Context) error {
	if p.Object.GetDeletionTimestamp() == nil {
		return nil
	}
	live, err := p.WithManagers(ctx)
	if err == nil && live != p.Object && witness.Orphaned(live, p.Set.ID) {
		p.Object.SetManagedFields(live.GetManagedFields())
	}
	return err
}

// takesWitness is false for a deleted parent, whose entry must go on showing how it was deleted.
func (p *Parent) takesWitness() bool { return p.Object.GetDeletionTimestamp() == nil }

// lacksWitness reports whether the entry alone is worth a write.
func (p *Parent) lacksWitness() bool {
	if !p.takesWitness() || p.Cache.WitnessRefused.Load() {
		return false
	}
	if !p.Record.Witnessed {
		return true
	}
	w := witness.Read(p.Object, p.Set.ID)
	if !w.Present {
		return len(p.Object.GetManagedFields()) > 0 // else the record's word stands
	}
	// Once a CRD has dropped the entry's version, the server can make nothing of it.
	return w.LostOrphan || w.APIVersion != p.Kind.GroupVersion().String() || p.searched
}

// HasOlderRecord reports whether the entry has a pair that the record lacks, as when an
// earlier copy of the annotations was written back.
func (p *Parent) HasOlderRecord() bool {
	if !p.Record.Witnessed || !p.takesWitness() {
		return false
	}
	w := witness.Read(p.Object, p.Set.ID)
	return w.Present && !record.CoversDigests(p.Record.Scope, w.Scope)
}

// store sends the change together with the entry, or else without it: the finalizer matters more.
func (p *Parent) store(ctx context.Context, scope record.Scope, change func(witnessed bool) patch.Meta) error {
	if !p.takesWitness() {
		return patch.Send(ctx, p.Client, p.Object, change(p.Record.Witnessed))
	}
	refusal := p.sendWithWitness(ctx, scope, change(true))
	if refusal == nil {
		p.Record.Witnessed, p.searched = true, false
		p.Cache.WitnessRefused.Store(false)
		p.Cache.WitnessRefused.Store(p.lacksWitness()) // admission may have dropped it
		return nil
	}
	if errors.Is(refusal, report.ErrStale) {
		return refusal
	}
	if err := patch.Send(ctx, p.Client, p.Object, change(false)); err != nil {
		return err
	}
	log.FromContext(ctx).Error(refusal, "The set's entry could not be added to the parent's managedFields")
	p.Record.Witnessed = false
	// Anything but a refusal may pass, so the next pass tries again.
	p.Cache.WitnessRefused.Store(apierrors.IsInvalid(refusal) || apierrors.IsForbidden(refusal) || apierrors.IsBadRequest(refusal))
	return nil
}

func (p *Parent) sendWithWitness(ctx context.Context, scope record.Scope, change patch.Meta) error {
	entry := witness.Entry(p.Object, p.Kind.GroupVersion().String(), p.Set.ID, record.Digests(scope))
	if p.knownManagers() == nil && p.Record.Present {
		// This spares the read, but fails if the server has no managedFields either.
		if err := patch.SendWithEntry(ctx, p.Client, p.Object, change, entry); err == nil || errors.Is(err, report.ErrStale) {
			return err
		}
	}
	live, err := p.WithManagers(ctx)
	if err != nil {
		return err
	}
	entries := append(witness.Without(live.GetManagedFields(), p.Set.ID), entry)
	change.ManagedFields = &entries
	return patch.Send(ctx, p.Client, p.Object, change)
}

// withoutWitness returns the managedFields to store, or nil if they have no entry of the set.
func (p *Parent) withoutWitness(ctx context.Context) (*[]metav1.ManagedFieldsEntry, error) {
	live, err := p.WithManagers(ctx)
	if err != nil {
		return nil, err
	}
	entries := witness.Without(live.GetManagedFields(), p.Set.ID)
	if len(entries) == len(live.GetManagedFields()) {
		return nil, nil
	}
	if len(entries) == 0 {
		entries = []metav1.ManagedFieldsEntry{{}} // the server takes an empty list for no change
	}
	return &entries, nil
}
