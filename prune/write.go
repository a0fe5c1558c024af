package prune

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/dryrun"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/report"
)

// writer carries out what a pass has judged.
type writer struct{ *pass }

// act carries out a judgement.
func (w writer) act(ctx context.Context, c child, entry report.Entry) report.Entry {
	var err error
	switch {
	case entry.Action == report.Deleted:
		entry, err = w.delete(ctx, c)
	case entry.Action == report.Kept:
		err = w.release(ctx, c)
	case !entry.Since.IsZero():
		_, err = w.skipFinalizers(ctx, c)
	}
	if errors.Is(err, report.ErrStale) {
		return changed(c.ref)
	}
	if err != nil {
		return fail.Entry(c.ref, err)
	}
	if entry.Action.Changed() {
		log.FromContext(ctx).Info("Child "+string(entry.Action), "action", entry.Action, "object", c.ref.String(), "detail", entry.Message)
	}
	return entry
}

// delete holds the library's only DELETE.
func (w writer) delete(ctx context.Context, c child) (report.Entry, error) {
	err := w.settleClaims(ctx, c)
	if err != nil {
		return report.Entry{}, err
	}
	if c.obj, err = w.skipFinalizers(ctx, c); err != nil {
		return report.Entry{}, err
	}
	policy := w.propagation(c)
	// Retry on a conflict, or an object whose status changes all the time would never be deleted.
	for range 3 {
		// A client has one rate limiter for all PartialObjectMetadata requests, but one for each kind of unstructured object.
		target := &unstructured.Unstructured{}
		target.SetGroupVersionKind(c.gvk)
		target.SetNamespace(c.ref.Namespace)
		target.SetName(c.ref.Name)
		guard := client.Preconditions{UID: ptr.To(c.obj.GetUID()), ResourceVersion: ptr.To(c.obj.GetResourceVersion())}
		var dry dryrun.Witness
		err := w.Client.Delete(ctx, target, guard, client.PropagationPolicy(policy), direct.NoInformer, &dry)
		if !apierrors.IsConflict(err) {
			entry := report.Entry{Ref: c.ref, Action: report.Deleted}
			gk := c.gvk.GroupKind()
			lingers := len(c.obj.GetFinalizers()) > 0 || policy != metav1.DeletePropagationBackground ||
				gk == object.Pod || gk == object.Namespace || gk == object.CRD
			if err == nil && dry.Saw() {
				entry.Waiting, entry.Message = true, "it stays, as the client sends only dry runs"
			} else if err == nil && lingers {
				entry.Waiting, entry.Message = true, "terminating"
			}
			return entry, client.IgnoreNotFound(err)
		}
		if err := w.refresh(ctx, &c); err != nil {
			return report.Entry{}, err
		}
	}
	return report.Entry{}, report.ErrStale
}

// skipFinalizers removes the caller's own finalizers if that was asked for, and returns the object as it then is.
func (w writer) skipFinalizers(ctx context.Context, c child) (client.Object, error) {
	if len(w.Options.OwnFinalizers) == 0 {
		return c.obj, nil
	}
	skip, err := object.Flag(c.obj, SkipFinalizersAnnotation, w.Options.SkipFinalizers)
	if err != nil || !skip {
		return c.obj, err
	}
	obj := clone(c.obj)
	return obj, patch.Send(ctx, w.Client, obj, patch.WithoutFinalizers(obj, w.Options.OwnFinalizers))
}

func (w writer) release(ctx context.Context, c child) error {
	change := patch.Release(c.ref, c.obj, w.parent, w.Parent.GetUID())
	if w.replacing {
		change = patch.Meta{OwnerReferences: change.OwnerReferences} // it is still desired
	}
	return patch.Send(ctx, w.Client, clone(c.obj), change)
}

func clone(obj client.Object) client.Object { return obj.DeepCopyObject().(client.Object) }
