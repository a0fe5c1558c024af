// Package parent reads and writes a set's record on its parent, and guards against a parent that is stale.
package parent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/internal/witness"
	"github.com/reconcilekit/reconcilekit/report"
)

// Parent is the parent in hand during one pass.
type Parent struct {
	// Client must not read from a cache.
	Client client.Client
	Object client.Object
	Ref    report.Ref
	Kind   schema.GroupVersionKind
	Set    record.Set
	Cache  *cache.Set
	// Forget frees what is remembered of the set.
	Forget func()
	// Record is there after Read.
	Record *record.Record

	// searched is set from a search for the members until the entry in managedFields agrees with its outcome.
	searched bool
	// managers is the parent as read for its managedFields, if Object shows none.
	managers client.Object
	// mayDelete is set while the parent was confirmed later than the last apply.
	mayDelete bool

	// mu guards what follows, and is held during the read that confirms the parent.
	mu        sync.Mutex
	confirmed bool
	// stale is the outcome of that read.
	stale error
}

// ErrOtherTool is the refusal of a parent whose set another tool manages.
var ErrOtherTool = errors.New("its set is managed by another tool")

// Kinds resolves the names in the KEP's lists.
type Kinds interface {
	Lookup(ctx context.Context, gvk schema.GroupVersionKind) (kube.Resource, error)
	FindPlural(ctx context.Context, name schema.GroupResource) (kube.Resource, error)
}

// Read finds the scope. The set may be under another tool only if that is takeFrom.
func (p *Parent) Read(ctx context.Context, takeFrom string, kinds Kinds) (err error) {
	if p.Record, err = p.Set.Read(p.Object); err != nil {
		return fail.Permanent(p.Ref, "%w", err)
	}
	if p.Record.OtherTool() && p.Record.Tool != takeFrom {
		return fail.Permanent(p.Ref, "%w, %q; take it over, or use a named set", ErrOtherTool, p.Record.Tool)
	}
	var cached record.Scope
	if !p.Record.Known() {
		cached = p.Cache.Scope()
	}
	err = p.Record.Complete(cached, func(name schema.GroupKind, plural bool) (_ schema.GroupKind, _ bool, err error) {
		var res kube.Resource
		if plural {
			res, err = kinds.FindPlural(ctx, schema.GroupResource{Group: name.Group, Resource: name.Kind})
		} else {
			res, err = kinds.Lookup(ctx, name.WithVersion(""))
		}
		return res.GroupKind(), res.Namespaced, kube.IgnoreNotServed(err)
	})
	if errors.Is(err, record.ErrDamaged) {
		return fail.Permanent(p.Ref, "%w", err)
	} else if err != nil {
		return fail.On(p.Ref, err)
	}
	return p.revealOrphaning(ctx)
}

// Rebuilt takes the outcome of a search for the members.
func (p *Parent) Rebuilt(found record.Scope) {
	p.Record.Rebuilt(found.Union(p.Record.Scope))
	p.searched = true
}

// Write records scope, along with the finalizer and annotations that are given. It sends nothing if the parent has it all.
func (p *Parent) Write(ctx context.Context, scope record.Scope, finalizer string, annotations map[string]string) error {
	change := func(witnessed bool) patch.Meta {
		change := p.Record.Patch(scope, witnessed)
		maps.Copy(change.Annotations, patch.Values(annotations))
		if all := p.Object.GetFinalizers(); finalizer != "" && !slices.Contains(all, finalizer) {
			change.Finalizers = ptr.To(append(slices.Clip(all), finalizer))
		}
		return change
	}
	// kubectl's label is no reason for a write. Whoever assigns the parent's labels would take it off again.
	needed := change(p.Record.Witnessed)
	needed.Labels = nil
	var err error
	before := p.Object.GetResourceVersion()
	if _, differs := needed.Against(p.Object); differs || p.lacksWitness() {
		err = p.store(ctx, scope, change)
	}
	if errors.Is(err, report.ErrStale) {
		return cmp.Or(p.Confirm(ctx), err) // Confirm forgets a parent that is gone
	} else if err != nil {
		return err
	}
	p.Record.Scope = scope
	written := before != p.Object.GetResourceVersion()
	if written {
		p.noteCurrent() // the write was pinned, which proves as much
	}
	if written || p.Record.Present { // else the client has sent only a dry run
		p.Cache.SetScope(scope, written)
	}
	return nil
}

func (p *Parent) noteCurrent() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.confirmed = true
	p.Cache.Confirmed.Store(true)
}

// Confirm makes sure, once in a pass, that the parent in hand is the one on the
// server. It comes before any write to a member.
func (p *Parent) Confirm(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.confirmed {
		p.confirmed, p.stale = true, p.check(ctx)
	}
	return p.stale
}

// Reconfirm reads the parent even if that was done. It comes before a delete, which cannot be taken back.
func (p *Parent) Reconfirm(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stale == nil {
		p.confirmed, p.stale = true, p.check(ctx)
	}
	return p.stale
}

// BeginApplies notes that time will pass, in which the user may take a change back.
func (p *Parent) BeginApplies() { p.mayDelete = false }

// ConfirmForDelete reads the parent again, unless that was done after the last applies.
func (p *Parent) ConfirmForDelete(ctx context.Context) error {
	if p.mayDelete {
		return p.Confirm(ctx)
	}
	p.mayDelete = true
	return p.Reconfirm(ctx)
}

// Stale returns what the confirmation has found wrong, if there was one.
func (p *Parent) Stale() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stale
}

func (p *Parent) check(ctx context.Context) error {
	switch live, err := direct.Confirm(ctx, p.Client, p.Object); {
	case errors.Is(err, report.ErrStale):
		if live == nil {
			p.Forget()
		}
		return fail.On(p.Ref, err)
	case err != nil:
		return fail.On(p.Ref, fmt.Errorf("reading the parent: %w", err))
	case witness.Orphaned(live, p.Set.ID) && !witness.Orphaned(p.Object, p.Set.ID):
		return fail.On(p.Ref, report.ErrStale) // it was deleted a second time, with that policy
	}
	p.Cache.Confirmed.Store(true)
	return nil
}

// Erase removes the record and forgets the set. It leaves the annotation trace, if one is given, with the set's ID.
func (p *Parent) Erase(ctx context.Context, trace string) error {
	if p.Object.GetDeletionTimestamp() == nil {
		change := p.Record.Erase()
		if trace != "" {
			change.Annotations[trace] = &p.Set.ID
		}
		var err error
		if change.ManagedFields, err = p.withoutWitness(ctx); err != nil {
			return err
		}
		if err := patch.Send(ctx, p.Client, p.Object, change); err != nil {
			return err
		}
	}
	p.Forget()
	return nil
}
