package applyset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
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

	confirming sync.Once
	// stale is the outcome of confirm.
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

// write records scope, and adds the finalizer if one is given. It sends nothing if the parent has both already.
func (p *parent) write(ctx context.Context, scope record.Scope, finalizer string) error {
	before, change := p.obj.GetResourceVersion(), p.record.Patch(scope)
	if all := p.obj.GetFinalizers(); finalizer != "" && !slices.Contains(all, finalizer) {
		change.Finalizers = ptr.To(append(slices.Clip(all), finalizer))
	}
	if err := patch.Send(ctx, p.tracker.parents, p.obj, change); errors.Is(err, report.ErrStale) {
		return cmp.Or(p.confirm(ctx), err) // confirm forgets a parent that is gone
	} else if err != nil {
		return err
	}
	p.record.Scope = scope
	written := before != p.obj.GetResourceVersion()
	if written {
		p.confirming.Do(func() {}) // the write was pinned, which proves as much
		p.cache.Confirmed.Store(true)
	}
	p.cache.SetScope(scope, written)
	return nil
}

// confirm makes sure, once in a pass, that the parent in hand is the one on the
// server. It comes before any write to a member, and before any delete.
func (p *parent) confirm(ctx context.Context) error {
	p.confirming.Do(func() {
		live := &metav1.PartialObjectMetadata{}
		live.SetGroupVersionKind(p.kind)
		err := p.tracker.parents.Get(ctx, client.ObjectKeyFromObject(p.obj), live)
		switch {
		case apierrors.IsNotFound(err) || err == nil && live.UID != p.obj.GetUID():
			p.tracker.forget(p.id, p.obj)
			p.stale = fail.On(p.ref, report.ErrStale)
		case err != nil:
			p.stale = fail.On(p.ref, fmt.Errorf("reading the parent: %w", err))
		case !object.SameButForStatus(p.obj, live):
			p.stale = fail.On(p.ref, report.ErrStale)
		default:
			p.cache.Confirmed.Store(true)
		}
	})
	return p.stale
}

// erase leaves the annotation trace, if one is given, with the set's ID.
func (p *parent) erase(ctx context.Context, trace string) error {
	if len(p.record.Scope) > 0 {
		return fail.On(p.ref, fmt.Errorf("its set may still have members, such as a %s", record.Sorted(p.record.Scope)[0]))
	}
	if p.obj.GetDeletionTimestamp() == nil {
		change := p.record.Erase()
		if trace != "" {
			change.Annotations[trace] = &p.id
		}
		if err := patch.Send(ctx, p.tracker.parents, p.obj, change); err != nil {
			return err
		}
	}
	p.tracker.forget(p.id, p.obj)
	return nil
}
