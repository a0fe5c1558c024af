// Package protect makes the writes that only make a member safer. They come before all
// applies, since the parent can be deleted at any time, and many things can hold an apply.
package protect

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/inventory"
	"github.com/reconcilekit/reconcilekit/applyset/internal/members"
	"github.com/reconcilekit/reconcilekit/applyset/internal/notes"
	"github.com/reconcilekit/reconcilekit/applyset/internal/observe"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/dryrun"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/parallel"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/report"
)

// Protector protects one set's members.
type Protector struct {
	View      *observe.View
	Notes     *notes.Keeper
	Inventory *inventory.Inventory
	// Recorded means that the parent has its record, and its finalizer if it is to have one.
	Recorded bool
}

// Run returns an entry for each failure.
func (p Protector) Run(ctx context.Context) report.Entries {
	var due []*members.Member
	for _, m := range p.View.Desired.All {
		if m.Exists && m.Ownership == decide.Member && m.Err == nil && !m.Paused && !p.knownProtected(m) {
			due = append(due, m)
		}
	}
	failures := make(report.Entries, len(due))
	position := map[*members.Member]int{}
	for i, m := range due {
		position[m] = i
	}
	parallel.Each(p.View.Concurrency, due, func(m *members.Member) {
		if err := p.protectDesired(ctx, m); err != nil {
			failures[position[m]] = failure(m.Ref, err)
		}
	})
	failures = append(failures, p.protectDropped(ctx)...)
	return slices.DeleteFunc(failures, func(e report.Entry) bool { return e.Err == nil })
}

func failure(ref report.Ref, err error) report.Entry {
	return fail.Entry(ref, fmt.Errorf("protecting it: %w", err))
}

// knownProtected is all that an idle pass does here.
func (p Protector) knownProtected(m *members.Member) bool {
	e := m.Cached
	if !m.Fresh || e == nil || e.Protected == 0 {
		return false
	}
	return e.Desired == m.Hash || e.Protected == p.Notes.Marks.ProtectionHash(p.Notes.Engine.Hasher, m.Ref, m.Object)
}

// mayHaveOutdatedRef reports whether only managedFields can tell if the reference to the parent is to go.
func (p Protector) mayHaveOutdatedRef(m *members.Member, live client.Object) bool {
	owner := p.Notes.Marks.Owner
	return owner.If == nil && owner.Owns(live) && !owner.Owns(m.Object) && !owner.Wants(m.Ref, m.Object, live)
}

func (p Protector) protectDesired(ctx context.Context, m *members.Member) error {
	if m.Listed == nil {
		obj := p.View.Watched(m.Ref, m.Index, m.Cached)
		if obj != nil && !p.mayHaveOutdatedRef(m, obj) && p.Notes.ProtectedAs(m, obj) != 0 {
			p.noteProtected(m, obj)
			return nil
		}
	}
	live := m.Listed
	for races := 0; ; races++ {
		var err error
		if live == nil {
			if live, err = p.View.API.Get(ctx, m.Resource, m.Ref.Namespace, m.Ref.Name); live == nil {
				return err
			}
		}
		change, due := p.Notes.Marks.Protection(m.Ref, m.Object, live)
		if p.Notes.Marks.Owner.If == nil && !p.Recorded && !keys.MayBeKept(m.Object) {
			due = false // it is only to lose its ownerRef, and the finalizer has to be there first
		}
		stored := true
		if due {
			live, stored, err = p.write(ctx, m.Ref, live, change)
			m.Protected = err == nil
		}
		if err == nil {
			if stored {
				p.noteProtected(m, live)
			}
			return nil
		}
		if !fail.IsRace(err) || races == converge.MaxRaces {
			return client.IgnoreNotFound(err)
		}
		m.Listed, m.Fresh = nil, false
	}
}

// write also reports whether the change was stored, which it is not if the client sends only dry runs.
func (p Protector) write(
	ctx context.Context, ref report.Ref, live client.Object, change patch.Meta,
) (_ *unstructured.Unstructured, stored bool, _ error) {
	var dry dryrun.Witness
	written, err := p.Notes.Engine.PatchMeta(ctx, live, change, &dry)
	if err != nil {
		return nil, false, err
	}
	log.FromContext(ctx).Info("Member protected", "action", "protected", "object", ref.String())
	return written, !dry.Saw(), nil
}

// noteProtected spares the next pass the look, or else the member's apply a read.
func (p Protector) noteProtected(m *members.Member, live client.Object) {
	if m.Fresh && m.Cached != nil && m.Cached.Version == live.GetResourceVersion() {
		e := *m.Cached
		e.Protected = p.Notes.ProtectedAs(m, live)
		p.Notes.Cache.Put(&m.State, &e)
	} else if whole, ok := live.(*unstructured.Unstructured); ok {
		m.Listed, m.Fresh = whole, false
	}
}

// protectDropped does the same for the members that wait for their prune, as far as the garbage collector goes.
func (p Protector) protectDropped(ctx context.Context) report.Entries {
	set := p.Notes.Marks
	if set.Owner.If == nil {
		return nil
	}
	cached, unsure := p.View.CachedUndesired(), record.Scope{}
	for _, ref := range p.View.Undesired() {
		if g := p.View.Groups[record.PairOf(ref)]; g != nil {
			if obj := p.View.Watched(ref, g.Index, cached[ref]); obj == nil || set.RefsOfDropped(obj) != nil {
				unsure.Insert(g.Pair)
			}
		}
	}
	listed, err := p.Inventory.MembersIn(ctx, unsure)
	failures := report.Entries{{Err: err}}
	for ref, obj := range listed {
		refs := set.RefsOfDropped(obj)
		if refs == nil || p.View.Desired.Has(ref) {
			continue
		}
		if live, stored, err := p.write(ctx, ref, obj, patch.Meta{OwnerReferences: refs}); stored {
			p.Notes.Cache.Put(&cache.State{Ref: ref}, set.Entry(live, p.View.Groups[record.PairOf(ref)].Index))
		} else if client.IgnoreNotFound(err) != nil {
			failures = append(failures, failure(ref, err))
		}
	}
	return failures
}
