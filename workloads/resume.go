package workloads

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/report"
)

const (
	beingReplaced  = "its volumes grow, and it is being replaced with its Pods left running"
	awaitsAdoption = "it was replaced, and its controller has yet to take its Pods back"
)

// Resume carries on with the replacement that is recorded on parent. Until the
// entries are done, neither apply nor delete that StatefulSet. With no record,
// there is no entry and no request.
func (g *Grower) Resume(ctx context.Context, parent client.Object) (report.Entries, error) {
	parentRef, _, err := object.Identify(parent, g.parents().Scheme())
	if err != nil || !object.HasAnnotation(parent, keys.Resize(g.Set)) {
		return nil, err
	}
	record := object.Annotation(parent, keys.Resize(g.Set))
	s, ok := decodeSaved(record)
	if !ok {
		return nil, fail.Permanent(parentRef,
			"annotation %s is damaged; restore it, or remove it, which forgets a StatefulSet that was being replaced", keys.Resize(g.Set))
	}
	// A record with another UID was copied from another parent: erase it without acting on it.
	if s.Parent == parent.GetUID() {
		ref := report.Ref{
			Group:     object.StatefulSet.Group,
			Kind:      object.StatefulSet.Kind,
			Namespace: s.StatefulSet.GetNamespace(),
			Name:      s.StatefulSet.GetName(),
		}
		if entry, err := g.bringBack(ctx, parent, ref, s, sealOf(record)); errors.Is(err, report.ErrStale) {
			return nil, fail.On(parentRef, err)
		} else if err != nil || entry.Waiting {
			entry, err = outcome(ref, entry, err)
			return report.Entries{entry}, err
		}
	}
	if err := g.store(ctx, parent, nil); err != nil {
		return nil, err
	}
	g.seals.Delete(parent.GetUID())
	return nil, nil
}

// bringBack takes the next step in re-creating the StatefulSet. It returns the zero entry once the record is no longer needed.
func (g *Grower) bringBack(ctx context.Context, parent client.Object, ref report.Ref, s saved, seal string) (report.Entry, error) {
	live, err := direct.Get(ctx, g.Client, s.StatefulSet.GroupVersionKind(), client.ObjectKeyFromObject(s.StatefulSet))
	switch {
	case apierrors.IsNotFound(err):
		return g.create(ctx, parent, ref, s, seal)
	case err != nil:
		return report.Entry{}, err
	case live.GetUID() == s.StatefulSet.GetUID() && live.GetDeletionTimestamp() != nil:
		return pending(ref, beingReplaced, soon), nil
	case live.GetUID() == s.StatefulSet.GetUID():
		return report.Entry{}, nil // it was never deleted, so Grow begins anew if that is still wanted
	}
	if err := g.restoreManagers(ctx, s, live); apierrors.IsConflict(err) {
		return pending(ref, awaitsAdoption, soon), nil
	} else if err != nil {
		return report.Entry{}, err
	}
	// The controller adopts Pods before it first writes a status. A delete before that would leave them behind.
	if seen, _, _ := unstructured.NestedInt64(live.Object, "status", "observedGeneration"); seen == 0 {
		return pending(ref, awaitsAdoption, time.Second), nil
	}
	return report.Entry{}, nil
}

func (g *Grower) create(ctx context.Context, parent client.Object, ref report.Ref, s saved, seal string) (report.Entry, error) {
	templates, err := sizesOf(s.StatefulSet)
	if err != nil {
		return report.Entry{}, err
	}
	maps.DeleteFunc(templates, func(name string, _ resource.Quantity) bool { return !slices.Contains(s.Grown, name) })
	claims, err := claimsOf(ctx, g.Client, s.StatefulSet, templates)
	if err != nil {
		return report.Entry{}, err
	}
	// Anyone who can edit the parent could forge a record, and have us create a StatefulSet of their choice.
	// So trust only a record that this process wrote, or whose seal is on one of the claims.
	sealed := slices.ContainsFunc(claims, func(c claim) bool { return c.Annotations[keys.Seal] == seal })
	if ours, _ := g.seals.Load(parent.GetUID()); ours != seal && !sealed {
		log.FromContext(ctx).Info("Dropping a recorded StatefulSet that none of its claims vouches for", "object", ref.String())
		return report.Entry{}, nil
	}
	// A stale parent may show a record that was erased, and the StatefulSet may have been deleted on purpose since.
	if _, err := direct.Confirm(ctx, g.parents(), parent); err != nil {
		return report.Entry{}, err
	}
	// The old StatefulSet may have created a claim just before it was deleted. If that cannot grow, re-create it anyway.
	for _, c := range claims {
		if err := c.grow(ctx, g.Client, seal, g.manager()); err != nil {
			log.FromContext(ctx).Error(err, "A claim that was made during a resize keeps its old size", "object", ref.String())
		}
	}
	live := s.fresh(parent)
	switch err := g.Client.Create(ctx, live, g.manager(), direct.NoInformer); {
	case apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return report.Entry{}, nil // its Pods go with the namespace
	case err != nil:
		return report.Entry{}, fmt.Errorf("creating it again after its volumes grew: %w", err)
	}
	log.FromContext(ctx).Info("StatefulSet recreated", "action", report.Recreated, "object", ref.String())
	if err := g.restoreManagers(ctx, s, live); err != nil && !apierrors.IsConflict(err) {
		return report.Entry{}, err
	}
	return report.Entry{Ref: ref, Action: report.Recreated, Waiting: true, Message: awaitsAdoption, RetryAfter: soon}, nil
}

// restoreManagers gives the new StatefulSet the old one's managedFields. Otherwise our
// create would own every field, and a later apply could not remove any.
func (g *Grower) restoreManagers(ctx context.Context, s saved, live *unstructured.Unstructured) error {
	managers, differ := s.managers(live, string(g.manager()))
	if !differ {
		return nil
	}
	metadata := map[string]any{"resourceVersion": live.GetResourceVersion(), "managedFields": managers}
	data, err := json.Marshal(map[string]any{"metadata": metadata})
	if err != nil {
		return err
	}
	return g.Client.Patch(ctx, live, client.RawPatch(types.MergePatchType, data), g.manager(), direct.NoInformer)
}

// store writes the record, or erases it if it is nil.
func (g *Grower) store(ctx context.Context, parent client.Object, record *string) error {
	change := patch.Meta{Annotations: map[string]*string{keys.Resize(g.Set): record}}
	return patch.Send(ctx, client.WithFieldOwner(g.parents(), string(g.manager())), parent, change)
}
