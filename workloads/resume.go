package workloads

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/heir"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/internal/volumes"
	"github.com/reconcilekit/reconcilekit/report"
)

const (
	beingReplaced  = "its volumes grow, and it is being replaced with its Pods left running"
	awaitsAdoption = "it was replaced, and its controller has yet to take its Pods back"
)

// Resume carries on with the replacement that is recorded on parent. Until the entries are
// done, neither apply nor delete that StatefulSet. With no record, there is no entry and no request.
//
// If the parent has lost a record that this Grower knows, Resume puts it back. See [Grower.Recover] for any other.
func (g *Grower) Resume(ctx context.Context, parent client.Object) (report.Entries, error) {
	parentRef, _, err := object.Identify(parent, g.parents().Scheme())
	if err != nil {
		return nil, err
	}
	record := object.Annotation(parent, keys.Resize(g.Set))
	if !object.HasAnnotation(parent, keys.Resize(g.Set)) {
		lost, known := g.memory().records.Get(parent.GetUID())
		if !known {
			return nil, nil
		}
		record = lost
		if err := g.store(ctx, parent, &record); err != nil {
			return nil, err
		}
	}
	s, ok := decodeSaved(record)
	if !ok {
		return nil, fail.Permanent(parentRef,
			"annotation %s is damaged; restore it, or remove it, which forgets a StatefulSet that was being replaced", keys.Resize(g.Set))
	}
	// A record with another UID was copied from another parent: erase it without acting on it.
	if s.Parent == parent.GetUID() {
		g.memory().records.Put(parent.GetUID(), record, false)
		if entry, err := g.carryOn(ctx, parent, s, record); errors.Is(err, report.ErrStale) {
			return nil, fail.On(parentRef, err)
		} else if err != nil || entry.Waiting {
			entry, err = outcome(s.ref(), entry, err)
			return report.Entries{entry}, err
		}
	}
	g.memory().records.Forget(parent.GetUID())
	if err := g.store(ctx, parent, nil); err != nil {
		return nil, err
	}
	g.seals.Delete(parent.GetUID())
	return nil, nil
}

// Recover is [Grower.Resume] for a parent that may have lost its annotations, as by kubectl replace. It looks for
// a copy of the record on the claims of desired, which costs a list. Call it before you create that StatefulSet.
//
// last is the UID that the StatefulSet had, or "" if that is not known. It rules out a copy from a resize that is long over.
func (g *Grower) Recover(ctx context.Context, parent, desired client.Object, last types.UID) (report.Entries, error) {
	ref, set, err := asUnstructured(desired, g.Client.Scheme())
	if err != nil || object.GroupKind(ref) != object.StatefulSet {
		return nil, err
	}
	claims, err := claimsOf(ctx, g.Client, set)
	if err != nil {
		return nil, fail.On(ref, err)
	}
	for _, c := range claims {
		record := c.Annotations[keys.RecordCopy]
		s, ok := decodeSaved(record)
		if !ok || s.Parent != parent.GetUID() || s.ref() != ref || c.Annotations[keys.Seal] != sealOf(record) {
			continue
		}
		if last != "" && last != s.StatefulSet.GetUID() {
			continue // an earlier release finishes a resize without erasing the copies
		}
		if !object.HasAnnotation(parent, keys.Resize(g.Set)) {
			if err := g.store(ctx, parent, &record); err != nil {
				return nil, err
			}
		}
		return g.Resume(ctx, parent)
	}
	return nil, nil
}

// carryOn takes the next step in re-creating the StatefulSet. It returns the zero entry once the record is no longer needed.
func (g *Grower) carryOn(ctx context.Context, parent client.Object, s saved, record string) (report.Entry, error) {
	live, err := direct.Get(ctx, g.Client, s.StatefulSet.GroupVersionKind(), client.ObjectKeyFromObject(s.StatefulSet))
	if client.IgnoreNotFound(err) != nil {
		return report.Entry{}, err
	}
	missing := err != nil
	// If the old one was never deleted, the resize begins anew, provided that it is still wanted.
	replaced := !missing && live.GetUID() != s.StatefulSet.GetUID()
	if !missing && !replaced && live.GetDeletionTimestamp() != nil {
		return object.Pending(s.ref(), beingReplaced, soon), nil
	}
	if replaced {
		if wait, err := g.awaitAdoption(ctx, s, live); err != nil || wait.Waiting {
			return wait, err
		}
	}
	claims, err := claimsOf(ctx, g.Client, s.StatefulSet)
	if err != nil {
		return report.Entry{}, err
	}
	// Anyone who can edit the parent could forge a record, and have us create a StatefulSet of their choice.
	// So trust only a record that this process wrote, or whose seal is on one of the claims.
	seal := sealOf(record)
	sealed := slices.ContainsFunc(claims, func(c claim) bool { return c.Annotations[keys.Seal] == seal })
	if ours, _ := g.seals.Load(parent.GetUID()); ours != seal && !sealed {
		log.FromContext(ctx).Info("Dropping a recorded StatefulSet that none of its claims vouches for", "object", s.ref().String())
		return report.Entry{}, nil
	}
	var wait report.Entry
	if missing {
		wait, err = g.create(ctx, parent, s, claims)
	} else if replaced {
		wait, err = g.passOnClaims(ctx, s, live, claims)
	}
	if err != nil || wait.Waiting {
		return wait, err
	}
	return report.Entry{}, g.eraseCopies(ctx, claims)
}

