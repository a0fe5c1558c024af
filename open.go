package reconcilekit

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/kit/handover"
	"github.com/reconcilekit/reconcilekit/internal/kit/local"
	"github.com/reconcilekit/reconcilekit/internal/kit/rollout"
	"github.com/reconcilekit/reconcilekit/internal/kit/webhooks"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/webhook"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// open reads and checks everything, so that bad input is refused before any write.
func (p *pass) open(ctx context.Context, desired []client.Object) (err error) {
	if p.parent.GetDeletionTimestamp() != nil {
		return fail.Permanent(p.ref, "it is being deleted: call Teardown")
	}
	scheme := p.kit.members.Scheme()
	p.given = desired
	p.local, desired = local.Take(scheme, p.ref.Namespace, desired)
	if len(desired) == 0 && !p.opts.Prune.AllowEmpty && !p.opts.Incomplete {
		return fail.Permanent(p.ref, "%w", prune.ErrEmpty)
	}
	if p.opts.Apply.OwnerRefIf != nil { // it would not know what the options keep
		return fail.Permanent(p.ref, "Options.Apply.OwnerRefIf is for package applyset alone; use Options.Collect")
	}
	if p.opts.Apply.Incomplete && !p.opts.Incomplete {
		return fail.Permanent(p.ref, "Options.Apply.Incomplete is for package applyset alone; use Options.Incomplete")
	}
	if len(p.opts.Apply.IgnoreKeepMarkers) > 0 {
		return fail.Permanent(p.ref, "Options.Apply.IgnoreKeepMarkers is for package applyset alone; use Options.Prune.IgnoreKeepMarkers")
	}
	if err := p.openSet(ctx, desired); err != nil {
		return err
	}
	if p.store.Revise(p.set.Past(), p.receipts.HasJobs()) {
		if err := p.openSet(ctx, desired); err != nil {
			return err
		}
	}
	if p.collector != nil {
		if err := p.collector.Check(p.set.Desired()); err != nil {
			return err
		}
	}
	order := waves.Options{Stages: p.opts.Order.Stages, NoWait: p.opts.Order.NoWait}
	if p.plan, err = waves.Sort(scheme, p.set.Desired(), order); err != nil {
		return err
	}
	if err := p.receipts.CheckRoom(); err != nil {
		return err
	}
	if err := p.receipts.DoubtJobs(ctx, p.set, p.opts.Incomplete); err != nil {
		return err
	}
	p.receipts.LearnKeys(ctx, p.set)
	p.handover = handover.New(p.set, p.kit.keeper, p.parent, p.kit.name, keys.Finalizer(p.kit.setName))
	p.set.Replace, p.set.OnCreate = p.replace, p.handover.OnCreate(p.receipts.OnCreate())
	return p.openRollout()
}

// openSet gives the set shallow copies of the objects that need more annotations.
// A computed wave is one, as a pruned member must carry its own.
func (p *pass) openSet(ctx context.Context, desired []client.Object) (err error) {
	desired, serves := slices.Clone(desired), false
	for i, obj := range desired {
		ref, _, err := object.Identify(obj, p.kit.members.Scheme())
		if err != nil {
			return err
		}
		serves = serves || webhook.Serves(ref)
		if _, err = object.Choice(obj, RecreateAnnotation, "true", "false", "orphan"); err == nil && p.opts.Order.Wave != nil {
			var wave int
			wave, err = p.opts.Order.Wave(obj)
			obj = object.Annotated(obj, waves.WaveAnnotation, strconv.Itoa(wave))
		}
		if err != nil {
			return fail.Permanent(ref, "%w", err)
		}
		if desired[i], err = p.receipts.Note(ctx, ref, obj); err != nil {
			return err
		}
	}
	p.receipts.MarkDesired(desired)
	if p.set, err = p.kit.tracker.Open(ctx, p.parent, desired, p.applyOptions()); err == nil && serves {
		p.guard = webhooks.Guard(p.kit.members, p.set)
	}
	return err
}

