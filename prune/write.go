package prune

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/report"
)

// delete holds the library's only DELETE.
func (p *pass) delete(ctx context.Context, c child) (report.Entry, error) {
	var err error
	if c.obj, err = p.skipFinalizers(ctx, c); err != nil {
		return report.Entry{}, err
	}
	policy := p.propagation(c)
	// A busy status changes the resourceVersion all the time, and must not put off the delete for ever.
	for range 3 {
		target := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: c.ref.Namespace, Name: c.ref.Name}}
		target.SetGroupVersionKind(c.gvk)
		guard := client.Preconditions{UID: ptr.To(c.obj.GetUID()), ResourceVersion: ptr.To(c.obj.GetResourceVersion())}
		err := p.Client.Delete(ctx, target, guard, client.PropagationPolicy(policy))
		if !apierrors.IsConflict(err) {
			entry := report.Entry{Ref: c.ref, Action: report.Deleted}
			gk := c.gvk.GroupKind()
			lingers := len(c.obj.GetFinalizers()) > 0 || policy != metav1.DeletePropagationBackground ||
				gk == object.Pod || gk == object.Namespace || gk == object.CRD
			if err == nil && lingers {
				entry.Waiting, entry.Message = true, "terminating"
			}
			return entry, client.IgnoreNotFound(err)
		}
		if err := p.refresh(ctx, &c); err != nil {
			return report.Entry{}, err
		}
	}
	return report.Entry{}, report.ErrStale
}

// skipFinalizers removes the caller's own finalizers if that was asked for, and returns the object as it then is.
func (p *pass) skipFinalizers(ctx context.Context, c child) (client.Object, error) {
	if len(p.Options.OwnFinalizers) == 0 {
		return c.obj, nil
	}
	skip, err := object.Flag(c.obj, SkipFinalizersAnnotation, p.Options.SkipFinalizers)
	if err != nil || !skip {
		return c.obj, err
	}
	obj := clone(c.obj)
	return obj, patch.Send(ctx, p.Client, obj, patch.WithoutFinalizers(obj, p.Options.OwnFinalizers))
}

func (p *pass) release(ctx context.Context, c child) error {
	change := patch.Release(c.ref, c.obj, p.parent, p.Parent.GetUID())
	if p.replacing {
		change = patch.Meta{OwnerReferences: change.OwnerReferences} // it is still desired
	}
	return patch.Send(ctx, p.Client, clone(c.obj), change)
}

func clone(obj client.Object) client.Object { return obj.DeepCopyObject().(client.Object) }
