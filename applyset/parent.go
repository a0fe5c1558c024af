package applyset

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

// parent reads and writes the set's record, and guards against a stale parent.
type parent struct {
	tracker *Tracker
	obj     client.Object
	ref     report.Ref
	kind    schema.GroupVersionKind
	id      string
	cache   *cache.Set
	record  *record.Record

	// searched is set from a search for the members until the entry in managedFields agrees with its outcome.
	searched bool
	// managers is the parent as read for its managedFields, if obj shows none.
	managers client.Object

	// mu guards what follows, and is held during the read that confirms the parent.
	mu        sync.Mutex
	confirmed bool
	// stale is the outcome of that read.
	stale error
}

// read finds the scope. The set may be under another tool only if that is takeFrom.
func (p *parent) read(ctx context.Context, takeFrom string, kinds kinds) (err error) {
	set := record.Set{Name: p.tracker.config.Set, ID: p.id, Tool: p.tracker.name}
	if remote := p.tracker.config.Remote; remote != nil {
		set.Target = remote.Target
	}
	if p.record, err = set.Read(p.obj); err != nil {
		return fail.Permanent(p.ref, "%w", err)
	}
	if p.record.OtherTool() && p.record.Tool != takeFrom {
		return fail.Permanent(p.ref, "%w, %q; take it over, or use a named set", ErrOtherTool, p.record.Tool)
	}
	err = p.record.Complete(p.cache.Scope(), func(name schema.GroupKind, plural bool) (_ schema.GroupKind, _ bool, err error) {
		var res kube.Resource
		if plural {
			res, err = p.tracker.api.FindPlural(ctx, schema.GroupResource{Group: name.Group, Resource: name.Kind})
		} else {
			res, err = kinds.find(ctx, name.WithVersion(""))
		}
		return res.GroupKind(), res.Namespaced, ignoreNotServed(err)
	})
	if errors.Is(err, record.ErrDamaged) {
		return fail.Permanent(p.ref, "%w", err)
	}
	return fail.On(p.ref, err)
}

func ignoreNotServed(err error) error {
	if errors.Is(err, kube.ErrNotServed) {
		return nil
	}
	return err
}

// write records scope, along with the finalizer and annotations that are given. It sends nothing if the parent has it all.
func (p *parent) write(ctx context.Context, scope record.Scope, finalizer string, annotations map[string]string) error {
	change := func(witnessed bool) patch.Meta {
		change := p.record.Patch(scope, witnessed)
		maps.Copy(change.Annotations, patch.Values(annotations))
		if all := p.obj.GetFinalizers(); finalizer != "" && !slices.Contains(all, finalizer) {
			change.Finalizers = ptr.To(append(slices.Clip(all), finalizer))
		}
		return change
	}
	// kubectl's label is no reason for a write. Whoever assigns the parent's labels would take it off again.
	needed := change(p.record.Witnessed)
	needed.Labels = nil
	var err error
	before := p.obj.GetResourceVersion()
	if _, differs := needed.Against(p.obj); differs || p.lacksWitness() {
		err = p.store(ctx, scope, change)
	}
	if errors.Is(err, report.ErrStale) {
		return cmp.Or(p.confirm(ctx), err) // confirm forgets a parent that is gone
	} else if err != nil {
		return err
	}
	p.record.Scope = scope
	written := before != p.obj.GetResourceVersion()
	if written {
		p.noteCurrent() // the write was pinned, which proves as much
	}
	p.cache.SetScope(scope, written)
	return nil
}

func (p *parent) noteCurrent() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.confirmed = true
	p.cache.Confirmed.Store(true)
}

// confirm makes sure, once in a pass, that the parent in hand is the one on the
// server. It comes before any write to a member.
func (p *parent) confirm(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.confirmed {
		p.confirmed, p.stale = true, p.check(ctx)
	}
	return p.stale
}

// reconfirm reads the parent even if that was done. It comes before a delete, which cannot be taken back.
func (p *parent) reconfirm(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stale == nil {
		p.confirmed, p.stale = true, p.check(ctx)
	}
	return p.stale
}

func (p *parent) check(ctx context.Context) error {
	switch live, err := direct.Confirm(ctx, p.tracker.parents, p.obj); {
	case errors.Is(err, report.ErrStale):
		if live == nil {
			p.tracker.forget(p.id, p.obj)
		}
		return fail.On(p.ref, err)
	case err != nil:
		return fail.On(p.ref, fmt.Errorf("reading the parent: %w", err))
	case witness.Orphaned(live, p.id) && !witness.Orphaned(p.obj, p.id):
		return fail.On(p.ref, report.ErrStale) // it was deleted a second time, with that policy
	}
	p.cache.Confirmed.Store(true)
	return nil
}

// erase leaves the annotation trace, if one is given, with the set's ID.
func (p *parent) erase(ctx context.Context, trace string) error {
	if p.obj.GetDeletionTimestamp() == nil {
		change := p.record.Erase()
		if trace != "" {
			change.Annotations[trace] = &p.id
		}
		var err error
		if change.ManagedFields, err = p.withoutWitness(ctx); err != nil {
			return err
		}
		if err := patch.Send(ctx, p.tracker.parents, p.obj, change); err != nil {
			return err
		}
	}
	p.tracker.forget(p.id, p.obj)
	return nil
}
