// Package away keeps a workload on its parent while it is replaced with its Pods left running.
// In between, nothing else in the cluster says whose those Pods are.
package away

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/internal/claims"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/heir"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/internal/perparent"
	"github.com/reconcilekit/reconcilekit/internal/volumes"
	"github.com/reconcilekit/reconcilekit/report"
)

const (
	awaitsAdoption = "it was replaced, and its controller has yet to take its Pods back"
	// soon is the delay before another look at what is about to change by itself.
	soon = 250 * time.Millisecond
	// copies is how many claims get the seal, so that it outlasts the loss of one.
	copies = 2
)

// Keeper keeps one record at a time on each parent.
type Keeper struct {
	// Client is for the workloads and Parents for the parents. Neither may read from a cache.
	Client, Parents client.Client
	Manager         client.FieldOwner
	// Key is that of the parent's annotation.
	Key string

	// seals has, by the parent's UID, the seal of each record that this process wrote.
	seals sync.Map
	// records has the record of each replacement that is under way. It is bounded, as nothing tells a Keeper that a parent has gone.
	records perparent.Map[string]
}

// NewKeeper returns one that writes as the resizer of the field manager name.
func NewKeeper(c, parents client.Client, name, key string) *Keeper {
	manager := client.FieldOwner(direct.Resizer(name))
	return &Keeper{Client: c, Parents: parents, Manager: manager, Key: key, records: perparent.New[string]()}
}

// Begin comes before the delete. It saves the record first, because that write fails if the
// parent is stale. Then it seals it on some of the claims, with a copy for [Keeper.Recover] if sizes have grown.
func (k *Keeper) Begin(ctx context.Context, parent client.Object, r Record, all []claims.Claim) error {
	record, err := r.Encode()
	if err != nil {
		return err
	}
	k.seals.Store(parent.GetUID(), sealOf(record))
	if err := k.store(ctx, parent, &record); err != nil {
		return err
	}
	k.records.Put(parent.GetUID(), record, false)
	notes := map[string]string{keys.Seal: sealOf(record)}
	if len(r.Grown) > 0 {
		notes[keys.RecordCopy] = record
		// Earlier releases look for the seal only on the claims of the templates that have grown.
		all = slices.DeleteFunc(slices.Clone(all), func(c claims.Claim) bool { return !slices.Contains(r.Grown, c.Template) })
	}
	for _, c := range all[:min(copies, len(all))] {
		if err := c.Annotate(ctx, k.Client, k.Manager, notes); err != nil {
			return err
		}
	}
	return nil
}

// Recorded returns the parent's record, or one that it has lost and this Keeper knows. It sends no request.
func (k *Keeper) Recorded(parent client.Object) (r Record, found bool) {
	record, found := k.find(parent)
	if !found {
		return r, false
	}
	r, found = decode(record)
	return r, found && k.belongs(r, parent)
}

// belongs is false for a record that was copied from another parent. A restored parent is the same one.
func (k *Keeper) belongs(r Record, parent client.Object) bool {
	return r.Parent == parent.GetUID() || r.ParentPath == k.pathOf(parent)
}

func (k *Keeper) pathOf(parent client.Object) string {
	ref, _, _ := object.Identify(parent, k.Parents.Scheme()) // a parent without an identity fails at its first write
	return keys.Path(ref)
}

func (k *Keeper) find(parent client.Object) (record string, found bool) {
	if object.HasAnnotation(parent, k.Key) {
		return object.Annotation(parent, k.Key), true
	}
	return k.records.Get(parent.GetUID())
}

// Resume creates the workload from the record if it is missing, and erases the
// record once the Pods have a workload again. With no record, there is no entry and no request.
func (k *Keeper) Resume(ctx context.Context, parent client.Object) (report.Entries, error) {
	return k.resume(ctx, parent, true)
}

// Await is Resume for a caller that creates the successor itself.
func (k *Keeper) Await(ctx context.Context, parent client.Object) (report.Entries, error) {
	return k.resume(ctx, parent, false)
}