func (p *pass) applyOptions() applyset.Options {
	apply := p.opts.Apply
	apply.SendIDLabel = apply.SendIDLabel || p.store.Progress.IDLabel
	apply.Incomplete, apply.OwnerRefIf, apply.Verify = p.opts.Incomplete, nil, p.receipts.Verify(apply.Verify)
	apply.SameRevisions, apply.IgnoreKeepMarkers = p.receipts.SameRevisions(apply.SameRevisions), p.opts.Prune.IgnoreKeepMarkers
	apply.ReplacePolicy = strconv.FormatBool(p.opts.GrowVolumes) + strconv.FormatBool(p.opts.Recreate)
	if apply.InputVersions == nil {
		apply.InputVersions = p.kit.inputs.Versions(p.parent)
	}
	if keep := p.opts.Prune.Keep; p.opts.Prune.Orphan || keep != "" && keep != prune.KeepNever {
		apply.OwnerRefs = false // the garbage collector would not ask
	}
	if p.collector != nil {
		apply.OwnerRefIf = p.collector.Takes
	}
	return apply
}

// openRollout builds the features that write to workloads.
func (p *pass) openRollout() error {
	k, opts := p.kit, p.opts
	if !opts.GrowVolumes && !opts.RestartOnChange {
		return nil
	}
	id, err := k.ID(p.parent)
	if err != nil {
		return err
	}
	members := rollout.Members{Set: p.set, ID: id, Manager: k.name, Client: k.members, NoUpdate: opts.Apply.NoUpdate}
	if opts.GrowVolumes {
		p.volumes = &rollout.Volumes{
			Members:      members,
			Grower:       k.grower,
			Parent:       p.parent,
			Parents:      k.parents,
			Finalizer:    keys.Finalizer(k.setName),
			Keep:         opts.Prune.Keep,
			BeforeChange: opts.Apply.BeforeChange,
		}
	}
	if !opts.RestartOnChange {
		return nil
	}
	p.restarts = &rollout.Restarts{
		Members:      members,
		Parent:       p.parent,
		Parents:      k.parents,
		Inputs:       k.inputs.Members(p.parent, k.members),
		Progress:     &p.store.Progress,
		Incomplete:   opts.Incomplete,
		Verify:       p.receipts.Verify(opts.Apply.Verify),
		BeforeChange: opts.Apply.BeforeChange,
	}
	p.restarts.StartEpoch()
	return p.restarts.Find()
}

// protectAnyway protects the members in a pass that applies nothing. If the desired list was refused as
// a whole, it goes by those objects that have a keep marker.
func (p *pass) protectAnyway(ctx context.Context) error {
	if p.set != nil {
		return p.set.Protect(ctx)
	}
	kept := map[report.Ref]client.Object{}
	_, desired := local.Take(p.kit.members.Scheme(), p.ref.Namespace, p.given)
	for _, obj := range desired {
		if ref, _, err := object.Identify(obj, p.kit.members.Scheme()); err == nil && keys.MayBeKept(obj) {
			ref.Namespace = cmp.Or(ref.Namespace, p.ref.Namespace)
			kept[ref] = obj
		}
	}
	if len(kept) == 0 && !p.opts.Collect || !p.hasRecord() || p.parent.GetDeletionTimestamp() != nil {
		return nil
	}
	opts := p.applyOptions()
	// These play no part, and may be what was refused.
	opts.IgnoreFields, opts.IgnoreKeepMarkers, opts.Takeover = nil, nil, applyset.Takeover{}
	opts.Incomplete = true
	set, err := p.kit.tracker.Open(ctx, p.parent, slices.Collect(maps.Values(kept)), opts)
	if err != nil {
		return nil // the parent itself is at fault, which the first error has said
	}
	return set.Protect(ctx)
}

func (p *pass) hasRecord() bool {
	return object.HasAnnotation(p.parent, keys.OnParent("set", p.kit.setName))
}