func (g *Grower) awaitAdoption(ctx context.Context, s saved, live *unstructured.Unstructured) (report.Entry, error) {
	if err := g.restoreManagers(ctx, s, live); apierrors.IsConflict(err) {
		return object.Pending(s.ref(), awaitsAdoption, soon), nil
	} else if err != nil {
		return report.Entry{}, err
	}
	// The controller adopts Pods before it first writes a status. A delete before that would leave them behind.
	if seen, _, _ := unstructured.NestedInt64(live.Object, "status", "observedGeneration"); seen == 0 {
		return object.Pending(s.ref(), awaitsAdoption, time.Second), nil
	}
	return report.Entry{}, nil
}

func (g *Grower) create(ctx context.Context, parent client.Object, s saved, claims []claim) (report.Entry, error) {
	ref := s.ref()
	sizes, err := volumes.SizesOf(s.StatefulSet)
	if err != nil {
		return report.Entry{}, err
	}
	// A stale parent may show a record that was erased, and the StatefulSet may have been deleted on purpose since.
	if _, err := direct.Confirm(ctx, g.parents(), parent); err != nil {
		return report.Entry{}, err
	}
	// The old StatefulSet may have created a claim just before it was deleted. If that cannot grow, re-create it anyway.
	for _, c := range claims {
		c.size = sizes[c.template]
		if !slices.Contains(s.Grown, c.template) || !c.tooSmall() || !c.isBound() {
			continue
		}
		if err := c.resize(ctx, g.Client, s.StatefulSet.GetUID(), g.manager()); err != nil {
			log.FromContext(ctx).Error(err, "A claim that was made during a resize keeps its old size", "object", ref.String())
		}
	}
	live := s.fresh(parent)
	switch err := g.Client.Create(ctx, live, g.manager(), direct.NoInformer); {
	case apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return report.Entry{}, nil // its Pods go with the namespace
	case fail.IsOverQuota(err):
		// A quota goes on counting the old one for a moment.
		return object.Pending(ref, "it is created again, with its Pods left running, once its ResourceQuota has room", time.Second), nil
	case err != nil:
		return report.Entry{}, fmt.Errorf("creating it again after its volumes grew: %w", err)
	}
	log.FromContext(ctx).Info("StatefulSet recreated", "action", report.Recreated, "object", ref.String())
	if err := g.restoreManagers(ctx, s, live); err != nil && !apierrors.IsConflict(err) {
		return report.Entry{}, err
	}
	return report.Entry{Ref: ref, Action: report.Recreated, Waiting: true, Message: awaitsAdoption, RetryAfter: soon}, nil
}

// passOnClaims makes the new StatefulSet the owner of the old one's claims.
func (g *Grower) passOnClaims(ctx context.Context, s saved, live *unstructured.Unstructured, claims []claim) (report.Entry, error) {
	var owned []client.Object
	for _, c := range claims {
		if slices.Contains(s.Owned, c.UID) {
			owned = append(owned, c.DeepCopy())
		}
	}
	err := heir.Take(ctx, client.WithFieldOwner(g.Client, string(g.manager())), live, owned)
	if errors.Is(err, report.ErrStale) {
		return object.Pending(s.ref(), awaitsAdoption, soon), nil
	}
	return report.Entry{}, err
}

// eraseCopies comes before the record is erased. A copy that stayed could bring back the StatefulSet as it once was.
func (g *Grower) eraseCopies(ctx context.Context, claims []claim) error {
	for _, c := range claims {
		if c.Annotations[keys.RecordCopy] == "" {
			continue
		}
		if err := c.annotate(ctx, g.Client, g.manager(), map[string]string{keys.RecordCopy: ""}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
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