func (k *Keeper) resume(ctx context.Context, parent client.Object, creates bool) (report.Entries, error) {
	parentRef, _, err := object.Identify(parent, k.Parents.Scheme())
	if err != nil {
		return nil, err
	}
	record, found := k.find(parent)
	if !found {
		return nil, nil
	}
	if !object.HasAnnotation(parent, k.Key) {
		if err := k.store(ctx, parent, &record); err != nil {
			return nil, err
		}
	}
	r, ok := decode(record)
	if !ok {
		return nil, fail.Permanent(parentRef,
			"annotation %s is damaged; restore it, or remove it, which forgets a workload that was being replaced", k.Key)
	}
	// Another parent's record is erased without acting on it.
	if k.belongs(r, parent) {
		if err := k.remember(ctx, parent, record); err != nil {
			return nil, fail.On(parentRef, err)
		}
		switch entry, err := k.carryOn(ctx, parent, r, record, creates); {
		case errors.Is(err, report.ErrStale):
			return nil, fail.On(parentRef, err)
		case err != nil:
			entry = fail.Entry(r.Ref(), err)
			return report.Entries{entry}, entry.Err
		case entry.Waiting:
			return report.Entries{entry}, nil
		}
	}
	k.records.Forget(parent.GetUID())
	if err := k.store(ctx, parent, nil); err != nil {
		return nil, err
	}
	k.seals.Delete(parent.GetUID())
	return nil, nil
}

// remember takes a record only from a current parent. A stale one may show
// a replacement that is over, which would later be put back and begun again.
func (k *Keeper) remember(ctx context.Context, parent client.Object, record string) error {
	if known, _ := k.records.Get(parent.GetUID()); known == record {
		return nil
	}
	if _, err := direct.Confirm(ctx, k.Parents, parent); err != nil {
		return err
	}
	k.records.Put(parent.GetUID(), record, false)
	return nil
}

// Recover is Resume for a parent that may have lost its annotations. It looks for a copy of
// the record on the claims of a StatefulSet. last is the UID that the StatefulSet had, or "".
func (k *Keeper) Recover(
	ctx context.Context, parent client.Object, set *unstructured.Unstructured, last types.UID,
) (report.Entries, error) {
	ref := object.RefOf(object.StatefulSet, set)
	all, err := claims.Of(ctx, k.Client, set)
	if err != nil {
		return nil, fail.On(ref, err)
	}
	for _, c := range all {
		record := c.Annotations[keys.RecordCopy]
		r, ok := decode(record)
		if !ok || r.Parent != parent.GetUID() || r.Ref() != ref || c.Annotations[keys.Seal] != sealOf(record) {
			continue
		}
		if last != "" && last != r.Workload.GetUID() {
			continue // an earlier release finishes a resize without erasing the copies
		}
		if !object.HasAnnotation(parent, k.Key) {
			if err := k.store(ctx, parent, &record); err != nil {
				return nil, err
			}
		}
		return k.Resume(ctx, parent)
	}
	return nil, nil
}

// carryOn takes the next step in re-creating the workload. It returns the zero entry once the record is no longer needed.
func (k *Keeper) carryOn(ctx context.Context, parent client.Object, r Record, record string, creates bool) (report.Entry, error) {
	live, err := direct.Get(ctx, k.Client, r.Workload.GroupVersionKind(), client.ObjectKeyFromObject(r.Workload))
	if client.IgnoreNotFound(err) != nil {
		return report.Entry{}, err
	}
	missing := err != nil
	// If the old one was never deleted, the replacement begins anew, provided that it is still wanted.
	replaced := !missing && live.GetUID() != r.Workload.GetUID()
	if missing && !creates || !missing && !replaced && live.GetDeletionTimestamp() != nil {
		return r.BeingReplaced(), nil
	}
	if replaced {
		if wait, err := k.awaitAdoption(ctx, r, live); err != nil || wait.Waiting {
			return wait, err
		}
	}
	var all []claims.Claim
	if !r.NoClaims {
		if all, err = claims.Of(ctx, k.Client, r.Workload); err != nil {
			return report.Entry{}, err
		}
	}
	// Anyone who can edit the parent could forge a record, and have us create a workload of their choice.
	// So trust only a record that this process wrote, or whose seal is on one of the claims.
	seal := sealOf(record)
	sealed := slices.ContainsFunc(all, func(c claims.Claim) bool { return c.Annotations[keys.Seal] == seal })
	if ours, _ := k.seals.Load(parent.GetUID()); ours != seal && !sealed {
		log.FromContext(ctx).Info("Dropping a recorded workload that no claim vouches for", "object", r.Ref().String())
		return report.Entry{}, nil
	}
	var wait report.Entry
	if missing {
		wait, err = k.create(ctx, parent, r, all)
	} else if replaced {
		wait, err = k.passOnClaims(ctx, r, live, all)
	}
	if err != nil || wait.Waiting {
		return wait, err
	}
	return report.Entry{}, k.eraseCopies(ctx, all)
}

func (k *Keeper) awaitAdoption(ctx context.Context, r Record, live *unstructured.Unstructured) (report.Entry, error) {
	if err := k.restoreManagers(ctx, r, live); apierrors.IsConflict(err) {
		return object.Pending(r.Ref(), awaitsAdoption, soon), nil
	} else if err != nil {
		return report.Entry{}, err
	}
	// The controller adopts Pods before it first writes a status. A delete before that would leave them behind.
	if seen, _, _ := unstructured.NestedInt64(live.Object, "status", "observedGeneration"); seen == 0 {
		return object.Pending(r.Ref(), awaitsAdoption, time.Second), nil
	}
	return report.Entry{}, nil
}

func (k *Keeper) create(ctx context.Context, parent client.Object, r Record, all []claims.Claim) (report.Entry, error) {
	ref := r.Ref()
	sizes, err := volumes.SizesOf(r.Workload)
	if err != nil {
		return report.Entry{}, err
	}
	// A stale parent may show a record that was erased, and the StatefulSet may have been deleted on purpose since.
	if _, err := direct.Confirm(ctx, k.Parents, parent); err != nil {
		return report.Entry{}, err
	}
	// The old StatefulSet may have created a claim just before it was deleted. If that cannot grow, re-create it anyway.
	for _, c := range all {
		c.Size = sizes[c.Template]
		if !slices.Contains(r.Grown, c.Template) || !c.TooSmall() || !c.IsBound() {
			continue
		}
		if err := c.Resize(ctx, k.Client, r.Workload.GetUID(), k.Manager); err != nil {
			log.FromContext(ctx).Error(err, "A claim that was made during a resize keeps its old size", "object", ref.String())
		}
	}
	live := r.Fresh(parent)
	switch err := k.Client.Create(ctx, live, k.Manager, direct.NoInformer); {
	case apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return report.Entry{}, nil // its Pods go with the namespace
	case fail.IsOverQuota(err):
		// A quota goes on counting the old one for a moment.
		return object.Pending(ref, "it is created again, with its Pods left running, once its ResourceQuota has room", time.Second), nil
	case err != nil:
		return report.Entry{}, fmt.Errorf("creating it again, as its Pods were left running: %w", err)
	}
	log.FromContext(ctx).Info(ref.Kind+" recreated", "action", report.Recreated, "object", ref.String())
	if err := k.restoreManagers(ctx, r, live); err != nil && !apierrors.IsConflict(err) {
		return report.Entry{}, err
	}
	return report.Entry{Ref: ref, Action: report.Recreated, Waiting: true, Message: awaitsAdoption, RetryAfter: soon}, nil
}

// passOnClaims makes the new StatefulSet the owner of the old one's claims.
func (k *Keeper) passOnClaims(ctx context.Context, r Record, live *unstructured.Unstructured, all []claims.Claim) (report.Entry, error) {
	var owned []client.Object
	for _, c := range all {
		if slices.Contains(r.Owned, c.UID) {
			owned = append(owned, c.DeepCopy())
		}
	}
	err := heir.Take(ctx, client.WithFieldOwner(k.Client, string(k.Manager)), live, owned)
	if errors.Is(err, report.ErrStale) {
		return object.Pending(r.Ref(), awaitsAdoption, soon), nil
	}
	return report.Entry{}, err
}

// eraseCopies comes before the record is erased. A copy that stayed could bring back the StatefulSet as it once was.
func (k *Keeper) eraseCopies(ctx context.Context, all []claims.Claim) error {
	for _, c := range all {
		if c.Annotations[keys.RecordCopy] == "" {
			continue
		}
		if err := c.Annotate(ctx, k.Client, k.Manager, map[string]string{keys.RecordCopy: ""}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// restoreManagers gives the new workload the old one's managedFields. Otherwise our
// create would own every field, and a later apply could not remove any.
func (k *Keeper) restoreManagers(ctx context.Context, r Record, live *unstructured.Unstructured) error {
	managers, differ := r.managers(live, string(k.Manager))
	if !differ {
		return nil
	}
	metadata := map[string]any{"resourceVersion": live.GetResourceVersion(), "managedFields": managers}
	data, err := json.Marshal(map[string]any{"metadata": metadata})
	if err != nil {
		return err
	}
	return k.Client.Patch(ctx, live, client.RawPatch(types.MergePatchType, data), k.Manager, direct.NoInformer)
}

// store writes the record, or erases it if it is nil.
func (k *Keeper) store(ctx context.Context, parent client.Object, record *string) error {
	change := patch.Meta{Annotations: map[string]*string{k.Key: record}}
	return patch.Send(ctx, client.WithFieldOwner(k.Parents, string(k.Manager)), parent, change)
}
